"""`epitomic demo`."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin
from skimage import data

import epitomic as ep
from epitomic.cli.console import say, showing_progress
from epitomic.datasets.guard import check_file
from epitomic.datasets.provenance import KEY, make_record
from epitomic.files import replacing
from epitomic.kernels.arrays import Array

_SIDE, _GAP, _TITLE = 512, 16, 40


def write_demo() -> None:
    path = Path("epitome-demo.png").absolute()
    check_file(path, overwrite=True)
    image = data.immunohistochemistry()
    with showing_progress():
        epitome = ep.learn(image, channel_axis=-1)
        rebuilt = ep.reconstruct(image, epitome)
        position = ep.match(image, epitome).position
    panels = {
        f"Image, {_size(image)}": image,
        f"Epitome, {_size(epitome.mean)}, enlarged": epitome.mean,
        "Reconstruction from the epitome": rebuilt,
        "Mapping: each patch's place in the epitome": ep.position_colors(position, epitome.shape),
    }
    text = PngImagePlugin.PngInfo()
    text.add_text(KEY, json.dumps(make_record({"task": "demo"})))  # so that it may be replaced
    with replacing(path) as partial:
        _sheet(panels).save(partial, "PNG", pnginfo=text)
    say(f"Wrote {path}")


def _size(image: Array) -> str:
    return f"{image.shape[0]} x {image.shape[1]}"


def _sheet(panels: dict[str, Array]) -> Image.Image:
    """Lay four titled panels out two by two."""
    cell = (_SIDE + _GAP, _SIDE + _TITLE)
    sheet = Image.new("RGB", (2 * cell[0] + _GAP, 2 * cell[1] + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(20)
    for at, (title, values) in enumerate(panels.items()):
        left, top = _GAP + at % 2 * cell[0], _TITLE + at // 2 * cell[1]
        picture = Image.fromarray(np.rint(values).clip(0, 255).astype(np.uint8))
        sheet.paste(picture.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), (left, top))
        pen.text((left, top - 8), title, "black", font, anchor="ls")
    return sheet
