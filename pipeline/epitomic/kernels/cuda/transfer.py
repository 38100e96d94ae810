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
    download,
    empty,
    kernel,
    upload,
)
from epitomic.kernels.cuda.search import CudaMatches, Patches, Ranking
from epitomic.kernels.search import KEPT
from epitomic.kernels.transfer import FAINTEST

_Sheets = tuple[DeviceArray, DeviceArray]  # each mapping's start, and the offsets of its rows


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
        (windows.starts, windows.rows),
    )
    shares = _shares(matches, weight, sharpness, FAINTEST)
    threads = matches.count * patches.row_length
    _write(threads, patches, matches.ranking, shares, tuple(map(upload, sheets)), sums)
    landed, usage = np.split(download(sums), [windows.size])
    return atlas.fold(landed), usage


class CudaReader:
    """The GPU's `Reader`."""

    def __init__(self, atlas: Atlas, maps: Sequence[Array]) -> None:
        self._patch, self._depth, self._n_terms = atlas.patch, maps[0].shape[3], len(maps)
        windows = atlas.windows(self._depth)
        values = np.stack([atlas.unroll(each) for each in maps]).astype(np.float32)
        self._arrays = Resident(values, windows.starts, windows.rows)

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
    """One thread for each column of each patch. Usage follows the sheets in `sums`."""
    thread = cuda.grid(1)
    if thread >= count:
        return
    (starts, rows), per_tile = sheets, len(patches.starts)
    patch, column = thread // patches.row_length, thread % patches.row_length
    start = patch // per_tile * patches.tile_size + at(patches.starts, patch % per_tile) + column
    for slot in range(patch * KEPT, (patch + 1) * KEPT):
        share, mapping = at(shares, slot), at(ranking.mappings, slot)
        if share > 0 and column == 0:
            cuda.atomic.add(sums, len(sums) - len(starts) + mapping, share)
        for term in range(patches.n_terms if share > 0 else 0):
            if term:
                share *= at(ranking.offsets, slot)
            for row in range(len(rows)):
                value = at(patches.values, start + term * patches.term_size + at(patches.rows, row))
                cuda.atomic.add(sums, at(starts, mapping) + at(rows, row) + column, share * value)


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
    (starts, rows), (depth, height, width, n_values) = sheets, shape
    pixel, vote = thread // n_values, ZERO
    z, y, x = pixel // (height * width), pixel // width % height, pixel % width
    grid = (depth - patch[0] + 1, height - patch[1] + 1, width - patch[2] + 1)
    for dz in range(max(0, z - grid[0] + 1), min(z + 1, patch[0])):
        for dy in range(max(0, y - grid[1] + 1), min(y + 1, patch[1])):
            for dx in range(max(0, x - grid[2] + 1), min(x + 1, patch[2])):
                first = (((z - dz) * grid[1] + y - dy) * grid[2] + x - dx) * KEPT
                within = at(rows, dz * patch[1] + dy) + dx * n_values + thread - pixel * n_values
                for slot in range(first, first + KEPT):
                    i = at(starts, at(ranking.mappings, slot)) + within
                    value = at(values, i)
                    if n_terms > 1:
                        value += at(ranking.offsets, slot) * at(values, i + len(values) // 2)
                    vote += at(shares, slot) * value
    votes[thread] = vote
