"""Patches as lists of vectors, so that one loop serves every size, dimension and channel count."""

import functools
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import LANES, Array, Triple, corners, flat, flat_places
from epitomic.kernels.jit import step
from epitomic.kernels.simd import at, fma, load, splat, store, total


class Windows(NamedTuple):
    """Where the windows of a flat (z, y, x, feature) array lie."""

    starts: Array  # of each window
    offsets: Array  # of each vector within a window
    inside: Array  # for each of those vectors, 1 in the lanes that belong to the window
    size: int  # of the array


def layout(shape: Triple, n_features: int, patch: Triple, firsts: Array) -> Windows:
    """Return the layout of the windows that begin at the given flat pixels."""
    vectors = np.arange(0, patch[2] * n_features, LANES)
    inside = np.arange(len(vectors) * LANES) < patch[2] * n_features
    rows = flat_places((patch[0], patch[1], 1), shape) * n_features
    return Windows(
        (firsts * n_features).astype(np.int32),
        (rows[:, None] + vectors).ravel().astype(np.int32),
        flat(np.tile(inside, len(rows))),
        shape[0] * shape[1] * shape[2] * n_features,
    )


@functools.lru_cache(maxsize=16)
def windows_of(shape: Triple, n_features: int, patch: Triple, stride: Triple) -> Windows:
    """Return the layout of the whole patches on a grid, in raster order."""
    firsts = flat_places(corners(shape, patch, stride), shape, stride)
    return layout(shape, n_features, patch, firsts)


@step
def copy_window(array: Array, start: int, windows: Windows, patch: Array, first: int) -> None:
    """Copy a window into consecutive vectors, with zeros in the lanes outside it."""
    for i in range(len(windows.offsets)):
        values = load(array, start + at(windows.offsets, i))
        store(patch, first + i * LANES, values * load(windows.inside, i * LANES))


@step
def add_window(
    array: Array, start: int, offsets: Array, patch: Array, first: int, factor: float
) -> None:
    """Add a multiple of a copied patch onto a window."""
    for i in range(len(offsets)):
        index, values = start + at(offsets, i), load(patch, first + i * LANES)
        store(array, index, fma(splat(factor), values, load(array, index)))


@step
def dot_windows(
    patch: Array, first: int, array: Array, offsets: Array, starts: tuple[int, int, int, int]
) -> tuple[float, float, float, float]:
    """Multiply a copied patch with four windows at once, which hides each one's latency."""
    a = b = c = d = splat(0.0)
    for i in range(len(offsets)):
        values, offset = load(patch, first + i * LANES), at(offsets, i)
        a = fma(values, load(array, starts[0] + offset), a)
        b = fma(values, load(array, starts[1] + offset), b)
        c = fma(values, load(array, starts[2] + offset), c)
        d = fma(values, load(array, starts[3] + offset), d)
    return total(a), total(b), total(c), total(d)
