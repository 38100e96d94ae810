"""Strokes, masks and gaps on (y, x) grids of pixels or coarser cells."""

from math import ceil, prod, sqrt

import numpy as np
from scipy import ndimage

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.resampling import cell_sums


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


def near_boundary(mask: Array, reach: int) -> Array:
    """Return the pixels that have one of the other layer within `reach` along each axis."""
    side = 2 * reach + 1
    return np.asarray(ndimage.maximum_filter(mask, side) != ndimage.minimum_filter(mask, side))


def border(shape: Shape) -> Array:
    outer = np.ones(shape, bool)
    outer[1:-1, 1:-1] = False
    return outer


def without_gaps(values: Array) -> Array:
    """Give each missing pixel of a (y, x, channel) image the nearest value, or 0 if none is."""
    missing = np.isnan(values[..., 0])
    if missing.all():
        return np.zeros_like(values)
    if not missing.any():
        return values
    return np.asarray(values[tuple(ndimage.distance_transform_edt(missing, None, False, True))])
