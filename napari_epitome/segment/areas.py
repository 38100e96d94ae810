"""The area of each class, in the units of the images' layers."""

from collections.abc import Sequence
from pathlib import Path

import epitomic as ep
from epitomic.model.axes import Axes
from epitomic.model.source import Source
from epitomic.tasks.segmentation.areas import Areas, measure
from epitomic.tasks.segmentation.model import LabelModel
from napari_epitome.reading import Reading

Ruler = tuple[str, list[float], str]  # an image's name, its pixels' sides, and their unit


def ruler_of(reading: Reading) -> Ruler:
    """The unit is that of the last axis."""
    layer, axes = reading.layers[0], reading.pixel_axes[-reading.axes.spatial_ndim :]
    unit = layer.units[axes[-1]]
    if any(layer.units[axis].dimensionality != unit.dimensionality for axis in axes):
        return layer.name, [1.0], "pixel"
    sides = [abs((layer.scale[axis] * layer.units[axis]).to(unit).magnitude) for axis in axes]
    return layer.name, sides, str(unit)


def save_areas(
    path: Path, sources: Sequence[Source], rulers: Sequence[Ruler], model: LabelModel
) -> None:
    rows = []
    for source, (name, sides, unit) in zip(sources, rulers, strict=True):
        labels = Source(ep.segment(source, model), Axes(None, model.spatial_ndim))
        rows += measure(labels, name, model, sides, unit)
    Areas(rows).save_csv(path)
