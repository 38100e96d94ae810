"""An epitome applied to an image: the arrays in a worker, then their layers."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

import epitomic as ep
from epitomic.model.axes import Shape
from epitomic.model.source import ArrayLike, Source
from napari_epitome.overlays import appearance, as_colour, centred, over
from napari_epitome.reading import Layer, Reading
from napari_epitome.results import show, value_range

_MOST_SAMPLED = 2**18


@dataclass(frozen=True)
class Applied:
    """Arrays with the axes of the image's layers; they are lazy if the image is."""

    reading: Reading
    reconstructions: list[ArrayLike]  # one for each layer, or one in all of gradients or edges
    look: dict[str, Any]  # how those differ from the image's appearance
    position: ArrayLike
    mapping: ArrayLike
    likelihood: ArrayLike
    likelihood_range: tuple[float, float]
    patch: Shape


def apply(epitome: ep.Epitome, reading: Reading, source: Source) -> Applied:
    """Match and reconstruct an image, every pixel of it, whatever its mask."""
    source = Source(source.array, source.axes)
    found = ep.match(source, epitome)
    colours = ep.position_colors(found.position, epitome.shape)
    position, mapping, likelihood = (
        reading.per_pixel(centred(per_patch, source.shape))
        for per_patch in (found.position, colours, found.log_likelihood)
    )
    patch = np.subtract(source.shape, found.log_likelihood.shape)[-epitome.spatial_ndim :] + 1
    limits = value_range(_sample(found.log_likelihood), 1)
    images, look = _reconstruct(epitome, reading, source)
    return Applied(reading, images, look, position, mapping, likelihood, limits, tuple(patch))


def show_applied(viewer: Any, applied: Applied) -> None:
    """Lay the results over the image. Only the reconstruction shows at first."""
    first, *others = images = applied.reading.layers
    for image, data in zip_longest(images, applied.reconstructions):
        blending = "translucent_no_depth" if image is first else "additive"  # the first hides
        look = appearance(image) | applied.look | {"blending": blending}
        rebuilt = [] if data is None else [over(image, "reconstruction", data, **look)]
        show(viewer, _group(image, "reconstruction"), rebuilt)
    heat = {"colormap": "inferno", "contrast_limits": applied.likelihood_range}
    maps = [
        over(first, "mapping", applied.mapping, rgb=True, visible=False),
        over(first, "likelihood", applied.likelihood, visible=False, **heat),
    ]
    show(viewer, _group(first, "maps"), maps)
    for image in others:
        show(viewer, _group(image, "maps"), [])


def clear_applied(viewer: Any, image: Layer) -> None:
    """Remove the results over an image."""
    for part in ("reconstruction", "maps"):
        show(viewer, _group(image, part), [])


def _group(image: Layer, part: str) -> str:
    return f"{part} of {image.unique_id}"


def _reconstruct(
    epitome: ep.Epitome, reading: Reading, source: Source
) -> tuple[list[ArrayLike], dict[str, Any]]:
    """Return the image as it is rebuilt; for gradients and edges, their strength."""
    rebuilt = ep.reconstruct(source, epitome)
    if epitome.measurement.name == "raw":
        rebuilt = as_colour(rebuilt, source.array.dtype) if reading.rgb else rebuilt
        return reading.like_layers(rebuilt), {}
    if rebuilt.ndim > len(source.shape):
        axis = source.axes.channel_axis
        rebuilt = np.linalg.norm(rebuilt, axis=-1 if axis is None else axis)
    look = {"rgb": False, "contrast_limits": value_range(_sample(rebuilt))}
    return [reading.per_pixel(rebuilt)], look


def _sample(values: ArrayLike) -> ArrayLike:
    """Return enough values to set the contrast by: of a lazy array, its middle chunk."""
    if not isinstance(values, np.ndarray):
        values = np.asarray(values.blocks[tuple(count // 2 for count in values.numblocks)])
    return values.ravel()[:: values.size // _MOST_SAMPLED | 1]
