"""The search, with one thread for each patch.

Threads cannot wait for their neighbours as a sweep does, so a sweep here is a few rounds in which
each patch tries what its neighbours held after the round before.
"""

import math
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import LANES, Array, Triple
from epitomic.kernels.cuda.runtime import (
    LN2,
    ONE,
    ZERO,
    DeviceArray,
    Resident,
    at,
    cuda,
    download,
    empty,
    kernel,
    single,
    step,
    upload,
)
from epitomic.kernels.search import KEPT
from epitomic.kernels.seeds import N_KEYS, Seeds
from epitomic.kernels.simd import NOTHING, TAGS
from epitomic.kernels.sweep import FLATTEST, Effort
from epitomic.kernels.table import BITS_PER_NAT, Table, Tiles

_PASSED_ON = 2  # of a patch's best mappings, to each neighbour
_PASSING_ROUNDS = 2  # before a round that climbs
_NOTHING, _FLATTEST, _HALF = single(NOTHING), single(FLATTEST), single(0.5)


class Patches(NamedTuple):
    """Where the patches of `Tiles` lie. Rows are the offsets of a patch's rows."""

    values: DeviceArray
    starts: DeviceArray
    rows: DeviceArray
    row_length: int
    tile_size: int
    term_size: int
    n_terms: int
    grid: Triple


class Ranking(NamedTuple):
    """As on the CPU, all flat."""

    mappings: DeviceArray
    scores: DeviceArray
    offsets: DeviceArray
    log_sum: DeviceArray  # (patch, best score and then the log of the mass beside it)


class _Model(NamedTuple):
    natural: DeviceArray
    bias: DeviceArray
    starts: DeviceArray
    rows: DeviceArray
    alike: DeviceArray
    basis: DeviceArray
    basis_rows: DeviceArray
    key: DeviceArray
    threshold: DeviceArray
    leaves: DeviceArray
    moves: DeviceArray


class CudaMatches:
    """The GPU's `Matches`."""

    def __init__(self, tiles: Tiles) -> None:
        self.tiles, self.count, self.rounds = tiles, math.prod(tiles.shape), 0
        windows = tiles.windows
        arrays = upload(tiles.values), upload(windows.starts), upload(windows.rows)
        sizes = windows.row_length, windows.size, windows.size * tiles.shape[0], tiles.n_terms
        self.patches = Patches(*arrays, *sizes, tiles.shape[1:])
        slots = self.count * KEPT
        self.earlier = empty(slots, np.int32)  # the mappings before the last round
        offsets = empty(slots if tiles.n_terms > 1 else 1)
        self.ranking = Ranking(empty(slots, np.int32), empty(slots), offsets, empty(2 * self.count))

    @property
    def best(self) -> Array:
        return download(self.ranking.mappings)[::KEPT].reshape(self.tiles.shape)

    @property
    def log_sum(self) -> Array:
        peak, log_mass = download(self.ranking.log_sum).reshape(-1, 2).T
        return np.asarray(peak / np.float64(BITS_PER_NAT) + log_mass).reshape(self.tiles.shape)


class CudaSearcher:
    """The GPU's `Searcher`."""

    def __init__(self, table: Table, seeds: Seeds, alike: Array | None = None) -> None:
        windows, tree = table.atlas.windows(table.n_features), seeds.tree(table.n_features)
        self._atlas, self._width = table.atlas, 0 if alike is None else alike.shape[1]
        self._model = Resident(
            *table.in_bits(),
            windows.starts,
            windows.rows,
            np.zeros(1, np.int32) if alike is None else alike,
            tree.basis,
            tree.offsets[:: len(tree.offsets) // len(windows.rows)],
            tree.key,
            tree.threshold,
            tree.leaves,
        )
        self._sizes = self._width, len(windows.inside) - LANES, tree.leaves.shape[1]
        self._moves: dict[Triple, Resident] = {}

    def sweep(self, matches: CudaMatches, effort: Effort) -> None:
        stride = matches.tiles.stride
        moves = self._moves.setdefault(stride, Resident(self._atlas.moves(stride)))
        model = _Model(*self._model.on_device, *moves.on_device)
        passing = [Effort(False)] * (_PASSING_ROUNDS if matches.rounds and effort.budget else 0)
        for each in (*passing, effort):
            earlier, ranking = matches.ranking.mappings, matches.ranking
            matches.earlier, matches.ranking = earlier, ranking._replace(mappings=matches.earlier)
            how = (
                matches.rounds > 0,
                each.seed,
                np.float32(each.reach),
                each.budget * (self._width > 0),
            )
            _search(
                matches.count, model, self._sizes, matches.patches, how, earlier, matches.ranking
            )
            matches.rounds += 1


@step
def _dot(patches: Patches, start: int, array: DeviceArray, first: int, rows: DeviceArray) -> float:
    total = ZERO
    for row in range(len(rows)):
        i, j = start + at(patches.rows, row), first + at(rows, row)
        for column in range(patches.row_length):
            total += at(patches.values, i + column) * at(array, j + column)
    return total


@step
def _propose(queue: DeviceArray, count: int, mapping: int) -> int:
    """Queue a mapping unless it has been; return the new count."""
    for i in range(count):
        if at(queue, i) == mapping:
            return count
    queue[count] = mapping
    return count + 1


@step
def _propose_known(
    model: _Model, grid: Triple, earlier: DeviceArray, patch: int, queue: DeviceArray
) -> int:
    """Queue a patch's own mappings, and its neighbours' moved onto it."""
    count, stride = 0, 1
    for rank in range(KEPT):
        count = _propose(queue, count, at(earlier, patch * KEPT + rank))
    for axis in range(2, -1, -1):
        place = patch // stride % grid[axis]
        for back in range(2):
            if place != back * (grid[axis] - 1):
                neighbour = patch + (2 * back - 1) * stride
                for rank in range(_PASSED_ON):
                    theirs = int(at(earlier, neighbour * KEPT + rank))
                    count = _propose(queue, count, at(model.moves, 6 * theirs + 2 * axis + back))
        stride *= grid[axis]
    return count


@step
def _find_leaf(model: _Model, size: int, patches: Patches, start: int, keys: DeviceArray) -> int:
    for key in range(N_KEYS):
        keys[key] = _dot(patches, start, model.basis, key * size, model.basis_rows)
    node = 1
    while node < len(model.key):
        node = 2 * node + int(at(keys, at(model.key, node)) > at(model.threshold, node))
    return node - len(model.key)


@step
def _score(model: _Model, patches: Patches, start: int, mapping: int) -> tuple[float, float]:
    """Return a patch's score under a mapping, and its best offset."""
    first, offset = int(at(model.starts, mapping)), ZERO
    score = _dot(patches, start, model.natural, first, model.rows) + at(model.bias, mapping)
    if patches.n_terms > 1:
        slope = _dot(patches, start + patches.term_size, model.natural, first, model.rows)
        curve = _dot(patches, start + 2 * patches.term_size, model.natural, first, model.rows)
        offset = slope / (_FLATTEST - curve - curve)
        score += offset * slope * _HALF
    return score, offset


@step
def _best_unused(scores: DeviceArray, used: DeviceArray, count: int, mark: int) -> int:
    """Return the place of the best score without a mark, or -1, and give it that mark."""
    best = -1
    for i in range(count):
        if at(used, i) != mark and (best < 0 or at(scores, i) > at(scores, best)):
            best = i
    if best >= 0:
        used[best] = mark
    return best


@kernel
def _search(
    total: int,
    model: _Model,
    sizes: tuple[int, int, int],
    patches: Patches,
    how: tuple[bool, bool, float, int],
    earlier: DeviceArray,
    ranking: Ranking,
) -> None:
    patch = cuda.grid(1)
    if patch >= total:
        return
    queue, used = cuda.local.array(TAGS, np.int32), cuda.local.array(TAGS, np.int8)
    scores, offsets = cuda.local.array(TAGS, np.float32), cuda.local.array(TAGS, np.float32)
    (width, basis_size, leaf_size), (warm, seed, reach, budget) = sizes, how
    per_tile = len(patches.starts)
    start = patch // per_tile * patches.tile_size + at(patches.starts, patch % per_tile)
    count = _propose_known(model, patches.grid, earlier, patch, queue) if warm else 0
    if count == 0 or seed or len(model.key) == 1:
        leaf = _find_leaf(model, basis_size, patches, start, scores)
        for i in range(leaf * leaf_size, (leaf + 1) * leaf_size):
            count = _propose(queue, count, at(model.leaves, i))
    done, peak = 0, _NOTHING
    while True:
        for i in range(done, count):
            scores[i], offsets[i] = _score(model, patches, start, at(queue, i))
            used[i], peak = 0, max(peak, at(scores, i))
        done, source = count, _best_unused(scores, used, count, 1) if count < budget else -1
        if source < 0 or at(scores, source) < peak - reach:
            break
        for i in range(at(queue, source) * width, (at(queue, source) + 1) * width):
            count = _propose(queue, count, at(model.alike, i))
    mass = ZERO
    for i in range(count):
        mass += math.exp((at(scores, i) - peak) * LN2)
    ranking.log_sum[2 * patch], ranking.log_sum[2 * patch + 1] = peak, math.log(max(mass, ONE))
    for slot in range(patch * KEPT, (patch + 1) * KEPT):
        place = _best_unused(scores, used, count, 2)
        ranking.mappings[slot] = at(queue, max(place, 0))
        ranking.scores[slot] = at(scores, place) if place >= 0 else _NOTHING
        if patches.n_terms > 1:
            ranking.offsets[slot] = at(offsets, max(place, 0))
