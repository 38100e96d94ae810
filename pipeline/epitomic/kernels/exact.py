"""The exact E-step of one block: the sliding kernels, over every sheet and on every core."""

import functools
from dataclasses import dataclass
from math import prod

import numpy as np

from epitomic.kernels.arrays import (
    LANES,
    Array,
    Triple,
    corners,
    flat,
    scratch,
    shaped,
    triple,
    unrolled,
)
from epitomic.kernels.box import new_history, row_pitch
from epitomic.kernels.simd import NOTHING
from epitomic.kernels.sliding import Problem, Rows, Running, gather_evidence, spread_posterior
from epitomic.kernels.table import BITS_PER_NAT, Table
from epitomic.kernels.threads import parallel_map, split

_WIDE_SLACK = 2.0**90
_PAIRS_PER_PART = 2**25
_MOST_PARTS = 16  # fixed, so that results do not depend on the number of cores


@dataclass(frozen=True)
class _Evidence:
    """For each patch: its best mapping, that score in bits, and all scores' mass beside it."""

    best: Array
    peak: Array
    mass: Array

    def __add__(self, other: "_Evidence") -> "_Evidence":
        peak = np.maximum(self.peak, other.peak)
        mass = self.mass * np.exp2(self.peak - peak) + other.mass * np.exp2(other.peak - peak)
        return _Evidence(np.where(other.peak > self.peak, other.best, self.best), peak, mass)


class _Sheet:
    """One transform's sheet as a torus. Where it does not wrap, no window crosses its ends."""

    def __init__(self, table: Table, transform: int, features: Array) -> None:
        atlas, count = table.atlas, prod(table.atlas.shape)
        self.mappings = slice(transform * count, (transform + 1) * count)
        whole = atlas.pixels.reshape(atlas.n_transforms, -1, *atlas.pixels.shape[1:])[transform]
        self.pixels = whole[tuple(map(slice, atlas.sizes[transform]))]
        once = self.pixels[tuple(map(slice, corners(self.pixels.shape, atlas.patch)))]
        if np.array_equal(unrolled(once, atlas.patch), self.pixels):
            self.pixels = once
        firsts = np.unravel_index(atlas.corners[self.mappings] % whole.size, whole.shape)
        self.windows = np.asarray(np.ravel_multi_index(firsts, self.pixels.shape))
        # A coarse sheet has several mappings on one window, which then has the sum of their odds.
        own, bias = table.bias[self.mappings], np.full(self.pixels.size, NOTHING)
        np.logaddexp.at(bias, self.windows, own)
        self.shares = np.exp(own - bias[self.windows])
        self.likeliest = np.zeros(self.pixels.size, np.int32)
        order = self.shares.argsort()
        self.likeliest[self.windows[order]] = order + self.mappings.start
        natural = table.natural.reshape(count, -1)[self.pixels]
        planes = np.concatenate([natural, bias.reshape(*self.pixels.shape, 1)], axis=3)
        self.problem = _problem(features, planes * BITS_PER_NAT, atlas.patch)

    def parts(self) -> list[Array]:
        depth, height, width = self.problem.torus
        shifts = np.mgrid[:depth, :height, :width:LANES].reshape(3, -1).T
        count = min(prod(self.problem.block) * self.pixels.size // _PAIRS_PER_PART, _MOST_PARTS)
        return [shifts[part].copy() for part in split(len(shifts), count)]

    def evidence(self, shifts: Array, slack: float) -> _Evidence:
        count = prod(self.problem.corners)
        best, mass = np.zeros(count, np.int32), np.zeros(count, np.float32)
        peak = np.full(count, NOTHING / 2, np.float32)
        running, scores = Running(peak, best, mass, slack), self._rows()
        gather_evidence(self.problem, shifts, running, scores, scratch(len(scores.row)))
        return _Evidence(self.likeliest[best], peak, mass.astype(float))

    def sums(self, shifts: Array, peak: Array, scale: Array) -> Array:
        """Return (z, y, x, features and then usage) on this sheet."""
        problem, planes = self.problem, scratch(len(self.problem.planes))
        spread_posterior(
            problem, shifts, peak, scale, planes, self._rows(), self._rows(), flat([1])
        )
        depth, height, width = problem.torus
        laps = shaped(
            planes, (depth, height, problem.n_features + 1, problem.length // width, width)
        )
        return np.asarray(laps.sum(3, dtype=np.float64).swapaxes(2, 3))

    def _rows(self) -> Rows:
        (_, height, width), patch = self.problem.block, self.problem.patch
        pitch = row_pitch(width, patch)
        return Rows(scratch(pitch), new_history(height, pitch, patch))


def _problem(features: Array, planes: Array, patch: Triple) -> Problem:
    block, torus = triple(features.shape[:3]), triple(planes.shape[:3])
    laps = 1 + -(-(block[2] + LANES + 4) // torus[2])
    return Problem(
        flat(features, spare=4 * features.shape[3]),
        flat(np.tile(planes.swapaxes(2, 3).astype(np.float32), laps)),
        flat(np.where(np.arange(torus[2] + LANES) < torus[2], 0, NOTHING)),
        block,
        patch,
        corners(block, patch),
        torus,
        features.shape[3],
        laps * torus[2],
    )


class SlidingPass:
    """Scores every patch of a (z, y, x, feature) block under every mapping.

    `best` and `log_sum`, the log of the sum of exp(score), have the shape (1, z, y, x).
    Without `find_best`, which takes longer, `best` is only a good mapping.
    """

    def __init__(self, table: Table, features: Array, *, find_best: bool) -> None:
        self._table, self._features = table, features
        shape = (1, *corners(features.shape[:3], table.atlas.patch))
        evidence = _Evidence(np.zeros(1, np.int32), np.full(1, NOTHING, np.float32), np.zeros(1))
        for transform in range(table.atlas.n_transforms):
            sheet = _Sheet(table, transform, features)
            of_part = functools.partial(sheet.evidence, slack=0.99 if find_best else _WIDE_SLACK)
            evidence = sum(parallel_map(of_part, sheet.parts()), evidence)
        self._evidence, self.best = evidence, evidence.best.reshape(shape)
        log_sum = evidence.peak / np.float64(BITS_PER_NAT) + np.log(evidence.mass)
        self.log_sum: Array = log_sum.reshape(shape)

    def sums(self, weight: Array) -> tuple[Array, Array]:
        """Return the features that land on each pixel of the torus, and each mapping's usage.

        A patch counts `weight` times, shared among mappings by its posterior.
        """
        peak, scale = self._normaliser(weight.ravel())
        table = self._table
        sums, usage = np.zeros(table.natural.shape), np.zeros(table.bias.shape)
        for transform in range(table.atlas.n_transforms):
            sheet = _Sheet(table, transform, self._features)
            part_sums = functools.partial(sheet.sums, peak=peak, scale=scale)
            found = np.asarray(sum(parallel_map(part_sums, sheet.parts())))
            sums += table.atlas.fold(found[..., :-1], sheet.pixels)
            usage[sheet.mappings] = found[..., -1].ravel()[sheet.windows] * sheet.shares
        return sums, usage

    def _normaliser(self, weight: Array) -> tuple[Array, Array]:
        """Return a float32 score near each patch's log-sum, and the factor for the rest."""
        peak, mass = self._evidence.peak.astype(float), self._evidence.mass
        near = (peak + np.log2(mass)).astype(np.float32)
        return flat(near), flat(weight * np.exp2(near - peak) / mass)
