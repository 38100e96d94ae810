"""Halving and doubling (z, y, x, channel) blocks in which NaN is missing."""

import numpy as np

from epitomic.kernels.arrays import Array


def halved(values: Array, least: float = 0.0) -> Array:
    """Return the mean of each pair along every axis, where over a share `least` of it is known."""
    known = ~np.isnan(values[..., :1])
    sums = np.concatenate([np.where(known, values, 0), known], axis=3)
    for axis in range(3):
        size, firsts = sums.shape[axis], np.arange(0, sums.shape[axis], 2)
        if size > 1:
            sums = (sums.take(firsts, axis) + sums.take(np.minimum(firsts + 1, size - 1), axis)) / 2
    return np.asarray(sums[..., :-1] / np.where(sums[..., -1:] > least, sums[..., -1:], np.nan))


def doubled(values: Array, shape: tuple[int, ...]) -> Array:
    """Return a halved block at its former shape, by linear interpolation."""
    for axis in range(3):
        if shape[axis] > 1:
            fine = np.arange(shape[axis])
            other = (fine // 2 + fine % 2 * 2 - 1).clip(0, values.shape[axis] - 1)
            values = 0.75 * values.take(fine // 2, axis) + 0.25 * values.take(other, axis)
    return values


def smoothly_filled(values: Array) -> Array:
    """Return a block with each gap taken from the first coarser level that covers it, or zero."""
    missing = np.isnan(values)
    if missing.all() or not missing.any():
        return np.nan_to_num(values)
    return np.where(missing, doubled(smoothly_filled(halved(values)), values.shape), values)
