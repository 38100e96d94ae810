"""Frames in standard units, at a size to work at, and moved by a flow.

A frame is a float32 (z, y, x, value) array. A flow is one whose three values are a displacement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.kernels.motion_warp import sample_into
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
        planes = values.reshape(-1, *values.shape[2:])
        return in_colors(planes, self.colors).reshape(*values.shape[:3], -1)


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


def spread_over(frames: Sequence[int], count: int) -> list[tuple[int, ...]]:
    """Return the indices of at most `count` evenly spaced frames."""
    numbers = np.unique(np.linspace(0, prod(frames) - 1, count).round().astype(int))
    return [tuple(map(int, np.unravel_index(number, frames))) for number in numbers]


def reduction(shape: Sequence[int], pixels: int) -> Triple:
    """Return whole factors that leave at most so many pixels; short axes are spared longest."""
    sizes, factors = np.array(triple(tuple(shape))), np.ones(3, int)
    while prod(left := -(-sizes // factors)) > pixels:
        factors += left * 4 >= left.max()
    return triple(tuple(factors))


def sampled(frame: Array, points: Array, outside: float | None = None) -> Array:
    """Return a frame's values at (..., 3) places; beyond it, `outside` or else the nearest."""
    frame, points = (np.ascontiguousarray(each, np.float32) for each in (frame, points))
    result = np.empty((points.size // 3, frame.shape[3]), np.float32)
    sample_into(frame, points.reshape(-1, 3), outside is None, outside or 0.0, result)
    return result.reshape(*points.shape[:-1], frame.shape[3])


def warped(frame: Array, flow: Array) -> Array:
    """Return, for each pixel of a flow, the frame's value where it points."""
    return sampled(frame, places(flow.shape) + flow)


def places(shape: Sequence[int]) -> Array:
    """Return each pixel's own (z, y, x)."""
    return np.stack([*np.indices(shape[:3], np.float32)], axis=-1)


def blurred(frame: Array, side: int) -> Array:
    """Return the mean of the pixels that are there, in a box around each; missing ones stay so."""
    sides = [*_box_sides(frame, side), 1]
    missing = np.isnan(frame[..., :1])
    if not missing.any():
        return np.asarray(ndimage.uniform_filter(frame, sides))
    there = ndimage.uniform_filter((~missing).astype(np.float32), sides)
    return np.asarray(
        ndimage.uniform_filter(np.nan_to_num(frame), sides) / np.where(missing, np.nan, there)
    )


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


def box_around(mask: Array, margin: int = 0) -> Region:
    """Return the box of a mask that is not empty, with a margin as far as the frame allows."""
    return widened(ndimage.find_objects(mask.view(np.uint8))[0], margin, mask.shape)


def widened(box: Region, margin: ArrayLike, shape: Sequence[int]) -> Region:
    sides = zip(box, np.broadcast_to(margin, 3).tolist(), shape, strict=False)
    return tuple(slice(max(0, p.start - by), min(size, p.stop + by)) for p, by, size in sides)


def corner_of(box: Region) -> Array:
    return np.array([part.start for part in box], np.float32)


def length(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...i,...i->...", vectors, vectors)))


def grown(mask: Array, reach: int) -> Array:
    return np.asarray(ndimage.maximum_filter(mask, _box_sides(mask, 2 * reach + 1)))


def _box_sides(frame: Array, side: int) -> list[int]:
    return [side if size > 1 else 1 for size in frame.shape[:3]]
