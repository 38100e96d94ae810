"""Every patch against every position of a torus, by box sums under each shift.

Threads slide down columns with a float64 running sum, and add along rows directly. The torus is
unrolled under the whole block, so a shift is one offset. Buffers hold (shift, z, y, x) values for
as many shifts as fit. A tuple's length is known when compiling, which unrolls the inner loops.
"""

import math
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import Triple
from epitomic.kernels.cuda.runtime import (
    LN2,
    ONE,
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
from epitomic.kernels.simd import NOTHING

_LOWEST, _HIGHEST, _NOTHING = single(-80), single(80), single(NOTHING)

Shifts = tuple[int, int]  # the first in the buffers, and the one after the last


class Problem(NamedTuple):
    features: DeviceArray  # (feature, z, y, x)
    planes: DeviceArray  # (feature and then bias, z, y, x), unrolled
    shifts: DeviceArray  # the offset of each position in a plane
    block: Triple
    patch: Triple
    corners: Triple
    torus: Triple
    plane: Triple
    each_feature: tuple[bool, ...]
    each_column: tuple[bool, ...]  # of a patch


@step
def _size(shape: Triple) -> int:
    return shape[0] * shape[1] * shape[2]


@step
def _ravel(place: Triple, shape: Triple) -> int:
    return (place[0] * shape[1] + place[1]) * shape[2] + place[2]


@step
def _pixel_scores(problem: Problem, pixel: int, landing: int) -> float:
    """Return the score of a pixel and of those behind it in a patch."""
    block, plane, score, behind = problem.block, problem.plane, ZERO, problem.patch[0]
    while behind:
        for feature in range(len(problem.each_feature)):
            value = at(problem.features, pixel + feature * _size(block))
            score += value * at(problem.planes, landing + feature * _size(plane))
        pixel, landing, behind = (
            pixel + block[1] * block[2],
            landing + plane[1] * plane[2],
            behind - 1,
        )
    return score


@kernel
def sum_columns(count: int, problem: Problem, first: int, columns: DeviceArray) -> None:
    thread = cuda.grid(1)
    if thread < count:
        (_, height, width), margin, length = problem.block, problem.patch[1] - 1, problem.plane[2]
        slot, z, x = unravel(thread, (0, problem.corners[0], width))
        pixel, running = _ravel((z, 0, x), problem.block), np.float64(0)
        landing = at(problem.shifts, first + slot) + _ravel((z, 0, x), problem.plane)
        for y in range(-margin, height - margin):
            running += _pixel_scores(
                problem, pixel + (y + margin) * width, landing + (y + margin) * length
            )
            if y >= 0:
                columns[np.uint64(slot * _size(problem.block) + pixel + y * width)] = running
                running -= _pixel_scores(problem, pixel + y * width, landing + y * length)


@step
def _patch_score(problem: Problem, columns: DeviceArray, first: int, landing: int) -> float:
    score: float = at(problem.planes, len(problem.each_feature) * _size(problem.plane) + landing)
    for x in range(len(problem.each_column)):
        score += at(columns, first + x)
    return score


@step
def _exp2(bits: float) -> float:
    return math.exp(min(max(bits, _LOWEST), _HIGHEST) * LN2)


@kernel
def gather_evidence(
    count: int,
    problem: Problem,
    shifts: Shifts,
    columns: DeviceArray,
    bests: DeviceArray,
    peaks: DeviceArray,
    masses: DeviceArray,
) -> None:
    """Keep a running log-sum-exp of each patch's scores (first paper, equation 5).

    Several threads share a patch's shifts. `bests` are offsets in a plane.
    """
    thread = cuda.grid(1)
    if thread < count:
        part, patch = divide(thread, _size(problem.corners))
        corner, best, peak, mass = unravel(patch, problem.corners), 0, _NOTHING, ZERO
        pixel, offset = _ravel(corner, problem.block), _ravel(corner, problem.plane)
        if shifts[0]:
            best, peak, mass = bests[thread], peaks[thread], masses[thread]
        for slot in range(part, shifts[1] - shifts[0], count // _size(problem.corners)):
            landing = at(problem.shifts, shifts[0] + slot) + offset
            score = _patch_score(problem, columns, slot * _size(problem.block) + pixel, landing)
            odds = _exp2(-abs(score - peak))
            if score > peak:
                best, peak, mass = landing, score, mass * odds + ONE
            else:
                mass += odds
        bests[thread], peaks[thread], masses[thread] = best, peak, mass


@kernel
def find_shares(
    count: int,
    problem: Problem,
    shifts: Shifts,
    columns: DeviceArray,
    peaks: DeviceArray,
    scales: DeviceArray,
    shares: DeviceArray,
) -> None:
    thread = cuda.grid(1)
    if thread < count:
        part, patch = divide(thread, len(peaks))
        corner, peak, scale = unravel(patch, problem.corners), peaks[patch], scales[patch]
        pixel, offset = _ravel(corner, problem.block), _ravel(corner, problem.plane)
        for slot in range(part, shifts[1] - shifts[0], count // len(peaks)):
            landing = at(problem.shifts, shifts[0] + slot) + offset
            score = _patch_score(problem, columns, slot * _size(problem.block) + pixel, landing)
            shares[np.uint64(slot * len(peaks) + patch)] = _exp2(score - peak) * scale


@step
def _covering(problem: Problem, shares: DeviceArray, row: int, planes: int, x: int) -> float:
    """Return the shares of the patches that cover column x and start on a row of some planes."""
    (_, height, width), total = problem.corners, ZERO
    while planes:
        for back in range(len(problem.each_column)):
            if np.uint32(x - back) < np.uint32(width):
                total += at(shares, row + x - back)
        row, planes = row + height * width, planes - 1
    return total


@kernel
def spread_shares(count: int, problem: Problem, shares: DeviceArray, weights: DeviceArray) -> None:
    """Give each pixel the shares of all the patches that cover it."""
    thread = cuda.grid(1)
    if thread < count:
        (depth, height, width), corners, margin = (
            problem.block,
            problem.corners,
            problem.patch[1] - 1,
        )
        (slot, z, x), running = unravel(thread, (0, depth, width)), np.float64(0)
        nearest = max(0, z - problem.patch[0] + 1)
        first, planes = (
            _ravel((slot * corners[0] + nearest, 0, 0), corners),
            min(z + 1, corners[0]) - nearest,
        )
        for y in range(height):
            if y < corners[1]:
                running += _covering(problem, shares, first + y * corners[2], planes, x)
            weights[np.uint64(_ravel((slot * depth + z, y, x), problem.block))] = max(running, 0.0)
            if y >= margin:
                running -= _covering(problem, shares, first + (y - margin) * corners[2], planes, x)


@step
def _first_landing(here: int, shift: int, size: int) -> int:
    return here - shift + size * (here < shift)


@kernel
def collect_sums(
    count: int,
    problem: Problem,
    shifts: Shifts,
    weights: DeviceArray,
    shares: DeviceArray,
    sums: DeviceArray,
) -> None:
    """Add up what lands on each pixel of the torus (equations 6 and 7), and then its usage."""
    thread = cuda.grid(1)
    if thread < count:
        torus, n_features = problem.torus, len(problem.each_feature)
        part, feature, position = unravel(thread, (0, n_features + 1, _size(torus)))
        is_usage, here = feature == n_features, unravel(position, torus)
        grid, total = (
            problem.corners if is_usage else problem.block,
            sums[thread] if shifts[0] else 0.0,
        )
        for slot in range(part, shifts[1] - shifts[0], count // ((n_features + 1) * _size(torus))):
            shift, landed = unravel(shifts[0] + slot, torus), ZERO
            z, x = (
                _first_landing(here[0], shift[0], torus[0]),
                _first_landing(here[2], shift[2], torus[2]),
            )
            while z < grid[0]:
                y = _first_landing(here[1], shift[1], torus[1])
                while y < grid[1]:
                    i, stop = _ravel((z, y, x), grid), _ravel((z, y + 1, 0), grid)
                    while i < stop:
                        if is_usage:
                            landed += at(shares, slot * _size(grid) + i)
                        else:
                            value = at(problem.features, feature * _size(grid) + i)
                            landed += at(weights, slot * _size(grid) + i) * value
                        i += torus[2]
                    y += torus[1]
                z += torus[0]
            total += landed
        sums[thread] = total
