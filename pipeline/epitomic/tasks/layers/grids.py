"""Strokes, masks and boxes on grids of pixels or coarser cells."""

from collections.abc import Sequence
from math import ceil, prod, sqrt

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.resampling import cell_sums
from epitomic.model.source import Region


def shrink_to(shape: Shape, cells: int) -> int:
    """Return the least whole factor that leaves about this many cells or fewer."""
    return max(ceil(sqrt(prod(shape) / cells)), ceil(max(shape) / cells))


def shrunk_strokes(strokes: Array, by: int) -> Array:
    """Return 1 for cells with only front strokes, -1 for only back ones, and otherwise 0."""
    if by == 1 or not strokes.any():
        return strokes[::by, ::by]
    front, back = (cell_sums(strokes == side, (by, by)) > 0 for side in (1, -1))
    return np.asarray(front.astype(np.int8) - back)


def decided(evidence: Array, strokes: Array) -> Array:
    """Return evidence that no cut can overrule under the strokes."""
    return np.where(strokes == 0, evidence, np.copysign(np.float32(np.inf), strokes))


def grown(mask: Array, reach: int) -> Array:
    """Return the pixels that have one of a mask within `reach` along each axis."""
    near = np.zeros_like(mask)
    if mask.any():
        box = box_around(mask, reach)
        sides = [2 * reach + 1 if size > 1 else 1 for size in mask.shape]
        near[box] = ndimage.maximum_filter(mask[box], sides)
    return near


def near_boundary(mask: Array, reach: int) -> Array:
    """Return the pixels that have one of the other layer within `reach` along each axis."""
    return np.asarray(grown(mask, reach) & grown(~mask, reach))


def border(shape: Shape) -> Array:
    outer = np.ones(shape, bool)
    outer[1:-1, 1:-1] = False
    return outer


def box_around(mask: Array, margin: int = 0) -> Region:
    """Return the box of a mask that is not empty, with a margin as far as the grid allows."""
    axes = set(range(mask.ndim))
    lines = (np.flatnonzero(mask.any(tuple(axes - {axis}))).tolist() for axis in sorted(axes))
    return widened(tuple(slice(each[0], each[-1] + 1) for each in lines), margin, mask.shape)


def widened(box: Region, margin: ArrayLike, shape: Sequence[int]) -> Region:
    sides = zip(box, np.broadcast_to(margin, len(box)).tolist(), shape, strict=True)
    return tuple(slice(max(0, p.start - by), min(size, p.stop + by)) for p, by, size in sides)


def spread_over(frames: Sequence[int], count: int) -> list[tuple[int, ...]]:
    """Return the indices of at most `count` evenly spaced frames."""
    numbers = np.unique(np.linspace(0, prod(frames) - 1, count).round().astype(int))
    return [tuple(map(int, np.unravel_index(number, frames))) for number in numbers]
