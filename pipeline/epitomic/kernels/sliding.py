"""Every patch against every position of a torus, at a cost that does not depend on the patch size.

Under one shift of the image against the torus, each pixel has one score, and a patch's score is a
box sum of those. The lanes of a vector are neighbouring shifts. One pass over the shifts finds
each patch's evidence; a second spreads its posterior back, so no table of scores is ever held.
"""

from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import LANES, Array, Triple
from epitomic.kernels.box import Rows, Slots, end_run, push, slots_of, sum_boxes
from epitomic.kernels.jit import kernel, step
from epitomic.kernels.simd import (
    Vector,
    at,
    exp2,
    fma,
    highest,
    load,
    minimum,
    put,
    splat,
    store,
    straddle,
    total,
    totals,
)

_HIGHEST_EXPONENT = 120.0
_HALF = LANES // 2  # pixels this far apart share half of their lanes' positions on the torus


class Problem(NamedTuple):
    features: Array  # (z, y, x, feature)
    planes: Array  # (z, y, feature and then bias, x repeated up to `length`)
    ends: Array  # NOTHING for each shift along x that passes the end of the torus
    block: Triple
    patch: Triple
    corners: Triple
    torus: Triple
    n_features: int
    length: int


class Running(NamedTuple):
    """Each patch's log-sum-exp so far: a high score, where it was, and all the mass beside it."""

    peak: Array
    position: Array
    mass: Array
    slack: float  # a peak is kept until shifts with this much mass beside it come


@step
def _line(problem: Problem, shift: Triple, z: int, y: int) -> int:
    """Return the row of the torus on which a row of the block lands."""
    depth, height, _ = problem.torus
    return (z + shift[0]) % depth * height + (y + shift[1]) % height


@step
def _plane(problem: Problem, shift: Triple, z: int, y: int, feature: int) -> int:
    line = _line(problem, shift, z, y)
    return (line * (problem.n_features + 1) + feature) * problem.length + shift[2]


@step
def _push_scores(
    problem: Problem, shift: Triple, z: int, y: int, history: Array, slots: Slots, count: int
) -> None:
    """Push the scores of a row of pixels, which have `count` features."""
    features, planes, width = problem.features, problem.planes, problem.block[2]
    first, plane = (z * problem.block[1] + y) * width * count, _plane(problem, shift, z, y, 0)
    apart, by = _HALF * LANES, _HALF * count
    for start in range(0, width, 4 * _HALF):
        for x in range(start, start + _HALF):  # four at a time, which share loads
            a = b = c = d = splat(0.0)
            for feature in range(count):
                i, j = first + x * count + feature, plane + feature * problem.length + x
                a = fma(splat(at(features, i)), load(planes, j), a)
                b = fma(splat(at(features, i + by)), load(planes, j + _HALF), b)
                c = fma(splat(at(features, i + 2 * by)), load(planes, j + 2 * _HALF), c)
                d = fma(splat(at(features, i + 3 * by)), load(planes, j + 3 * _HALF), d)
            push(history, slots, x * LANES, a)
            push(history, slots, x * LANES + apart, b)
            push(history, slots, x * LANES + 2 * apart, c)
            push(history, slots, x * LANES + 3 * apart, d)


@step
def _score_row(problem: Problem, shift: Triple, z: int, y: int, scores: Rows) -> bool:
    """Score one row of pixels. If patches end on it, leave their scores, less bias, as the sums."""
    slots = slots_of(y, problem.patch[1], scores.pitch, scores.pitch)
    if problem.n_features == 2:  # grey and RGB, for which the compiler can then unroll the loop
        _push_scores(problem, shift, z, y, scores.history, slots, 2)
    elif problem.n_features == 6:
        _push_scores(problem, shift, z, y, scores.history, slots, 6)
    else:
        _push_scores(problem, shift, z, y, scores.history, slots, problem.n_features)
    end_run(scores, slots, problem.block[2])
    ends = load(problem.ends, shift[2])
    return sum_boxes(scores, slots, problem.corners[2], z, y, problem.patch, ends)


@step
def _raise_peak(running: Running, patch: int, score: Vector, spare: Array) -> int:
    """Add a vector of scores that may hold a new peak. Return its lane, or -1."""
    before, best = at(running.peak, patch), max(at(running.peak, patch), highest(score))
    mass = at(running.mass, patch) * np.exp2(before - best) + total(exp2(score - splat(best)))
    put(running.peak, patch, best)
    put(running.mass, patch, mass)
    store(spare, 0, score)
    for lane in range(LANES):
        if best > before and at(spare, lane) == best:
            return lane
    return -1


@step
def _gather_row(
    problem: Problem, shift: Triple, z: int, y: int, running: Running, scores: Array, odds: Array
) -> None:
    """Add the scores of the patches that begin on a row to their evidence."""
    across, width = problem.corners[2], problem.torus[2]
    first = (z * problem.corners[1] + y) * across
    bias = _plane(problem, shift, z, y, problem.n_features)
    for x in range(across):
        score = load(scores, x * LANES) + load(problem.planes, bias + x)
        gap = minimum(score - splat(at(running.peak, first + x)), splat(_HIGHEST_EXPONENT))
        store(odds, x * LANES, exp2(gap))
    for start in range(0, across, LANES):
        masses = totals(odds, start * LANES)
        if start + LANES <= across and highest(masses) < running.slack:
            store(running.mass, first + start, load(running.mass, first + start) + masses)
            continue
        for x in range(start, min(start + LANES, across)):
            mass = total(load(odds, x * LANES))
            if mass < running.slack:
                put(running.mass, first + x, at(running.mass, first + x) + mass)
                continue
            score = load(scores, x * LANES) + load(problem.planes, bias + x)
            lane = _raise_peak(running, first + x, score, odds)
            if lane >= 0:
                column = (x + shift[2] + lane) % width
                put(running.position, first + x, _line(problem, shift, z, y) * width + column)


@kernel
def gather_evidence(
    problem: Problem, shifts: Array, running: Running, scores: Rows, odds: Array
) -> None:
    """Sum each patch's scores under some shifts (first paper, equation 5)."""
    (depth, height, _), patch = problem.block, problem.patch
    for index in range(len(shifts)):
        shift = (shifts[index, 0], shifts[index, 1], shifts[index, 2])
        for line in range(depth * height):
            z, y = line // height, line % height
            if _score_row(problem, shift, z, y, scores):
                z, y = z - patch[0] + 1, y - patch[1] + 1
                _gather_row(problem, shift, z, y, running, scores.sums, odds)


@step
def _add_row(
    sums: Array, plane: int, rows: Array, row: int, width: int, factors: Array, first: int, by: int
) -> None:
    """Add each vector of a row, times its factor, where its pixel lands. Zeros follow the row."""
    for start in range(_HALF):  # in this order, no load overlaps a store that is still in flight
        before = earlier = splat(0.0)
        for x in range(start, width + _HALF, LANES):
            i, j = x * LANES, first + x * by
            after, later = load(rows, row + i + _HALF * LANES), splat(at(factors, j + _HALF * by))
            landed = fma(load(rows, row + i), splat(at(factors, j)), load(sums, plane + x))
            store(sums, plane + x, fma(straddle(before, after), straddle(earlier, later), landed))
            before, earlier = after, later


@kernel
def spread_posterior(
    problem: Problem,
    shifts: Array,
    peak: Array,
    scale: Array,
    sums: Array,
    scores: Rows,
    shares: Rows,
    one: Array,
) -> None:
    """Add up the sums of equations 6 and 7: a pixel's weight is a box sum of posteriors."""
    (depth, height, width), patch, count = problem.block, problem.patch, problem.n_features
    across, margin, lines = problem.corners[2], patch[2] - 1, height + patch[1] - 1
    for index in range(len(shifts)):
        shift = (shifts[index, 0], shifts[index, 1], shifts[index, 2])
        for line in range((depth + patch[0] - 1) * lines):
            last_z, last_y = line // lines, line % lines
            z, y = last_z - patch[0] + 1, last_y - patch[1] + 1
            slots = slots_of(last_y, patch[1], shares.pitch, shares.pitch)
            inside = last_z < depth and last_y < height
            if inside and _score_row(problem, shift, last_z, last_y, scores):
                first, bias = (
                    (z * problem.corners[1] + y) * across,
                    _plane(problem, shift, z, y, count),
                )
                for x in range(across):
                    score = load(scores.sums, x * LANES) + load(problem.planes, bias + x)
                    share = exp2(score - splat(at(peak, first + x))) * splat(at(scale, first + x))
                    push(shares.history, slots, (margin + x) * LANES, share)
                _add_row(sums, bias, shares.history, slots.own + margin * LANES, across, one, 0, 0)
            else:
                for x in range(across):
                    push(shares.history, slots, (margin + x) * LANES, splat(0.0))
            end_run(shares, slots, width)
            if sum_boxes(shares, slots, width, last_z, last_y, patch, splat(0.0)):
                first = (z * height + y) * width * count
                for feature in range(count):
                    plane, factors = _plane(problem, shift, z, y, feature), problem.features
                    _add_row(sums, plane, shares.sums, 0, width, factors, first + feature, count)
