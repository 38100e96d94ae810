"""Frames in standard units, at a size to work at, and moved by a flow.

A frame is a float32 (z, y, x, value) array. A flow is one whose three values are a displacement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.kernels.motion_warp import warp_into
from epitomic.model.pages import Pages
from epitomic.model.sampling import draw_sample
from epitomic.model.source import Region, Source

_MOST_COLOURS = 3
_SAMPLED_PIXELS = 2**16
_FARTHEST = 50.0  # spreads from the centre; a hot pixel goes no further


@dataclass(frozen=True)
class Palette:
    """Turns pixels into at most three main components, the first of which has a spread of one."""

    centre: Array
    axes: Array  # (channel, component)

    @classmethod
    def of(cls, source: Source) -> "Palette":
        pages, rng = Pages([source], (1,) * len(source.space)), np.random.default_rng(0)
        tiles = draw_sample(pages, _SAMPLED_PIXELS, (1, 1, 1), rng).tiles
        values = tiles[~np.isnan(tiles[..., 0])]
        low, centre, high = np.percentile(values, [0.05, 50, 99.95], axis=0)
        values = np.where(low < high, values.clip(low, high), values) - centre
        power, axes = np.linalg.eigh(np.einsum("ni,nj->ij", values, values) / len(values))
        axes = axes[:, ::-1][:, :_MOST_COLOURS]
        return cls(centre, axes / (np.sqrt(power[-1]) or 1.0))

    def __call__(self, values: Array) -> Array:
        standard = ((values - self.centre) @ self.axes).clip(-_FARTHEST, _FARTHEST)
        return np.asarray(standard, np.float32)


def frame_region(source: Source, index: Sequence[int]) -> Region:
    """Return the region of the frame with an index along each frame axis."""
    return (*(slice(at, at + 1) for at in index), *(slice(0, size) for size in source.space))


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


def shrunk(frame: Array, factors: Triple) -> Array:
    """Return the means of blocks. One that the edge cuts short repeats the edge."""
    if prod(factors) == 1:
        return frame
    extra = [(0, -size % by) for size, by in zip(frame.shape, (*factors, 1), strict=True)]
    whole = np.pad(frame, extra, "edge")
    parts = product(*([slice(first, None, by) for first in range(by)] for by in factors))
    return np.asarray(sum(whole[part] for part in parts) / prod(factors))


def warped(frame: Array, flow: Array, outside: float | None = None) -> Array:
    """Return, for each pixel of a flow, the frame's value where it points.

    Beyond the frame that is `outside`, or by default the nearest value.
    """
    result = np.empty((*flow.shape[:3], frame.shape[3]), np.float32)
    frame, flow = (np.ascontiguousarray(each, np.float32) for each in (frame, flow))
    warp_into(frame, flow, outside is None, outside or 0.0, result)
    return result


def places(shape: Sequence[int]) -> Array:
    """Return each pixel's own (z, y, x)."""
    return np.stack(np.indices(shape[:3], np.float32), axis=-1)


def enlarged(frame: Array, factors: Triple, shape: Sequence[int]) -> Array:
    """Undo `shrunk`, by linear interpolation."""
    if prod(factors) == 1:
        return frame
    own = places(shape)
    return warped(frame, (own + 0.5) / np.float32(factors) - 0.5 - own)
