"""Carrying values through matches on the GPU: onto the epitome, and back onto images."""

import math
from collections.abc import Sequence

import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.kernels.atlas import Atlas
from epitomic.kernels.cuda.runtime import (
    LN2,
    ZERO,
    DeviceArray,
    Resident,
    at,
    cuda,
    divide,
    download,
    empty,
    kernel,
    unravel,
    upload,
)
from epitomic.kernels.cuda.search import CudaMatches, elements
from epitomic.kernels.cuda.sweep import Patches, Ranking, start_of
from epitomic.kernels.search import KEPT
from epitomic.kernels.transfer import FAINTEST

_WRITERS = 8  # threads for each patch
_Sheets = tuple[DeviceArray, DeviceArray]  # each mapping's start, and the offsets of its values


def _shares(matches: CudaMatches, weight: Array, sharpness: float, faintest: float) -> DeviceArray:
    """Return each patch's weight, shared among its mappings."""
    shares, weights = empty(matches.count * KEPT), upload(weight.astype(np.float32))
    factors = np.float32(sharpness * LN2), np.float32(faintest)
    _find_shares(matches.count, matches.ranking.scores, weights, *factors, shares)
    return shares


def cuda_write(
    atlas: Atlas, matches: CudaMatches, weight: Array, sharpness: float
) -> tuple[Array, Array]:
    """The GPU's `write`. Sums are float64, so that the order of the threads hardly matters."""
    windows, patches = atlas.windows(matches.tiles.n_features), matches.patches
    sums, sheets = (
        upload(np.zeros(windows.size + len(windows.starts))),
        (windows.starts, elements(windows)),
    )
    shares = _shares(matches, weight, sharpness, FAINTEST)
    threads = matches.count * _WRITERS
    _write(threads, patches, matches.ranking, shares, tuple(map(upload, sheets)), sums)
    landed, usage = np.split(download(sums), [windows.size])
    return atlas.fold(landed), usage


class CudaReader:
    """The GPU's `Reader`."""

    def __init__(self, atlas: Atlas, maps: Sequence[Array]) -> None:
        self._patch, self._depth, self._n_terms = atlas.patch, maps[0].shape[3], len(maps)
        windows = atlas.windows(self._depth)
        values = np.stack([atlas.unroll(each) for each in maps]).astype(np.float32)
        self._arrays = Resident(values, windows.starts, elements(windows))

    def read(self, matches: CudaMatches, weight: Array, sharpness: float = 1.0) -> Array:
        shape = (*matches.tiles.block, self._depth)
        (values, *sheets), votes = self._arrays.on_device, empty(math.prod(shape))
        found = matches.ranking, _shares(matches, weight, sharpness, 0.0)
        _read(len(votes), values, self._n_terms, tuple(sheets), *found, self._patch, shape, votes)
        return download(votes).reshape(shape)


@kernel
def _find_shares(
    count: int,
    scores: DeviceArray,
    weight: DeviceArray,
    sharpness: float,
    faintest: float,
    shares: DeviceArray,
) -> None:
    patch = cuda.grid(1)
    if patch < count:
        first, total = patch * KEPT, ZERO
        for slot in range(first, first + KEPT):
            shares[slot] = math.exp((at(scores, slot) - at(scores, first)) * sharpness)
            total += shares[slot]
        for slot in range(first, first + KEPT):
            share = shares[slot] / total
            shares[slot] = share * at(weight, patch) if share >= faintest else ZERO


@kernel
def _write(
    count: int,
    patches: Patches,
    ranking: Ranking,
    shares: DeviceArray,
    sheets: _Sheets,
    sums: DeviceArray,
) -> None:
    """Usage follows the sheets in `sums`."""
    thread = cuda.grid(1)
    if thread >= count:
        return
    (starts, offsets), grid, (patch, writer) = sheets, patches.grid, divide(thread, _WRITERS)
    tile, index = divide(patch, grid[0] * grid[1] * grid[2])
    start = start_of(patches, tile, unravel(index, grid))
    for slot in range(patch * KEPT, (patch + 1) * KEPT):
        share, mapping = at(shares, slot), at(ranking.mappings, slot)
        if share > 0 and writer == 0:
            cuda.atomic.add(sums, len(sums) - len(starts) + mapping, share)
        for term in range(patches.n_terms if share > 0 else 0):
            if term:
                share *= at(ranking.offsets, slot)
            for i in range(writer, len(offsets), _WRITERS):
                value = at(
                    patches.values, start + term * patches.term_size + at(patches.elements, i)
                )
                cuda.atomic.add(sums, at(starts, mapping) + at(offsets, i), share * value)


@kernel
def _read(
    count: int,
    values: DeviceArray,
    n_terms: int,
    sheets: _Sheets,
    ranking: Ranking,
    shares: DeviceArray,
    patch: Triple,
    shape: tuple[int, int, int, int],
    votes: DeviceArray,
) -> None:
    """One thread for each value of each pixel, which asks the patches that cover it."""
    thread = cuda.grid(1)
    if thread >= count:
        return
    (starts, offsets), (depth, height, width, n_values) = sheets, shape
    pixel, vote = thread // n_values, ZERO
    z, y, x = pixel // (height * width), pixel // width % height, pixel % width
    grid = (depth - patch[0] + 1, height - patch[1] + 1, width - patch[2] + 1)
    for dz in range(max(0, z - grid[0] + 1), min(z + 1, patch[0])):
        for dy in range(max(0, y - grid[1] + 1), min(y + 1, patch[1])):
            for dx in range(max(0, x - grid[2] + 1), min(x + 1, patch[2])):
                first = (((z - dz) * grid[1] + y - dy) * grid[2] + x - dx) * KEPT
                within = (
                    at(offsets, ((dz * patch[1] + dy) * patch[2] + dx) * n_values)
                    + thread
                    - pixel * n_values
                )
                for slot in range(first, first + KEPT):
                    i = at(starts, at(ranking.mappings, slot)) + within
                    value = at(values, i)
                    if n_terms > 1:
                        value += at(ranking.offsets, slot) * at(values, i + len(values) // 2)
                    vote += at(shares, slot) * value
    votes[thread] = vote
