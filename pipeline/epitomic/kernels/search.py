"""The few best positions of each patch, from a few dozen evaluations whatever the epitome's size.

A sweep visits the patches in raster order, forwards or backwards. Each tries its own earlier
winners, its visited neighbours' winners moved by a pixel, and seeds from a tree. It then climbs
through the positions that are most like its best ones.
"""

import functools
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import Array, Triple, corners, flat, scratch, shaped, triple
from epitomic.kernels.jit import kernel, step
from epitomic.kernels.seeds import N_KEYS, Seeds, Tree, find_leaf
from epitomic.kernels.simd import (
    LANES,
    NOTHING,
    TAGS,
    at,
    below,
    exp2,
    highest,
    load,
    maximum,
    minimum,
    put,
    splat,
    store,
    tag_of,
    tagged,
    total,
)
from epitomic.kernels.table import BITS_PER_NAT, Table
from epitomic.kernels.windows import Windows, copy_window, dot_windows, torus_windows, windows_of

KEPT = 4  # a learned epitome leaves a patch about this many positions that matter


class Effort(NamedTuple):
    """How hard one sweep looks."""

    backwards: bool
    seed: bool = False  # whether to ask the tree
    reach: float = 0.0  # climb from every position within this many bits of the best
    budget: int = 0  # stop climbing after this many evaluations; at most TAGS less one climb


class Tiles:
    """Blocks of one shape, (tile, z, y, x, feature), each searched on its own."""

    def __init__(self, features: Array, patch: Triple) -> None:
        self.values = flat(features)
        self.windows = windows_of(triple(features.shape[1:4]), features.shape[4], patch)
        self.shape = (len(features), *corners(features.shape[1:4], patch))


@dataclass(frozen=True)
class Matches:
    """The best positions found for each patch of some tiles, best first."""

    positions: Array  # (tile, z, y, x, rank), in raster order of the torus; -1 before any sweep
    scores: Array  # the same, flat, in bits; NOTHING where too few positions were tried
    mass: Array  # (tile, z, y, x): of all the positions tried, relative to the best

    @classmethod
    def none(cls, tiles: Tiles, kept: int = KEPT) -> "Matches":
        positions = np.full((*tiles.shape, kept), -1, np.int32)
        return cls(positions, scratch(positions.size), np.ones(tiles.shape, np.float32))

    def log_sum(self, tiles: int | slice) -> Array:
        """Return the log of the sum of exp(score) over the positions tried, in nats."""
        best = shaped(self.scores, self.positions.shape)[tiles, ..., 0]
        return np.asarray(best / np.float64(BITS_PER_NAT) + np.log(self.mass[tiles]))


class _Torus(NamedTuple):
    natural: Array
    bias: Array
    starts: Array
    offsets: Array
    moves: Array  # (position, axis, forwards and then backwards)
    alike: Array  # (position, other positions)


class _Trial(NamedTuple):
    """The positions tried for the patch in hand."""

    patch: Array
    positions: Array
    scores: Array
    tried_by: Array  # for each position of the torus, the last patch that tried it
    keys: Array


class Searcher:
    """Searches one table. `alike` lists, for each position, the positions to climb to."""

    def __init__(self, table: Table, seeds: Seeds, alike: Array | None = None) -> None:
        windows = torus_windows(table.shape, table.n_features, table.patch)
        alike = np.empty((0, 0), np.int32) if alike is None else alike
        moves = _moves(table.shape)
        self._torus = _Torus(*table.in_bits, windows.starts, windows.offsets, moves, alike)
        self._tree = seeds.tree(table.n_features)

    def sweep(
        self, tiles: Tiles, matches: Matches, effort: Effort, part: slice | None = None
    ) -> None:
        """Improve the matches of all the tiles, or of a part of them."""
        trial = _Trial(
            scratch(len(tiles.windows.inside)),
            np.zeros(TAGS + LANES, np.int32),
            scratch(TAGS + LANES),
            np.full(len(self._torus.starts), -1, np.int32),
            scratch(N_KEYS),
        )
        first, stop, _ = (part or slice(None)).indices(tiles.shape[0])
        found = (matches.positions, matches.scores, matches.mass)
        _sweep(
            self._torus, self._tree, tiles.values, tiles.windows, first, stop, effort, trial, *found
        )


@functools.lru_cache(maxsize=4)
def _moves(shape: Triple) -> Array:
    index = np.arange(prod(shape), dtype=np.int32).reshape(shape)
    return np.stack([np.roll(index, by, axis) for axis in range(3) for by in (-1, 1)], -1).ravel()


@step
def _propose(trial: _Trial, count: int, patch: int, position: int) -> int:
    """Queue a position unless this patch has tried it, without a branch; return the new count."""
    put(trial.positions, count, position)
    is_new = at(trial.tried_by, position) != patch
    put(trial.tried_by, position, patch)
    return count + int(is_new)


@step
def _evaluate(torus: _Torus, trial: _Trial, done: int, count: int) -> None:
    queue, starts, bias = trial.positions, torus.starts, torus.bias
    for i in range(count, count + 3):
        put(queue, i, at(queue, 0))
    for i in range(done, count, 4):
        p, q, r, s = at(queue, i), at(queue, i + 1), at(queue, i + 2), at(queue, i + 3)
        four = (at(starts, p), at(starts, q), at(starts, r), at(starts, s))
        a, b, c, d = dot_windows(trial.patch, torus.natural, torus.offsets, four)
        put(trial.scores, i, a + at(bias, p))
        put(trial.scores, i + 1, b + at(bias, q))
        put(trial.scores, i + 2, c + at(bias, r))
        put(trial.scores, i + 3, d + at(bias, s))
    store(trial.scores, count, splat(NOTHING))


@step
def _best_below(scores: Array, count: int, limit: float) -> float:
    """Return the best score under a limit, tagged with its place in the queue."""
    best = splat(NOTHING)
    for i in range(0, count, LANES):
        best = maximum(best, below(tagged(load(scores, i), i), splat(limit)))
    return float(highest(best))


@step
def _climb(torus: _Torus, trial: _Trial, count: int, patch: int, effort: Effort) -> int:
    """Evaluate the queue, then the positions like its best ones; return the new count."""
    done, best, source, width = 0, NOTHING, NOTHING, torus.alike.shape[1]
    while True:
        _evaluate(torus, trial, done, count)
        if count >= effort.budget:
            return count
        top = _best_below(trial.scores, count, -NOTHING)
        source = top if top > best else _best_below(trial.scores, count, source)
        best, done = top, count
        if source <= NOTHING or source < best - effort.reach:
            return count
        first = at(trial.positions, tag_of(source)) * width
        for i in range(first, first + width):
            count = _propose(trial, count, patch, at(torus.alike, i))


@step
def _keep(trial: _Trial, count: int, positions: Array, scores: Array, patch: int) -> float:
    """Record the best positions, and return the mass of all those tried."""
    kept, limit = positions.shape[4], -NOTHING
    for rank in range(kept):
        limit = _best_below(trial.scores, count, limit)
        place = tag_of(limit) if rank < count else 0
        put(positions, patch * kept + rank, at(trial.positions, place))
        put(scores, patch * kept + rank, at(trial.scores, place) if rank < count else NOTHING)
    best, mass = splat(at(scores, patch * kept)), splat(0.0)
    for i in range(0, count, LANES):  # tags blur the order of huge scores, hence the cap
        mass = mass + exp2(minimum(load(trial.scores, i) - best, splat(1.0)))
    return float(total(mass))


@kernel
def _sweep(
    torus: _Torus,
    tree: Tree,
    values: Array,
    windows: Windows,
    first: int,
    stop: int,
    effort: Effort,
    trial: _Trial,
    positions: Array,
    scores: Array,
    mass: Array,
) -> None:
    _, depth, height, width, kept = positions.shape
    per_tile, back = depth * height * width, int(effort.backwards)
    strides = (height * width, width, 1)
    for line in range(first * depth * height, stop * depth * height):
        tile, z, y = line // (depth * height), line // height % depth, line % height
        for x in range(width):
            visited = (z * height + y) * width + x
            index = per_tile - 1 - visited if back else visited
            patch, count = tile * per_tile + index, 0
            copy_window(
                values, tile * windows.size + at(windows.starts, index), windows, trial.patch
            )
            if at(positions, patch * kept) >= 0:
                for i in range(patch * kept, (patch + 1) * kept):
                    count = _propose(trial, count, patch, at(positions, i))
            for axis in range(3):
                if (z, y, x)[axis] > 0:
                    neighbour = patch + (2 * back - 1) * strides[axis]
                    for i in range(neighbour * kept, (neighbour + 1) * kept):
                        moved = at(torus.moves, 6 * at(positions, i) + 2 * axis + back)
                        count = _propose(trial, count, patch, moved)
            if count == 0 or effort.seed:
                leaf, size = find_leaf(tree, trial.patch, trial.keys), tree.leaves.shape[1]
                for i in range(leaf * size, (leaf + 1) * size):
                    count = _propose(trial, count, patch, at(tree.leaves, i))
            count = _climb(torus, trial, count, patch, effort)
            put(mass, patch, _keep(trial, count, positions, scores, patch))
