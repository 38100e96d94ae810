"""The GPU's `Slider`."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple, corners, triple, unrolled
from epitomic.kernels.cuda import sliding
from epitomic.kernels.cuda.runtime import DeviceArray, download, empty, turn, upload
from epitomic.kernels.evidence import Evidence

_BUFFER = 2**27  # floats in each of two buffers
_BUSY = 2**18  # threads that keep a large GPU busy


@functools.lru_cache(maxsize=1)
def _buffers(size: int) -> tuple[DeviceArray, DeviceArray]:
    return empty(size), empty(size)


class CudaSlider:
    def __init__(self, features: Array, planes: Array, patch: Triple) -> None:
        block, torus = triple(features.shape[:3]), triple(planes.shape[:3])
        planes = np.moveaxis(planes.astype(np.float32), 3, 0)
        planes = np.stack([unrolled(plane, block) for plane in planes])
        shifts = np.ravel_multi_index(tuple(np.indices(torus)), planes.shape[1:])
        self._problem = sliding.Problem(
            upload(np.moveaxis(features, 3, 0)),
            upload(planes),
            upload(np.asarray(shifts, np.int32)),
            block,
            patch,
            corners(block, patch),
            torus,
            triple(planes.shape[1:]),
            (True,) * features.shape[3],
            (True,) * patch[2],
        )

    def evidence(self, *, find_best: bool) -> Evidence:
        problem, threads = self._problem, self._threads(prod(self._problem.corners))
        running = empty(threads, np.int32), empty(threads), empty(threads)
        with turn:
            for shifts, columns, _ in self._scored_columns():
                sliding.gather_evidence(threads, problem, shifts, columns, *running)
        parts = [download(each).reshape(-1, prod(problem.corners)) for each in running]
        found: Evidence = functools.reduce(operator.add, map(Evidence, *parts))
        positions = np.arange(prod(problem.torus), dtype=np.int32).reshape(problem.torus)
        return replace(found, best=unrolled(positions, problem.block).take(found.best))

    def sums(self, peak: Array, scale: Array) -> Array:
        problem, (depth, _, width) = self._problem, self._problem.block
        shape = (len(problem.each_feature) + 1, *problem.torus)
        sums, normaliser = (
            empty(self._threads(prod(shape)), np.float64),
            (upload(peak), upload(scale)),
        )
        with turn:
            for shifts, columns, shares in self._scored_columns():
                sliding.find_shares(
                    self._threads(len(peak)), problem, shifts, columns, *normaliser, shares
                )
                sliding.spread_shares(
                    (shifts[1] - shifts[0]) * depth * width, problem, shares, columns
                )
                sliding.collect_sums(len(sums), problem, shifts, columns, shares, sums)
        return np.asarray(np.moveaxis(download(sums).reshape(-1, *shape).sum(0), 0, 3))

    def _threads(self, outputs: int) -> int:
        """Return a number of threads that shares each output's shifts among several."""
        return outputs * max(1, min(_BUSY // outputs, prod(self._problem.torus) // 64))

    def _scored_columns(self) -> Iterator[tuple[sliding.Shifts, DeviceArray, DeviceArray]]:
        """Yield runs of shifts, a buffer of their column sums, and a spare buffer."""
        problem, pixels = self._problem, prod(self._problem.block)
        total, size = prod(problem.torus), max(_BUFFER, pixels)
        columns, spare = _buffers(size if pixels * total > size // 64 else pixels * total)
        for first in range(0, total, size // pixels):
            stop = min(first + size // pixels, total)
            threads = (stop - first) * problem.corners[0] * problem.block[2]
            sliding.sum_columns(threads, problem, first, columns)
            yield (first, stop), columns, spare
