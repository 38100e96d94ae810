"""The papers' EM: every patch against every position."""

import functools
from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.exact import ExactPass
from epitomic.model.axes import Shape
from epitomic.model.em import Estimate
from epitomic.model.gaussian import Gaussian
from epitomic.model.pages import Pages
from epitomic.model.scoring import Block, Statistics, make_table


@dataclass(frozen=True)
class ExactEM:
    pages: Pages
    density: Gaussian
    learn_prior: bool

    def expect(self, estimate: Estimate) -> Statistics:
        return self.pages.total(
            functools.partial(_expect, self.density, self.pages.patch, self.learn_prior, estimate)
        )


def _expect(
    density: Gaussian, patch_size: Shape, learn_prior: bool, estimate: Estimate, page: Array
) -> Statistics:
    """Return the E-step of one page (equation 5). It is pure, so it may run anywhere."""
    patch, usage = triple(patch_size), estimate.usage
    block = Block.of(page, density, patch)
    weight = block.observed > 0
    if not weight.any():
        return Statistics(np.zeros((*usage.shape, estimate.moments.shape[3] + 1)), 0 * usage, 0)
    prior = usage if learn_prior else np.full(usage.shape, 1 / usage.size)
    log_prior = np.log(np.maximum(prior, np.finfo(np.float32).tiny))
    table = make_table(density, estimate.moments, log_prior, patch, gaps=block.gaps)
    exact = ExactPass(table, block.features)
    evidence = exact.evidence()
    each = evidence.log_sum - block.observed * np.float64(density.log_unit)
    sums, usage = exact.sums(evidence, weight)
    return Statistics.of(sums, usage, each[weight].sum(), patch, gaps=block.gaps)
