"""Moving (y, x, ...) arrays between an image's pixels and coarser cells."""

from math import ceil, prod, sqrt

import numpy as np
from scipy import ndimage

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape


def shrink_to(shape: Shape, cells: int) -> int:
    """Return the least whole factor that leaves about this many cells or fewer."""
    return max(ceil(sqrt(prod(shape) / cells)), ceil(max(shape) / cells))


def shrunk(values: Array, by: int) -> Array:
    """Return the mean of each cell, without its NaN. The last cells may be cut short."""
    if by == 1:
        return values
    missing = np.isnan(values)
    if not missing.any():
        counts = _cell_sums(np.ones((*values.shape[:2], *[1] * (values.ndim - 2)), "f4"), by)
        return np.asarray(_cell_sums(values, by) / counts)
    with np.errstate(invalid="ignore"):
        return np.asarray(_cell_sums(np.where(missing, 0, values), by) / _cell_sums(~missing, by))


def _cell_sums(values: Array, by: int) -> Array:
    for _ in range(2):
        sums = values[::by].astype(np.result_type(values, np.float32))
        for offset in range(1, by):
            lines = values[offset::by]
            sums[: len(lines)] += lines
        values = sums.swapaxes(0, 1)
    return values


def enlarged(coarse: Array, by: float, shape: Shape, origin: tuple[float, ...] = (0, 0)) -> Array:
    """Interpolate cells that are `by` pixels wide onto the pixels from `origin` on."""
    fine = coarse.astype(np.result_type(coarse, np.float32), copy=False)
    for axis in (1, 0):
        place = (np.arange(shape[axis]) + origin[axis] + 0.5) / by - 0.5
        place = place.clip(0, fine.shape[axis] - 1)
        share = (place % 1).astype(np.float32).reshape(-1, *[1] * (fine.ndim - 1 - axis))
        low, high = (fine.take(end(place).astype(int), axis) for end in (np.floor, np.ceil))
        fine = low + share * (high - low)
    return fine


def shrunk_strokes(strokes: Array, by: int) -> Array:
    """Return 1 for cells with only front strokes, -1 for only back ones, and otherwise 0."""
    if by == 1 or not strokes.any():
        return strokes[::by, ::by]
    front, back = (_cell_sums(strokes == side, by) > 0 for side in (1, -1))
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
