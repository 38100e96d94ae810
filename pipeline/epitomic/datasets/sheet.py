"""Titled pictures side by side."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from epitomic.datasets.provenance import KEY, make_record
from epitomic.files import replacing
from epitomic.kernels.arrays import Array

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def contact_sheet(
    panels: Mapping[str, Array] | Iterable[tuple[str, Array]], columns: int, side: int
) -> Image.Image:
    """Lay out grey or RGB pictures with values from 0 to 255, each scaled to fit a square."""
    titled = list(panels.items() if isinstance(panels, Mapping) else panels)
    gap, font = 8 + side // 64, ImageFont.load_default(10 + side // 50)
    cell = (side + gap, side + 5 * gap // 2)
    size = (columns * cell[0] + gap, -(-len(titled) // columns) * cell[1] + gap)
    sheet = Image.new("RGB", size, "white")
    for at, (title, values) in enumerate(titled):
        left, top = gap + at % columns * cell[0], (at // columns + 1) * cell[1] - side
        picture = Image.fromarray(np.rint(values).clip(0, 255).astype(np.uint8))
        sheet.paste(ImageOps.contain(picture, (side, side), Image.Resampling.NEAREST), (left, top))
        text = _fitted(title, font, side + gap // 2)
        ImageDraw.Draw(sheet).text((left, top - gap // 2), text, "black", font, anchor="ls")
    return sheet


def write_sheet(sheet: Image.Image, path: Path, task: str) -> None:
    """Save as PNG, with the record that allows it to be replaced."""
    record = PngImagePlugin.PngInfo()
    record.add_text(KEY, json.dumps(make_record({"task": task})))
    with replacing(path) as partial:
        sheet.save(partial, "PNG", pnginfo=record)


def _fitted(title: str, font: _Font, width: int) -> str:
    """Keep a title to one line, and drop what does not fit from its middle."""
    text = "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in title)
    kept = min(len(text), width)
    shown = text
    while kept and font.getlength(shown) > width:
        kept -= 1
        shown = f"{text[: kept // 3]}...{text[len(text) - kept + kept // 3 :]}"
    return shown
