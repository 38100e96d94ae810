"""Patches as lists of vectors, so that one loop serves every size, dimension and channel count."""

import functools
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import Array, Triple, corners, flat
from epitomic.kernels.jit import step
from epitomic.kernels.simd import LANES, at, fma, load, splat, store, total


class Windows(NamedTuple):
    """Where the windows of a flat (z, y, x, feature) array lie."""

    starts: Array  # of each window, in raster order
    offsets: Array  # of each vector within a window
    inside: Array  # for each of those vectors, 1 in the lanes that belong to the window
    size: int  # of the array


@functools.lru_cache(maxsize=16)
def windows_of(shape: Triple, n_features: int, patch: Triple) -> Windows:
    """Return the layout of every whole patch in an array."""

    def row_starts(counts: Triple) -> Array:
        z, y, x = np.ogrid[: counts[0], : counts[1], : counts[2]]
        return np.asarray(((z * shape[1] + y) * shape[2] + x).ravel() * n_features)

    vectors = np.arange(0, patch[2] * n_features, LANES)
    inside = np.arange(len(vectors) * LANES) < patch[2] * n_features
    return Windows(
        row_starts(corners(shape, patch)).astype(np.int32),
        (row_starts((patch[0], patch[1], 1))[:, None] + vectors).ravel().astype(np.int32),
        flat(np.tile(inside, patch[0] * patch[1])),
        shape[0] * shape[1] * shape[2] * n_features,
    )


def torus_windows(shape: Triple, n_features: int, patch: Triple) -> Windows:
    """Return the layout of the window at each position of an unrolled torus."""
    z, y, x = (size + side - 1 for size, side in zip(shape, patch, strict=True))
    return windows_of((z, y, x), n_features, patch)


@step
def copy_window(array: Array, start: int, windows: Windows, patch: Array) -> None:
    """Copy a window into consecutive vectors, with zeros in the lanes outside it."""
    for i in range(len(windows.offsets)):
        values = load(array, start + at(windows.offsets, i))
        store(patch, i * LANES, values * load(windows.inside, i * LANES))


@step
def add_window(array: Array, start: int, offsets: Array, patch: Array, factor: float) -> None:
    """Add a multiple of a copied patch onto a window."""
    for i in range(len(offsets)):
        index = start + at(offsets, i)
        store(array, index, fma(splat(factor), load(patch, i * LANES), load(array, index)))


@step
def dot_windows(
    patch: Array, array: Array, offsets: Array, starts: tuple[int, int, int, int]
) -> tuple[float, float, float, float]:
    """Multiply a copied patch with four windows at once, which hides each one's latency."""
    a = b = c = d = splat(0.0)
    for i in range(len(offsets)):
        values, offset = load(patch, i * LANES), at(offsets, i)
        a = fma(values, load(array, starts[0] + offset), a)
        b = fma(values, load(array, starts[1] + offset), b)
        c = fma(values, load(array, starts[2] + offset), c)
        d = fma(values, load(array, starts[3] + offset), d)
    return total(a), total(b), total(c), total(d)
