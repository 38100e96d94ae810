"""Every patch against every position of a torus, at a cost that does not depend on the patch size.

Under one shift of the image against the torus, each pixel has one score, and a patch's score is a
box sum of those. The lanes of a vector are neighbouring shifts. One pass over the shifts finds
each patch's evidence; a second spreads its posterior back, so no table of scores is ever held.
"""

from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.kernels.box import sum_boxes
from epitomic.kernels.jit import kernel, step
from epitomic.kernels.simd import (
    LANES,
    Vector,
    any_above,
    at,
    exp2,
    fma,
    highest,
    load,
    put,
    splat,
    store,
    total,
)

_NEGLIGIBLE = 32.0  # bits under the best score at which float32 no longer notices a term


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
def _score_row(problem: Problem, shift: Triple, z: int, y: int, row: Array, history: Array) -> bool:
    """Score one row of pixels. If patches end on it, leave their scores in `row`."""
    features, planes, count = problem.features, problem.planes, problem.n_features
    width = problem.block[2]
    first, plane = (z * problem.block[1] + y) * width * count, _plane(problem, shift, z, y, 0)
    for x in range(0, width, 4):  # four at a time, to keep the multipliers busy
        a = b = c = d = splat(0.0)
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
    return sum_boxes(row, problem.corners[2], history, z, y, problem.patch)


@step
def _best_lane(score: Vector, row: Array) -> int:
    store(row, len(row) - LANES, score)
    best, lane = highest(score), 0
    while lane < LANES - 1 and at(row, len(row) - LANES + lane) < best:
        lane += 1
    return lane


@kernel
def gather_evidence(
    problem: Problem,
    shifts: Array,
    position: Array,
    peak: Array,
    mass: Array,
    row: Array,
    history: Array,
) -> None:
    """Keep a running log-sum-exp of each patch's scores (first paper, equation 5)."""
    (depth, height, _), patch, torus_width = problem.block, problem.patch, problem.torus[2]
    for index in range(len(shifts)):
        shift = (shifts[index, 0], shifts[index, 1], shifts[index, 2])
        ends = load(problem.ends, shift[2])
        for line in range(depth * height):
            if not _score_row(problem, shift, line // height, line % height, row, history):
                continue
            z, y = line // height - patch[0] + 1, line % height - patch[1] + 1
            first = (z * problem.corners[1] + y) * problem.corners[2]
            bias = _plane(problem, shift, z, y, problem.n_features)
            for x in range(problem.corners[2]):
                score = load(row, x * LANES) + load(problem.planes, bias + x) + ends
                best = at(peak, first + x)
                if not any_above(score - splat(best), splat(-_NEGLIGIBLE)):
                    continue
                so_far = at(mass, first + x)
                if any_above(score, splat(best)):
                    so_far *= np.exp2(best - highest(score))
                    best = highest(score)
                    column = (x + shift[2] + _best_lane(score, row)) % torus_width
                    put(position, first + x, _line(problem, shift, z, y) * torus_width + column)
                    put(peak, first + x, best)
                put(mass, first + x, so_far + total(exp2(score - splat(best))))


@step
def _add_row(
    planes: Array, plane: int, row: Array, width: int, factors: Array, first: int, stride: int
) -> None:
    """Add each vector of a row, times its factor, where its pixel lands."""
    for start in range(LANES):  # in this order, no load overlaps a store that is still in flight
        for x in range(start, width, LANES):
            factor = splat(at(factors, first + x * stride))
            store(planes, plane + x, fma(load(row, x * LANES), factor, load(planes, plane + x)))


@kernel
def spread_posterior(
    problem: Problem,
    shifts: Array,
    peak: Array,
    scale: Array,
    sums: Array,
    row: Array,
    history: Array,
    shares: Array,
    share_history: Array,
) -> None:
    """Add up the sums of equations 6 and 7: a pixel's weight is a box sum of posteriors."""
    (depth, height, width), patch, count = problem.block, problem.patch, problem.n_features
    across, margin, lines = problem.corners[2], patch[2] - 1, height + patch[1] - 1
    for index in range(len(shifts)):
        shift = (shifts[index, 0], shifts[index, 1], shifts[index, 2])
        ends = load(problem.ends, shift[2])
        for line in range((depth + patch[0] - 1) * lines):
            last_z, last_y = line // lines, line % lines
            z, y = last_z - patch[0] + 1, last_y - patch[1] + 1
            filled, inside = 0, last_z < depth and last_y < height
            if inside and _score_row(problem, shift, last_z, last_y, row, history):
                filled, first = across, (z * problem.corners[1] + y) * across
                bias = _plane(problem, shift, z, y, count)
                for x in range(across):
                    score = load(row, x * LANES) + load(problem.planes, bias + x) + ends
                    share = exp2(score - splat(at(peak, first + x)))
                    store(row, x * LANES, share)
                    store(shares, (margin + x) * LANES, share * splat(at(scale, first + x)))
                _add_row(sums, bias, row, across, scale, first, 1)
            for x in range(margin):
                store(shares, x * LANES, splat(0.0))
            for x in range(margin + filled, width + margin):
                store(shares, x * LANES, splat(0.0))
            if sum_boxes(shares, width, share_history, last_z, last_y, patch):
                first = (z * height + y) * width * count
                for feature in range(count):
                    plane = _plane(problem, shift, z, y, feature)
                    _add_row(sums, plane, shares, width, problem.features, first + feature, count)
