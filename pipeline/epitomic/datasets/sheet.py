"""Titled pictures side by side."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from epitomic.kernels.arrays import Array


def contact_sheet(panels: Mapping[str, Array], columns: int, side: int) -> Image.Image:
    """Lay out grey or RGB pictures with values from 0 to 255, each scaled to a square."""
    gap, font = 8 + side // 64, ImageFont.load_default(10 + side // 50)
    cell = (side + gap, side + 5 * gap // 2)
    size = (columns * cell[0] + gap, -(-len(panels) // columns) * cell[1] + gap)
    sheet = Image.new("RGB", size, "white")
    for at, (title, values) in enumerate(panels.items()):
        left, top = gap + at % columns * cell[0], (at // columns + 1) * cell[1] - side
        picture = Image.fromarray(np.rint(values).clip(0, 255).astype(np.uint8))
        sheet.paste(picture.resize((side, side), Image.Resampling.NEAREST), (left, top))
        ImageDraw.Draw(sheet).text((left, top - gap // 2), title, "black", font, anchor="ls")
    return sheet
