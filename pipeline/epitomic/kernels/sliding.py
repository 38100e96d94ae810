"""Every patch against every position of a torus, at a cost that does not depend on the patch size.

Under one shift of the image against the torus, each pixel has one score, and a patch's score is a
box sum of those. The lanes of a vector are neighbouring shifts. One pass over the shifts finds
each patch's evidence; a second spreads its posterior back, so no table of scores is ever held.
"""

from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import LANES, Array, Triple
from epitomic.kernels.box import sum_boxes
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
    total,
)

_HIGHEST_EXPONENT = 120.0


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


class Rows(NamedTuple):
    """The row in hand, and the history of its box sums."""

    row: Array
    history: Array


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
def _score_row(problem: Problem, shift: Triple, z: int, y: int, scores: Rows) -> bool:
    """Score one row of pixels. If patches end on it, leave their scores, less bias, in the row."""
    features, planes, count, row = problem.features, problem.planes, problem.n_features, scores.row
    width, ends = problem.block[2], load(problem.ends, shift[2])
    first, plane = (z * problem.block[1] + y) * width * count, _plane(problem, shift, z, y, 0)
    for x in range(0, width, 4):  # four at a time, to keep the multipliers busy
        a = b = c = d = ends
        for feature in range(count):
            i, j = first + x * count + feature, plane + feature * problem.length + x
            a = fma(splat(at(features, i)), load(planes, j), a)
            b = fma(splat(at(features, i + count)), load(planes, j + 1), b)
            c = fma(splat(at(features, i + 2 * count)), load(planes, j + 2), c)
            d = fma(splat(at(features, i + 3 * count)), load(planes, j + 3), d)
        store(row, x * LANES, a)
        store(row, (x + 1) * LANES, b)
        store(row, (x + 2) * LANES, c)
        store(row, (x + 3) * LANES, d)
    return sum_boxes(row, problem.corners[2], scores.history, z, y, problem.patch)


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


@kernel
def gather_evidence(
    problem: Problem, shifts: Array, running: Running, scores: Rows, odds: Array
) -> None:
    """Sum each patch's scores under some shifts (first paper, equation 5)."""
    (depth, height, _), patch, width = problem.block, problem.patch, problem.torus[2]
    for index in range(len(shifts)):
        shift = (shifts[index, 0], shifts[index, 1], shifts[index, 2])
        for line in range(depth * height):
            if not _score_row(problem, shift, line // height, line % height, scores):
                continue
            z, y = line // height - patch[0] + 1, line % height - patch[1] + 1
            first = (z * problem.corners[1] + y) * problem.corners[2]
            bias = _plane(problem, shift, z, y, problem.n_features)
            for x in range(problem.corners[2]):  # two short loops overlap better than a long one
                score = load(scores.row, x * LANES) + load(problem.planes, bias + x)
                gap = minimum(score - splat(at(running.peak, first + x)), splat(_HIGHEST_EXPONENT))
                store(odds, x * LANES, exp2(gap))
            for x in range(problem.corners[2]):
                mass = total(load(odds, x * LANES))
                if mass < running.slack:
                    put(running.mass, first + x, at(running.mass, first + x) + mass)
                    continue
                score = load(scores.row, x * LANES) + load(problem.planes, bias + x)
                lane = _raise_peak(running, first + x, score, odds)
                if lane >= 0:
                    column = (x + shift[2] + lane) % width
                    put(running.position, first + x, _line(problem, shift, z, y) * width + column)


@step
def _add_row(
    sums: Array, plane: int, row: Array, xs: tuple[int, int], factors: Array, first: int, by: int
) -> None:
    """Add each vector of a row, times its factor, where its pixel lands."""
    for start in range(LANES):  # in this order, no load overlaps a store that is still in flight
        for x in range(xs[0] + start, xs[1], LANES):
            factor = splat(at(factors, first + x * by))
            store(sums, plane + x, fma(load(row, x * LANES), factor, load(sums, plane + x)))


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
            filled, inside = 0, last_z < depth and last_y < height
            if inside and _score_row(problem, shift, last_z, last_y, scores):
                filled, first = across, (z * problem.corners[1] + y) * across
                bias = _plane(problem, shift, z, y, count)
                for x in range(across):
                    score = load(scores.row, x * LANES) + load(problem.planes, bias + x)
                    odds = exp2(score - splat(at(peak, first + x)))
                    store(shares.row, (margin + x) * LANES, odds * splat(at(scale, first + x)))
                _add_row(sums, bias - margin, shares.row, (margin, width), one, 0, 0)
            for x in range(margin):
                store(shares.row, x * LANES, splat(0.0))
            for x in range(margin + filled, width + margin):
                store(shares.row, x * LANES, splat(0.0))
            if sum_boxes(shares.row, width, shares.history, last_z, last_y, patch):
                first = (z * height + y) * width * count
                for feature in range(count):
                    plane, factors = _plane(problem, shift, z, y, feature), problem.features
                    _add_row(sums, plane, shares.row, (0, width), factors, first + feature, count)
