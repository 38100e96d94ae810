"""An epitome applied to an image: the arrays in a worker, then their layers."""

from dataclasses import dataclass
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
    reconstructions: list[ArrayLike]
    position: ArrayLike
    mapping: ArrayLike
    likelihood: ArrayLike
    likelihood_range: tuple[float, float]
    patch: Shape


def apply(epitome: ep.Epitome, reading: Reading, source: Source) -> Applied:
    """Match and reconstruct an image, every pixel of it, whatever its mask."""
    source = Source(source.array, source.axes)
    found, rebuilt = ep.match(source, epitome), ep.reconstruct(source, epitome)
    if reading.rgb:
        rebuilt = as_colour(rebuilt, source.array.dtype)
    colours = ep.position_colors(found.position, epitome.shape)
    position, mapping, likelihood = (
        reading.per_pixel(centred(per_patch, source.shape))
        for per_patch in (found.position, colours, found.log_likelihood)
    )
    patch = np.subtract(source.shape, found.log_likelihood.shape)[-epitome.spatial_ndim :] + 1
    limits = value_range(_sample(found.log_likelihood), 1)
    images = reading.like_layers(rebuilt)
    return Applied(reading, images, position, mapping, likelihood, limits, tuple(patch))


def show_applied(viewer: Any, applied: Applied) -> None:
    """Lay the results over the image. Only the reconstruction shows at first."""
    images, limits = applied.reading.layers, applied.likelihood_range
    heat = {"colormap": "inferno", "contrast_limits": limits}
    maps = [
        over(images[0], "mapping", applied.mapping, rgb=True, visible=False),
        over(images[0], "likelihood", applied.likelihood, visible=False, **heat),
    ]
    for index, (image, data) in enumerate(zip(images, applied.reconstructions, strict=True)):
        blending = "additive" if index else "translucent_no_depth"  # the first hides the image
        rebuilt = over(image, "reconstruction", data, blending=blending, **appearance(image))
        show(viewer, applied_group(image), [rebuilt])
    for image in images:
        show(viewer, applied_group(image, "maps"), maps if image is images[0] else [])


def clear_applied(viewer: Any, image: Layer) -> None:
    """Remove the results over an image."""
    for group in (applied_group(image), applied_group(image, "maps")):
        show(viewer, group, [])


def applied_group(image: Layer, part: str = "reconstruction") -> str:
    return f"{part} of {image.unique_id}"


def _sample(values: ArrayLike) -> ArrayLike:
    """Return enough values to set the contrast by: of a lazy array, its middle chunk."""
    if not isinstance(values, np.ndarray):
        values = np.asarray(values.blocks[tuple(count // 2 for count in values.numblocks)])
    return values.ravel()[:: values.size // _MOST_SAMPLED | 1]
