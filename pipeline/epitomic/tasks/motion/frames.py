"""Frames in standard units, at a size to work at, and moved by a flow.

A frame is a float32 (z, y, x, value) array. A flow is one whose three values are a displacement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.kernels.motion_filters import blur_into, median_into, sample_into
from epitomic.model.axes import by
from epitomic.model.epitome import Epitome
from epitomic.model.learn import learn
from epitomic.model.pages import Pages
from epitomic.model.sampling import draw_sample
from epitomic.model.source import Region, Source, region_at, whole_region
from epitomic.tasks.layers.colors import fit_colors, in_colors

_MOST_PIXELS = 2**24
_MOST_COLOURS = 3
_SAMPLED_PIXELS = 2**16


@dataclass(frozen=True)
class Palette:
    """Turns pixels into at most three main components, with a total variance of about one."""

    colors: Array  # as `LayerModel.colors`

    @classmethod
    def of(cls, source: Source) -> "Palette":
        pages, rng = Pages([source], (1,) * len(source.space)), np.random.default_rng(0)
        tiles = draw_sample(pages, _SAMPLED_PIXELS, (1, 1, 1), rng).tiles
        return cls(fit_colors(tiles)[:, :_MOST_COLOURS])

    def __call__(self, values: Array) -> Array:
        return in_colors(values, self.colors)


def frame_region(source: Source, index: Sequence[int]) -> Region:
    """Return the region of the frame with an index along each frame axis."""
    return region_at(index) + whole_region(source.space)


def is_marked(source: Source, index: Sequence[int]) -> bool:
    """Whether marks speak of a frame: those without frames of their own are the first frame's."""
    marks = source.marks
    return marks is not None and (len(marks.shape) > len(source.space) or not any(index[:1]))


def require_whole_frames(source: Source, work: str) -> None:
    """Refuse frames that are too large to hold a few of."""
    if prod(source.space) > _MOST_PIXELS:
        raise InputError(
            f"{work} takes frames of up to {_MOST_PIXELS:,} pixels, not {by(source.space)}; "
            "crop the video, or use a smaller level of it."
        )


def reduction(shape: Sequence[int], pixels: int) -> Triple:
    """Return whole factors that leave at most so many pixels; short axes are spared longest."""
    sizes, factors = np.array(triple(tuple(shape))), np.ones(3, int)
    while prod(left := -(-sizes // factors)) > pixels:
        factors += left * 4 >= left.max()
    return triple(tuple(factors))


def sampled(frame: Array, points: Array, *, nearest: bool = True) -> Array:
    """Return a frame's values at (..., 3) places; beyond it, the nearest or else NaN."""
    frame, points = (np.ascontiguousarray(each, np.float32) for each in (frame, points))
    result = np.empty((*points.shape[:-1], frame.shape[3]), np.float32)
    sample_into(frame, points.reshape(-1, 3), nearest, result.reshape(-1))
    return result


def places(shape: Sequence[int]) -> Array:
    """Return each pixel's own (z, y, x)."""
    points = np.empty((*shape[:3], 3), np.float32)
    for axis, indices in enumerate(np.indices(shape[:3], np.float32, sparse=True)):
        points[..., axis] = indices
    return points


def blurred(frame: Array, side: int) -> Array:
    """Return a mean of the pixels that are there, in a box around each; missing ones stay so."""
    frame = np.ascontiguousarray(frame, np.float32)
    for axis in range(3):
        if frame.shape[axis] > 1:
            size, means = prod(frame.shape[axis:]), np.zeros_like(frame)
            blocks, counts = frame.reshape(-1, size), np.empty(size, np.float32)
            blur_into(blocks, size // frame.shape[axis], side // 2, counts, means.reshape(-1))
            frame = means
    return frame


def median_of_seen(views: Sequence[Array] | Array) -> Array:
    """Return the median of a few arrays, without their NaN."""
    views = np.array(views, np.float32, order="C")
    medians = np.empty(views.shape[1:], np.float32)
    median_into(views.reshape(len(views), -1), medians.reshape(-1))
    return medians


def mean_square(change: Array, side: int) -> Array:
    """Return the mean squared length of a frame's values, in a box around each pixel."""
    return blurred(np.einsum("...i,...i->...", change, change), side)


def small_epitome(
    frames: Sequence[Array], patch: ArrayLike, positions: int, n_iter: int
) -> Epitome:
    """Learn an epitome with about so many positions, along the axes that its patch spans."""
    ndim = 2 if frames[0].shape[0] == 1 else 3
    size = np.asarray(patch)[-ndim:]
    side = round(positions ** (1 / max(1, (size > 1).sum())))
    shape = tuple(np.where(size > 1, side, 1))
    return learn(
        frames,
        shape=shape,
        patch_size=tuple(size),
        n_iter=n_iter,
        channel_axis=-1,
        spatial_ndim=ndim,
    )


def corner_of(box: Region) -> Array:
    return np.array([part.start for part in box], np.float32)


def length(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", vectors, vectors)))
