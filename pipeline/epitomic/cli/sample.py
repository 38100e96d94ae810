"""`epitomic sample`."""

from typing import Any

import numpy as np

import epitomic as ep
from epitomic.cli.console import say, showing_progress, warn
from epitomic.datasets.layout import Layout
from epitomic.datasets.write import write_image


def write_sample(model: str, output: str, *, overwrite: bool, **options: Any) -> None:
    epitome = ep.load(model)
    with showing_progress():
        image = ep.sample(epitome, **options)
    letters = "ZYX"[-epitome.spatial_ndim :] + "C" * (image.ndim - epitome.spatial_ndim)
    # A model does not record its images' type, so a PNG gets the one that its values suit.
    depth = None if epitome.mean.max() < 2 else np.uint8 if epitome.mean.max() < 256 else np.uint16
    notes = write_image(
        output,
        image,
        Layout(letters, rgb=image.shape[epitome.spatial_ndim :] == (3,)),
        provenance={"task": "sample", "model": model, "options": options},
        source_dtype=depth,
        inputs=[model],
        overwrite=overwrite,
    )
    for note in notes:
        warn(note)
    say(f"Wrote {output}")
