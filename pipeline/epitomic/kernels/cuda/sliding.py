"""Every patch against every position of a torus, by box sums under each shift.

Threads slide down columns with a float64 running sum, and add along rows directly. Buffers hold
(shift, z, y, x) values for as many shifts as fit, so memory does not grow with the torus.
"""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from epitomic.kernels.arrays import Array, Triple, corners, triple
from epitomic.kernels.cuda.runtime import (
    LN2,
    ONE,
    ZERO,
    DeviceArray,
    at,
    cuda,
    download,
    empty,
    kernel,
    single,
    step,
    turn,
    upload,
)
from epitomic.kernels.evidence import Evidence
from epitomic.kernels.simd import NOTHING

_BUFFER = 2**27  # floats
_BUSY = 2**18  # threads that keep a large GPU busy
_LOWEST, _HIGHEST = single(-80), single(80)


class _Problem(NamedTuple):
    features: DeviceArray  # (feature, z, y, x)
    planes: DeviceArray  # (feature and then bias, z, y, x repeated up to `length`)
    block: Triple
    patch: Triple
    corners: Triple
    torus: Triple
    n_features: int
    length: int


@functools.lru_cache(maxsize=1)
def _buffers(size: int) -> tuple[DeviceArray, DeviceArray]:
    return empty(size), empty(size)


class CudaSlider:
    """The GPU's `Slider`."""

    def __init__(self, features: Array, planes: Array, patch: Triple) -> None:
        block, torus = triple(features.shape[:3]), triple(planes.shape[:3])
        length = torus[2] + block[2]
        repeated = np.moveaxis(planes.astype(np.float32), 3, 0).take(range(length), 3, mode="wrap")
        arrays = upload(np.moveaxis(features, 3, 0)), upload(repeated)
        grid = corners(block, patch)
        self._problem = _Problem(*arrays, block, patch, grid, torus, features.shape[3], length)

    def evidence(self, *, find_best: bool) -> Evidence:
        problem, patches = self._problem, math.prod(self._problem.corners)
        parts = self._parts(patches)
        best, peak, mass = (
            empty(parts * patches, np.int32),
            empty(parts * patches),
            empty(parts * patches),
        )
        with turn:
            for shifts, columns, _ in self._scored_columns():
                _gather(parts * patches, problem, shifts, columns, best, peak, mass)
        found = [download(each).reshape(parts, -1) for each in (best, peak, mass)]
        return functools.reduce(operator.add, map(Evidence, *found))

    def sums(self, peak: Array, scale: Array) -> Array:
        problem, (depth, _, width) = self._problem, self._problem.block
        size = math.prod(problem.torus) * (problem.n_features + 1)
        sums, normaliser = (
            empty(self._parts(size) * size, np.float64),
            (upload(peak), upload(scale)),
        )
        with turn:
            for shifts, columns, shares in self._scored_columns():
                count = shifts[1] - shifts[0]
                _share(
                    count * math.prod(problem.corners),
                    problem,
                    shifts,
                    columns,
                    *normaliser,
                    shares,
                )
                _spread(count * depth * width, problem, shares, columns)
                _collect(len(sums), problem, shifts, columns, shares, sums)
        planes = download(sums).reshape(-1, problem.n_features + 1, *problem.torus).sum(0)
        return np.asarray(np.moveaxis(planes, 0, 3))

    def _parts(self, threads: int) -> int:
        """Return among how many threads each output's shifts are shared."""
        return max(1, min(_BUSY // threads, math.prod(self._problem.torus) // 64))

    def _scored_columns(self) -> Iterator[tuple[tuple[int, int], DeviceArray, DeviceArray]]:
        """Yield runs of shifts, a buffer of their column sums, and a spare buffer."""
        problem, pixels = self._problem, math.prod(self._problem.block)
        total, size = math.prod(problem.torus), max(_BUFFER, pixels)
        columns, spare = _buffers(size if pixels * total > size // 64 else pixels * total)
        for first in range(0, total, size // pixels):
            stop = min(first + size // pixels, total)
            threads = (stop - first) * problem.corners[0] * problem.block[2]
            _sum_columns(threads, problem, first, columns)
            yield (first, stop), columns, spare


@step
def _divide(value: int, size: int) -> tuple[int, int]:
    whole: Any = np.int64(np.uint32(value) // np.uint32(size))  # 64-bit division is slow on a GPU
    return whole, value - whole * size


@step
def _unravel(index: int, shape: Triple) -> Triple:
    line, x = _divide(index, shape[2])
    z, y = _divide(line, shape[1])
    return z, y, x


@step
def _wrap(value: int, size: int) -> int:
    return _divide(value, size)[1]


@step
def _pixel_scores(problem: _Problem, shift: Triple, z: int, y: int, x: int) -> float:
    """Return the score of the pixels at (y, x) of a patch whose first plane is z."""
    (depth, height, width), torus = problem.block, problem.torus
    score, row = ZERO, _wrap(y + shift[1], torus[1])
    for plane in range(z, z + problem.patch[0]):
        i = (plane * height + y) * width + x
        j = (_wrap(plane + shift[0], torus[0]) * torus[1] + row) * problem.length + x + shift[2]
        for _ in range(problem.n_features):
            score += at(problem.features, i) * at(problem.planes, j)
            i, j = i + depth * height * width, j + torus[0] * torus[1] * problem.length
    return score


@kernel
def _sum_columns(count: int, problem: _Problem, first: int, columns: DeviceArray) -> None:
    thread = cuda.grid(1)
    if thread < count:
        (depth, height, width), side = problem.block, problem.patch[1]
        slot, z, x = _unravel(thread, (0, problem.corners[0], width))
        shift, running = _unravel(first + slot, problem.torus), np.float64(0)
        for y in range(height):
            running += _pixel_scores(problem, shift, z, y, x)
            if y >= side - 1:
                columns[((slot * depth + z) * height + y - side + 1) * width + x] = running
                running -= _pixel_scores(problem, shift, z, y - side + 1, x)


@step
def _patch_score(
    problem: _Problem, columns: DeviceArray, slot: int, shift: Triple, corner: Triple
) -> tuple[float, int]:
    """Return a patch's score under a shift, and the row of the torus that it starts on."""
    (depth, height, width), torus, (z, y, x) = problem.block, problem.torus, corner
    line = _wrap(z + shift[0], torus[0]) * torus[1] + _wrap(y + shift[1], torus[1])
    bias = (problem.n_features * torus[0] * torus[1] + line) * problem.length
    score, first = (
        at(problem.planes, bias + x + shift[2]),
        ((slot * depth + z) * height + y) * width + x,
    )
    for i in range(first, first + problem.patch[2]):
        score += at(columns, i)
    return score, line


@step
def _exp2(bits: float) -> float:
    return math.exp(min(max(bits, _LOWEST), _HIGHEST) * LN2)


@kernel
def _gather(
    count: int,
    problem: _Problem,
    shifts: tuple[int, int],
    columns: DeviceArray,
    bests: DeviceArray,
    peaks: DeviceArray,
    masses: DeviceArray,
) -> None:
    """Keep a running log-sum-exp of each patch's scores (first paper, equation 5)."""
    thread = cuda.grid(1)
    if thread < count:
        patches, width = (
            problem.corners[0] * problem.corners[1] * problem.corners[2],
            problem.torus[2],
        )
        corner, best, peak, mass = (
            _unravel(thread % patches, problem.corners),
            0,
            single(NOTHING),
            ZERO,
        )
        if shifts[0]:
            best, peak, mass = int(bests[thread]), peaks[thread], masses[thread]
        for slot in range(thread // patches, shifts[1] - shifts[0], count // patches):
            shift = _unravel(shifts[0] + slot, problem.torus)
            score, line = _patch_score(problem, columns, slot, shift, corner)
            if score > peak:
                best = line * width + _wrap(corner[2] + shift[2], width)
                peak, mass = score, mass * _exp2(peak - score) + ONE
            else:
                mass += _exp2(score - peak)
        bests[thread], peaks[thread], masses[thread] = best, peak, mass


@kernel
def _share(
    count: int,
    problem: _Problem,
    shifts: tuple[int, int],
    columns: DeviceArray,
    peak: DeviceArray,
    scale: DeviceArray,
    shares: DeviceArray,
) -> None:
    thread = cuda.grid(1)
    if thread < count:
        slot, patch = _divide(thread, len(peak))
        shift, corner = _unravel(shifts[0] + slot, problem.torus), _unravel(patch, problem.corners)
        score, _ = _patch_score(problem, columns, slot, shift, corner)
        shares[thread] = _exp2(score - at(peak, patch)) * at(scale, patch)


@step
def _covering(problem: _Problem, shares: DeviceArray, slot: int, z: int, y: int, x: int) -> float:
    """Return the shares of the patches that start on row y and cover plane z and column x."""
    (depth, height, width), patch, total = problem.corners, problem.patch, ZERO
    if 0 <= y < height:
        for plane in range(max(0, z - patch[0] + 1), min(z + 1, depth)):
            row = ((slot * depth + plane) * height + y) * width
            for i in range(row + max(0, x - patch[2] + 1), row + min(x + 1, width)):
                total += at(shares, i)
    return total


@kernel
def _spread(count: int, problem: _Problem, shares: DeviceArray, weights: DeviceArray) -> None:
    """Give each pixel the shares of all the patches that cover it."""
    thread = cuda.grid(1)
    if thread < count:
        depth, height, width = problem.block
        (slot, z, x), running = _unravel(thread, (0, depth, width)), np.float64(0)
        for y in range(height):
            running += _covering(problem, shares, slot, z, y, x)
            weights[((slot * depth + z) * height + y) * width + x] = max(running, 0.0)
            running -= _covering(problem, shares, slot, z, y - problem.patch[1] + 1, x)


@kernel
def _collect(
    count: int,
    problem: _Problem,
    shifts: tuple[int, int],
    weights: DeviceArray,
    shares: DeviceArray,
    sums: DeviceArray,
) -> None:
    """Add up what lands on each pixel of the torus (equations 6 and 7), and then its usage."""
    thread = cuda.grid(1)
    if thread < count:
        torus, planes = problem.torus, problem.n_features + 1
        positions = torus[0] * torus[1] * torus[2]
        part, feature, position = _unravel(thread, (0, planes, positions))
        is_usage, here = feature == problem.n_features, _unravel(position, torus)
        depth, height, width = problem.corners if is_usage else problem.block
        pixels, total = depth * height * width, sums[thread] if shifts[0] else 0.0
        for slot in range(part, shifts[1] - shifts[0], count // (planes * positions)):
            shift, landed = _unravel(shifts[0] + slot, torus), ZERO
            z = _wrap(here[0] - shift[0] + torus[0], torus[0])
            while z < depth:
                y = _wrap(here[1] - shift[1] + torus[1], torus[1])
                while y < height:
                    row = (z * height + y) * width
                    i = row + _wrap(here[2] - shift[2] + torus[2], torus[2])
                    while i < row + width:
                        if is_usage:
                            landed += at(shares, slot * pixels + i)
                        else:
                            landed += at(weights, slot * pixels + i) * at(
                                problem.features, feature * pixels + i
                            )
                        i += torus[2]
                    y += torus[1]
                z += torus[0]
            total += landed
        sums[thread] = total
