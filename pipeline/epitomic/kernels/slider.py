"""The sliding kernels on every core."""

import functools
import operator
from math import prod

import numpy as np

from epitomic.kernels.arrays import LANES, Array, Triple, corners, flat, scratch, shaped, triple
from epitomic.kernels.box import OVERRUN, Rows, new_rows
from epitomic.kernels.evidence import Evidence
from epitomic.kernels.simd import NOTHING
from epitomic.kernels.sliding import Problem, Running, gather_evidence, spread_posterior
from epitomic.kernels.threads import parallel_map, split

_WIDE_SLACK = 2.0**90
_PAIRS_PER_PART = 2**24
_MOST_PARTS = 16  # fixed, so that results do not depend on the number of cores


class Slider:
    """Slides a (z, y, x, feature) block over a torus of natural parameters and bias, in bits."""

    def __init__(self, features: Array, planes: Array, patch: Triple) -> None:
        block, torus = triple(features.shape[:3]), triple(planes.shape[:3])
        laps = 1 + -(-(block[2] + LANES + OVERRUN) // torus[2])
        self._problem = Problem(
            flat(features, spare=OVERRUN * features.shape[3]),
            flat(np.tile(planes.swapaxes(2, 3).astype(np.float32), laps)),
            flat(np.where(np.arange(torus[2] + LANES) < torus[2], 0, NOTHING)),
            block,
            patch,
            corners(block, patch),
            torus,
            features.shape[3],
            laps * torus[2],
        )
        shifts = np.mgrid[: torus[0], : torus[1], : torus[2] : LANES].reshape(3, -1).T
        count = min(prod(block) * prod(torus) // _PAIRS_PER_PART, _MOST_PARTS)
        self._parts = [shifts[part].copy() for part in split(len(shifts), count)]

    def evidence(self, *, find_best: bool) -> Evidence:
        """Sum over all windows. Without `find_best`, which takes longer, `best` is only good."""
        count, slack = prod(self._problem.corners), 0.99 if find_best else _WIDE_SLACK

        def of_part(start: Evidence, shifts: Array) -> Evidence:
            found = Evidence(start.best.copy(), start.peak.copy(), np.zeros(count, np.float32))
            running, scores = Running(found.peak, found.best, found.mass, slack), self._rows()
            gather_evidence(self._problem, shifts, running, scores, scratch(scores.pitch))
            return found

        # Setting a peak is slow, so all parts start from those of the first shifts.
        nothing = Evidence(
            np.zeros(count, np.int32), np.full(count, NOTHING / 2, "f4"), np.zeros(0)
        )
        start = nothing if len(self._parts) == 1 else of_part(nothing, self._parts[0][:1])
        return functools.reduce(
            operator.add, parallel_map(functools.partial(of_part, start), self._parts)
        )

    def sums(self, peak: Array, scale: Array) -> Array:
        """Return (z, y, x, features and then usage), for shares of 2 ** (score - peak) × scale."""
        problem, (depth, height, width) = self._problem, self._problem.torus
        normaliser = flat(peak), flat(scale)

        def of_part(shifts: Array) -> Array:
            planes, rows = scratch(len(problem.planes)), (self._rows(), self._rows())
            spread_posterior(problem, shifts, *normaliser, planes, *rows, flat([1]))
            shape = (depth, height, problem.n_features + 1, problem.length // width, width)
            return np.asarray(shaped(planes, shape).sum(3, dtype=np.float64).swapaxes(2, 3))

        return np.asarray(sum(parallel_map(of_part, self._parts)))

    def _rows(self) -> Rows:
        return new_rows(self._problem.block, self._problem.patch)
