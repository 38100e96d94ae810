"""An epitome as layers: mean, variance and usage, in a column beside an image."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from math import ceil, sqrt
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.epitome import Epitome
from epitomic.model.loading import load
from napari_epitome.overlays import appearance, as_colour
from napari_epitome.reading import Layer
from napari_epitome.results import Result, group_of, value_range

MODEL = "epitome"  # the key, in the metadata of a panel, of the model that it shows
_PITCH = 1.08  # from one panel to the next, in panels
_COLORMAPS = ("green", "magenta", "cyan", "yellow", "red", "blue")


def flat(values: Array, spatial_ndim: int) -> Array:
    """Return a map of the torus as a plane. A volume's slices lie in rows, so that all show."""
    if spatial_ndim < 3:
        return np.array(values if spatial_ndim == 2 else values[None])
    depth, height, width, *rest = values.shape
    columns = ceil(sqrt(depth))
    rows = ceil(depth / columns)
    gaps = [(0, rows * columns - depth), (0, 1), (0, 1), *[(0, 0)] * len(rest)]
    tiles = np.pad(values, gaps, constant_values=values.min())
    tiles = tiles.reshape(rows, columns, height + 1, width + 1, *rest).swapaxes(1, 2)
    return tiles.reshape(rows * (height + 1), columns * (width + 1), *rest)[:-1, :-1]


def panels(epitome: Epitome, title: str, images: Sequence[Layer] = ()) -> list[list[Result]]:
    """Return the layers of each panel. The mean looks like `images`, the channels of an image."""
    ndim = epitome.spatial_ndim
    variance = epitome.variance.reshape(*epitome.shape, -1).mean(-1)
    maps = [("variance", variance, "magma"), ("usage", epitome.usage, "viridis")]
    column = [_means(epitome, images)] + [
        [Result(role, flat(a, ndim), _own_look(a, colormap, 1))] for role, a, colormap in maps
    ]
    return [
        [_with(each, name=f"{title} {each.role}", metadata={MODEL: epitome}) for each in panel]
        for panel in column
    ]


def file_panels(path: Path) -> tuple[str, list[Result]]:
    """Return a new group, and the layers of a saved epitome, left of where images begin."""
    column = panels(load(path), path.stem)
    left = -_PITCH * column[0][0].data.shape[1]
    return f"file {uuid4()}", _stacked(column, np.ones(2), 0, left)


def beside(viewer: Any, group: str, column: list[list[Result]], image: Layer) -> list[Result]:
    """Put a group's panels to the right of an image, and clear of other epitomes."""
    height, width = column[0][0].data.shape[:2]
    (top, _), (bottom, right) = image.extent.world[:, -2:]
    pixel = image.extent.step[-2:]
    room = (bottom - top + pixel[0]) / ((2 * _PITCH + 1) * height * pixel[0])
    step = pixel * (1 if 0.75 < room < 2 else room)  # the image's own scale, if that looks well
    gap = (_PITCH - 1) * width * step[1] + (step[1] + pixel[1]) / 2
    left = right + gap
    others = [each for each in viewer.layers if MODEL in each.metadata and group_of(each) != group]
    for start, stop in sorted(tuple(each.extent.world[:, -1]) for each in others):
        if start < left + width * step[1] and left <= stop:
            left = stop + gap
    return _stacked(column, step, top + (step[0] - pixel[0]) / 2, left, units=image.units[-2:])


def _stacked(
    column: list[list[Result]], step: Array, top: float, left: float, **settings: Any
) -> list[Result]:
    pitch = _PITCH * column[0][0].data.shape[0] * step[0]
    return [
        _with(each, scale=step, translate=(top + row * pitch, left), **settings)
        for row, panel in enumerate(column)
        for each in panel
    ]


def _means(epitome: Epitome, images: Sequence[Layer]) -> list[Result]:
    mean = flat(epitome.mean.reshape(*epitome.shape, -1), epitome.spatial_ndim)
    if epitome.density.name == "categorical":  # its channels are the probabilities of classes
        return [Result("mean", mean.argmax(-1), _own_look(np.arange(epitome.channels), "viridis"))]
    channels, raw = epitome.channels, epitome.measurement.name == "raw"
    images = images if raw else ()  # gradients look like no image
    if images and images[0].rgb:
        return [Result("mean", as_colour(mean, images[0].dtype), appearance(images[0]))]
    if raw and not images and channels == 3:  # a file does not say what its channels are
        return [Result("mean", _stretched(mean), {"rgb": True})]
    looks = [appearance(image) for image in images]
    if channels == 1:
        return [Result("mean", mean[..., 0], looks[0] if looks else _own_look(mean, "gray"))]
    if len(looks) != channels:
        looks = [
            _own_look(mean[..., channel], colormap)
            for channel, colormap in zip(range(channels), cycle(_COLORMAPS))
        ]
    return [
        Result(f"mean {at + 1}", mean[..., at], look | {"blending": "additive"})
        for at, look in enumerate(looks)
    ]


def _own_look(values: Array, colormap: str, clip: float = 0) -> dict[str, Any]:
    return {"colormap": colormap, "contrast_limits": value_range(values, clip)}


def _stretched(mean: Array) -> Array:
    low, high = value_range(mean)
    return np.asarray((mean - low) * (255 / (high - low))).astype(np.uint8)


def _with(result: Result, metadata: dict[str, Any] | None = None, **settings: Any) -> Result:
    return replace(
        result, settings=result.settings | settings, metadata=metadata or result.metadata
    )
