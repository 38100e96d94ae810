"""The kernels' arrays: always (z, y, x, ...) in Python, and flat float32 in compiled code."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from epitomic.kernels.simd import LANES

Array = NDArray[Any]
Triple = tuple[int, int, int]

_CACHE_LINE = 64


def triple(sizes: tuple[int, ...]) -> Triple:
    """Return 1-D, 2-D or 3-D sizes as (z, y, x)."""
    z, y, x = (1, 1, *sizes)[-3:]
    return int(z), int(y), int(x)


def corners(block: tuple[int, ...], patch: Triple) -> Triple:
    """Return along each axis how many whole patches fit in a block."""
    return triple(tuple(size - side + 1 for size, side in zip(block, patch, strict=True)))


def scratch(size: int) -> Array:
    """Return zeros that start on a cache line, with room for a vector at every index."""
    raw = np.zeros(size + 2 * LANES, np.float32)
    skip = -raw.ctypes.data % _CACHE_LINE // raw.itemsize
    return raw[skip : skip + size + LANES]


def flat(array: ArrayLike, spare: int = 0) -> Array:
    """Return a flat copy that is safe to read as vectors."""
    array = np.asarray(array)
    copy = scratch(array.size + spare)
    shaped(copy, array.shape)[...] = array
    return copy


def shaped(buffer: Array, shape: tuple[int, ...]) -> Array:
    """Return the view of a flat buffer that leaves out its spare end."""
    return buffer[: int(np.prod(shape))].reshape(shape)


def window_sums(array: Array, patch: Triple) -> Array:
    """Return the sum over every whole patch of the first three axes."""
    for axis, side in enumerate(patch):
        lines = array.swapaxes(0, axis)
        count = len(lines) - side + 1
        sums = lines[:count].copy(order="K")
        for offset in range(1, side):
            sums += lines[offset : offset + count]
        array = sums.swapaxes(0, axis)
    return array


def unrolled(torus: Array, patch: Triple) -> Array:
    """Repeat a torus past its ends, so that a whole patch fits at each of its positions."""
    for axis, side in enumerate(patch):
        if side > 1:
            torus = torus.take(np.arange(torus.shape[axis] + side - 1), axis, mode="wrap")
    return torus


def folded(sheet: Array, shape: Triple) -> Array:
    """Add what lies past the ends of an unrolled torus back onto it."""
    for axis, size in enumerate(shape):
        lines = sheet.swapaxes(0, axis)
        sums = lines[:size].astype(np.float64)
        for start in range(size, len(lines), size):
            sums[: len(lines) - start] += lines[start : start + size]
        sheet = sums.swapaxes(0, axis)
    return sheet


def coverage(usage: Array, patch: Triple) -> Array:
    """Return for each pixel of a torus the total usage of the windows that cover it."""
    return window_sums(unrolled(usage[::-1, ::-1, ::-1], patch), patch)[::-1, ::-1, ::-1]
