"""From pixels and moments to what the kernels take, and from their sums back.

Where pixels are missing, a last feature says which are there and carries the density's constant.
Where none are, that constant joins the bias, which saves a third of the work on grey images.
"""

from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array, Triple, coverage, unrolled, window_sums
from epitomic.kernels.table import Table
from epitomic.model.gaussian import Gaussian


def make_table(
    density: Gaussian, moments: Array, log_prior: Array, patch: Triple, *, gaps: bool
) -> Table:
    """Return the table that scores log(prior × likelihood)."""
    weights, constant = density.natural(moments)
    if gaps:
        return Table(with_feature(weights, constant), log_prior, patch)
    return Table(weights, log_prior + window_sums(unrolled(constant, patch), patch), patch)


def with_feature(features: Array, last: Array) -> Array:
    return np.concatenate([features, last[..., None]], axis=-1, dtype=features.dtype)


@dataclass(frozen=True)
class Block:
    """A block of pixels, ready to be scored."""

    features: Array
    gaps: bool
    observed: Array  # pixels in each patch

    @classmethod
    def of(cls, values: Array, density: Gaussian, patch: Triple) -> "Block":
        there, features = ~np.isnan(values[..., 0]), density.features(values)
        observed = window_sums(there.astype(np.float32), patch)
        gaps = not there.all()
        return cls(with_feature(features, there) if gaps else features, gaps, observed)


@dataclass(frozen=True)
class Statistics:
    """What an E-step leaves for the M-step. Those of separate blocks add up."""

    sums: Array  # (z, y, x, feature), with the total weight of each pixel last
    usage: Array  # (z, y, x): the posterior mass of each position
    log_likelihood: float  # in the input's units

    @classmethod
    def of(
        cls, sums: Array, usage: Array, log_likelihood: float, patch: Triple, *, gaps: bool
    ) -> "Statistics":
        sums = sums if gaps else with_feature(sums, coverage(usage, patch))
        return cls(sums, usage, log_likelihood)

    def __add__(self, other: "Statistics") -> "Statistics":
        log_likelihood = self.log_likelihood + other.log_likelihood
        return Statistics(self.sums + other.sums, self.usage + other.usage, log_likelihood)

    def moments(self, unused: Array) -> Array:
        """Return the M-step (equations 6 and 7), with `unused` where nothing landed."""
        weight = self.sums[..., -1:]
        return np.divide(self.sums[..., :-1], weight, out=unused.copy(), where=weight > 0)
