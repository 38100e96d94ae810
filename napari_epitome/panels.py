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
        [Result(role, flat(a, ndim), {"colormap": colormap, "contrast_limits": value_range(a, 1)})]
        for role, a, colormap in maps
    ]
    return [
        [_with(each, name=f"{title} {each.role}", metadata={MODEL: epitome}) for each in panel]
        for panel in column
    ]


def arranged(
    column: list[list[Result]], image: Layer | None = None, taken: Sequence[Layer] = ()
) -> list[Result]:
    """Put the panels to the right of an image, clear of `taken`; without one, left of zero."""
    size = np.array(column[0][0].data.shape[:2])
    step, top, left, units = np.ones(2), 0.0, -_PITCH * size[1], {}
    if image is not None:
        (top, _), (bottom, right) = image.extent.world[:, -2:]
        step, units = image.extent.step[-2:], {"units": image.units[-2:]}
        step = step * max(1, (bottom - top) // (3 * _PITCH * size[0] * step[0]))
        gap, width = (_PITCH - 1) * size[1] * step[1] + step[1], size[1] * step[1]
        top, left = top + (step[0] - image.extent.step[-2]) / 2, right + gap
        for start, stop in sorted(tuple(layer.extent.world[:, -1]) for layer in taken):
            left = stop + gap if start < left + width and left <= stop else left
    return [
        _with(each, scale=step, translate=(top + row * _PITCH * size[0] * step[0], left), **units)
        for row, panel in enumerate(column)
        for each in panel
    ]


def file_panels(path: Path) -> tuple[str, list[Result]]:
    """Return a new group, and the layers of a saved epitome."""
    return f"file {uuid4()}", arranged(panels(load(path), path.stem))


def beside(viewer: Any, group: str, column: list[list[Result]], image: Layer) -> list[Result]:
    """Put a group's panels beside an image, and clear of other epitomes."""
    others = [each for each in viewer.layers if MODEL in each.metadata and group_of(each) != group]
    return arranged(column, image, others)


def _means(epitome: Epitome, images: Sequence[Layer]) -> list[Result]:
    mean = flat(epitome.mean.reshape(*epitome.shape, -1), epitome.spatial_ndim)
    limits, channels = {"contrast_limits": value_range(mean)}, epitome.channels
    if images and images[0].rgb:
        return [Result("mean", as_colour(mean, images[0].dtype), appearance(images[0]))]
    if not images and channels == 3:  # a file does not say what its channels are
        return [Result("mean", _stretched(mean), {"rgb": True})]
    looks = [appearance(image) for image in images]
    if channels == 1:
        return [Result("mean", mean[..., 0], looks[0] if looks else limits)]
    if len(looks) != channels:
        looks = [
            {"colormap": colormap, "contrast_limits": value_range(mean[..., channel])}
            for channel, colormap in zip(range(channels), cycle(_COLORMAPS))
        ]
    return [
        Result(f"mean {at + 1}", mean[..., at], look | {"blending": "additive"})
        for at, look in enumerate(looks)
    ]


def _stretched(mean: Array) -> Array:
    low, high = value_range(mean)
    return np.asarray((mean - low) * (255 / (high - low))).astype(np.uint8)


def _with(result: Result, metadata: dict[str, Any] | None = None, **settings: Any) -> Result:
    return replace(
        result, settings=result.settings | settings, metadata=metadata or result.metadata
    )
