"""The one EM loop. A method supplies each patch's posterior; the rest is shared."""

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.kernels.atlas import Atlas
from epitomic.model.densities import Density
from epitomic.model.scoring import Block, Pass
from epitomic.model.tessellation import weigh
from epitomic.progress import report

_ITERATIONS = {"fast": (14, 32), "exact": (10, 100)}
_SETTLED = 1e-4  # nats gained by an iteration, for each value in a patch
_RECENT = 3  # iterations over which the gain is averaged
_LEAST_COUNT = 1e-12  # keeps a size that nothing uses from dividing by zero


@dataclass(frozen=True)
class Estimate:
    """The epitome so far."""

    moments: Array  # (z, y, x, feature)
    usage: Array  # (size, z, y, x): the share of that size's patches at each position
    tessellation_prior: Array
    history: tuple[float, ...] = ()


@dataclass(frozen=True)
class Statistics:
    """What an E-step leaves for the M-step. Those of separate blocks and sizes add up."""

    sums: Array  # like the moments, with the total weight of each pixel last
    usage: Array
    choices: Array  # like the tessellation prior
    log_likelihood: float = 0.0
    patches: float = 0.0

    @classmethod
    def zero(cls, estimate: Estimate) -> "Statistics":
        *torus, features = estimate.moments.shape
        sums = np.zeros((*torus, features + 1))
        return cls(sums, 0 * estimate.usage, 0 * estimate.tessellation_prior)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*map(operator.add, vars(self).values(), vars(other).values()))


def statistics(
    estimate: Estimate,
    group: slice,
    atlases: Sequence[Atlas],
    passes: Sequence[Pass],
    block: Block,
    weight: Array,
    log_base: float,
    stride: Triple = (1, 1, 1),
    sharpness: float = 1.0,
) -> Statistics:
    """Return the statistics of a group of sizes, whose largest patches count `weight` times.

    A `sharpness` under one softens the choice of tessellation; the log-likelihood is then a bound.
    """
    zero, sizes = Statistics.zero(estimate), [atlas.patch for atlas in atlases]
    prior = estimate.tessellation_prior[group, group]
    whole = [each.log_sum for each in passes]
    weighing = weigh(sizes, stride, prior, [sharpness * each for each in whole], weight)
    sums, usage, choices = zero.sums, zero.usage, zero.choices
    choices[group, group] = weighing.counts
    for at, atlas, each, shares in zip(
        usage[group], atlases, passes, weighing.weights, strict=True
    ):
        landed, used = each.sums(shares)
        sums += block.counted(atlas, landed, used)
        at += used.reshape(-1, *at.shape).sum(0)
    log_likelihood = (weighing.log_evidence * weight).sum() + log_base
    for log_sum, shares in zip(whole, weighing.weights, strict=True):
        log_likelihood += (1 - sharpness) * (log_sum * shares).sum()
    return Statistics(sums, usage, choices, log_likelihood, weight.sum(dtype=float))


@dataclass(frozen=True)
class Stopping:
    """When to stop: between two counts of iterations, once they gain under `gain` nats a patch."""

    least: int
    most: int
    gain: float

    @classmethod
    def of(cls, method: str, n_iter: int | None, patch_values: int) -> "Stopping":
        least, most = _ITERATIONS[method] if n_iter is None else (n_iter, n_iter)
        return cls(least, most, _SETTLED * patch_values)

    def is_due(self, history: tuple[float, ...]) -> bool:
        if len(history) < max(self.least, _RECENT + 1):
            return False
        return abs(history[-1] - history[-1 - _RECENT]) < _RECENT * self.gain


class Method(Protocol):
    def expect(self, estimate: Estimate) -> Statistics:
        """Return the E-step of one group of sizes."""


def iterate(
    methods: Sequence[Method],
    density: Density,
    estimate: Estimate,
    stopping: Stopping,
    *,
    learn_tessellation: bool,
) -> Iterator[Estimate]:
    """Yield the estimate after each iteration."""
    while len(estimate.history) < stopping.most and not stopping.is_due(estimate.history):
        report("Learning", len(estimate.history) / stopping.most)
        found = functools.reduce(operator.add, (method.expect(estimate) for method in methods))
        estimate = _maximise(found, density, estimate, learn_tessellation)
        yield estimate
    report("Learning", 1.0)


def _maximise(found: Statistics, density: Density, last: Estimate, tessellation: bool) -> Estimate:
    """The first paper's equations 6 and 7, and the second paper's prior."""
    sums, weight = found.sums[..., :-1], found.sums[..., -1:]
    moments = np.divide(sums, weight, out=last.moments.copy(), where=weight > 0)
    usage, prior = found.usage + _LEAST_COUNT * last.usage, last.tessellation_prior
    if tessellation:
        prior = found.choices + _LEAST_COUNT * (prior > 0)
    return Estimate(
        density.floored(moments),
        usage / usage.sum((1, 2, 3), keepdims=True),
        prior / prior.sum(1, keepdims=True),
        (*last.history, float(found.log_likelihood / found.patches)),
    )
