"""One sweep of the search on the GPU.

A warp sweeps one cell of patches as the CPU sweeps a tile. Across the cell's border it sees what
the sweep before left, so results do not depend on the order in which warps run.
"""

import math
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import Triple
from epitomic.kernels.cuda import warp
from epitomic.kernels.cuda.runtime import (
    LN2,
    ONE,
    THREADS_PER_BLOCK,
    ZERO,
    DeviceArray,
    at,
    cuda,
    divide,
    kernel,
    single,
    step,
    unravel,
)
from epitomic.kernels.cuda.warp import TEAM, WARP
from epitomic.kernels.search import KEPT
from epitomic.kernels.seeds import N_KEYS
from epitomic.kernels.simd import NOTHING, TAGS
from epitomic.kernels.sweep import FLATTEST, Effort

_NOTHING, _FLATTEST, _HALF = single(NOTHING), single(FLATTEST), single(0.5)
_SHARED = (THREADS_PER_BLOCK // WARP, TAGS)


class Patches(NamedTuple):
    """Where the patches of `Tiles` lie."""

    values: DeviceArray
    elements: DeviceArray  # the offset of each value within a patch
    grid: Triple  # of patches in a tile
    steps: Triple  # between their starts
    tile_size: int
    term_size: int
    n_terms: int


class Ranking(NamedTuple):
    """As on the CPU, all flat."""

    mappings: DeviceArray
    scores: DeviceArray
    offsets: DeviceArray
    log_sum: DeviceArray  # in nats


class Model(NamedTuple):
    natural: DeviceArray
    bias: DeviceArray
    starts: DeviceArray
    elements: DeviceArray  # the offset of each value within a window
    alike: DeviceArray
    basis: DeviceArray
    basis_elements: DeviceArray
    key: DeviceArray
    threshold: DeviceArray
    leaves: DeviceArray
    moves: DeviceArray


class Cells(NamedTuple):
    size: Triple
    grid: Triple  # of cells in a tile
    warm: bool  # whether there was a sweep before


@step
def start_of(patches: Patches, tile: int, place: Triple) -> int:
    steps = patches.steps
    return (
        tile * patches.tile_size + place[0] * steps[0] + place[1] * steps[1] + place[2] * steps[2]
    )


@step
def _dot(
    patches: Patches, start: int, array: DeviceArray, first: int, elements: DeviceArray, lane: int
) -> float:
    total = ZERO
    for i in range(lane % TEAM, len(elements), TEAM):
        total += at(patches.values, start + at(patches.elements, i)) * at(
            array, first + at(elements, i)
        )
    return warp.total(total, TEAM)


@step
def _admit(queue: DeviceArray, count: int, proposed: int, lane: int) -> int:
    """Keep the new mappings among those put after the queue's end; return the new count."""
    warp.wait()
    for i in range(count, count + proposed):
        mapping, seen = at(queue, i), False
        for j in range(lane, count, WARP):
            seen |= at(queue, j) == mapping
        if not warp.anyone(seen or mapping < 0):
            queue[count] = mapping
            count += 1
    return count


@step
def _propose_run(
    queue: DeviceArray, count: int, mappings: DeviceArray, row: int, size: int, lane: int
) -> int:
    for i in range(lane, size, WARP):
        queue[count + i] = at(mappings, row * size + i)
    return _admit(queue, count, size, lane)


@step
def _propose_known(
    model: Model,
    grid: Triple,
    cells: Cells,
    mappings: tuple[DeviceArray, DeviceArray],
    patch: int,
    visited: Triple,
    back: int,
    queue: DeviceArray,
    lane: int,
) -> int:
    """Queue a patch's own mappings, and those of its neighbours behind, moved onto it."""
    earlier, current = mappings
    for i in range(lane, 4 * KEPT, WARP):
        axis, rank, mapping = i // KEPT - 1, i % KEPT, -1
        if axis < 0 and cells.warm:
            mapping = at(earlier, patch * KEPT + rank)
        elif axis >= 0 and visited[axis] > 0:
            slot = (patch + (2 * back - 1) * (grid[1] * grid[2], grid[2], 1)[axis]) * KEPT + rank
            in_cell = divide(visited[axis], cells.size[axis])[1] > 0
            if in_cell or cells.warm:
                theirs = at(current, slot) if in_cell else at(earlier, slot)
                mapping = at(model.moves, 6 * theirs + 2 * axis + back)
        queue[i] = mapping
    return _admit(queue, 0, 4 * KEPT, lane)


@step
def _find_leaf(model: Model, patches: Patches, start: int, keys: DeviceArray, lane: int) -> int:
    for key in range(lane // TEAM, N_KEYS, WARP // TEAM):
        first = key * (len(model.basis) // N_KEYS)
        keys[key] = _dot(patches, start, model.basis, first, model.basis_elements, lane)
    warp.wait()
    node = 1
    while node < len(model.key):
        node = 2 * node + int(at(keys, at(model.key, node)) > at(model.threshold, node))
    return node - len(model.key)


@step
def _score(
    model: Model, patches: Patches, start: int, mapping: int, lane: int
) -> tuple[float, float]:
    """Return a patch's score under a mapping, and its best offset."""
    first, natural, elements, offset = (
        at(model.starts, mapping),
        model.natural,
        model.elements,
        ZERO,
    )
    score = _dot(patches, start, natural, first, elements, lane) + at(model.bias, mapping)
    if patches.n_terms > 1:
        slope = _dot(patches, start + patches.term_size, natural, first, elements, lane)
        curve = _dot(patches, start + 2 * patches.term_size, natural, first, elements, lane)
        offset = slope / (_FLATTEST - curve - curve)
        score += offset * slope * _HALF
    return score, offset


@step
def _best_after(
    scores: DeviceArray, count: int, last: tuple[float, int], lane: int
) -> tuple[float, int]:
    """Return the score and place that rank next after `last`, or NOTHING."""
    best, place = _NOTHING, 0
    for i in range(lane, count, WARP):
        score = at(scores, i)
        if score > best and (score < last[0] or (score == last[0] and i > last[1])):
            best, place = score, i
    return warp.best(best, place)


_Trial = tuple[DeviceArray, DeviceArray, DeviceArray]  # mappings, their scores and their offsets


@step
def _climb(
    model: Model, patches: Patches, start: int, trial: _Trial, count: int, effort: Effort, lane: int
) -> int:
    """Evaluate the queue, then the mappings like its best ones; return the new count."""
    (queue, scores, offsets), width = trial, len(model.alike) // len(model.starts)
    done, peak, source = 0, _NOTHING, (_NOTHING, 0)
    while True:
        for first in range(done, count, WARP // TEAM):
            i = min(first + lane // TEAM, count - 1)
            scores[i], offsets[i] = _score(model, patches, start, at(queue, i), lane)
        warp.wait()
        if count >= effort.budget or width == 0:
            return count
        top = _best_after(scores, count, (-_NOTHING, 0), lane)
        source = top if top[0] > peak else _best_after(scores, count, source, lane)
        peak, done = top[0], count
        if source[0] <= _NOTHING or source[0] < peak - effort.reach:
            return count
        count = _propose_run(queue, count, model.alike, at(queue, source[1]), width, lane)


@step
def _keep(trial: _Trial, count: int, ranking: Ranking, patch: int, lane: int) -> None:
    """Record the best mappings, and the log-sum of all those tried."""
    (queue, scores, offsets), found, peak, mass = trial, (-_NOTHING, 0), _NOTHING, ZERO
    for slot in range(patch * KEPT, (patch + 1) * KEPT):
        found = _best_after(scores, count, found, lane)
        peak = max(peak, found[0])
        ranking.mappings[slot], ranking.scores[slot] = at(queue, found[1]), found[0]
        if len(ranking.offsets) > 1:
            ranking.offsets[slot] = at(offsets, found[1])
    for i in range(lane, count, WARP):
        mass += math.exp((at(scores, i) - peak) * LN2)
    ranking.log_sum[patch] = peak * LN2 + math.log(max(warp.total(mass, WARP), ONE))


@kernel
def sweep_cells(
    threads: int,
    model: Model,
    patches: Patches,
    cells: Cells,
    effort: Effort,
    earlier: DeviceArray,
    ranking: Ranking,
) -> None:
    """Rank every patch's mappings anew, given the `earlier` ones. It takes a warp for each cell."""
    queues = cuda.shared.array(_SHARED, np.int32)
    scores = cuda.shared.array(_SHARED, np.float32)
    offsets = cuda.shared.array(_SHARED, np.float32)
    if cuda.grid(1) >= threads:
        return
    (own, lane), grid, size, back = (
        divide(cuda.threadIdx.x, WARP),
        patches.grid,
        cells.size,
        int(effort.backwards),
    )
    tile, number = divide(cuda.grid(1) // WARP, cells.grid[0] * cells.grid[1] * cells.grid[2])
    cell, queue, trial = (
        unravel(number, cells.grid),
        queues[own],
        (queues[own], scores[own], offsets[own]),
    )
    for within in range(size[0] * size[1] * size[2]):
        z, y, x = unravel(within, size)
        visited = (cell[0] * size[0] + z, cell[1] * size[1] + y, cell[2] * size[2] + x)
        z, y, x = visited
        if z >= grid[0] or y >= grid[1] or x >= grid[2]:
            continue
        if back:
            z, y, x = grid[0] - 1 - z, grid[1] - 1 - y, grid[2] - 1 - x
        patch, start = (
            ((tile * grid[0] + z) * grid[1] + y) * grid[2] + x,
            start_of(patches, tile, (z, y, x)),
        )
        both = (earlier, ranking.mappings)
        count = _propose_known(model, grid, cells, both, patch, visited, back, queue, lane)
        if count == 0 or effort.seed or len(model.key) == 1:
            leaf, leaf_size = (
                _find_leaf(model, patches, start, trial[1], lane),
                len(model.leaves) // len(model.key),
            )
            count = _propose_run(queue, count, model.leaves, leaf, leaf_size, lane)
        _keep(
            trial, _climb(model, patches, start, trial, count, effort, lane), ranking, patch, lane
        )
        warp.wait()
