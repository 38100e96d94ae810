"""Fitting many small linear maps at once: each row of features has the map that its label names."""

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map
from epitomic.model.groups import members

_PRIORS = (200, 1000, 5000, 50_000)  # the rows that a map of zeros may count as
_RIDGE = 5e-3  # of the features' mean square, which quiets those that hardly vary
_SPARSELY = 3  # a third of the labels is enough to choose a prior
# Factors of that prior and of the maps. Blending windows averages their errors away, and weakens
# them, as the posterior also does.
_BOLD, _CAUTIOUS = (0.5, 1.3), (1.2, 1.0)
_TINY = 1e-6


def moments_of(features: Array, values: Array, labels: Array, count: int) -> Array:
    """Return (label, feature, feature or value) sums of products, over rows without gaps."""
    size = features.shape[1]
    sums = np.zeros((count, size, size + values.shape[1]), np.float32)
    known = ~np.isnan(values @ np.ones(values.shape[1], np.float32))
    groups = members(np.where(known, labels, count).astype(np.uint8))
    for total, own in zip(sums, groups, strict=False):
        x = features.take(own, 0)
        total[:, : len(total)], total[:, len(total) :] = x.T @ x, x.T @ values.take(own, 0)
    return sums


def fitted_maps(moments: Array, cautious: bool) -> Array:
    """Return (label, feature, value) maps, given the moments of two halves of the examples.

    They are drawn towards zero about as strongly as lets each half best predict the other.
    """
    doubt, boldness = _CAUTIOUS if cautious else _BOLD
    count = moments.shape[2]
    grams, crosses = np.split(moments.astype(np.float64), [count], axis=3)
    shared = grams.sum((0, 1))
    shared /= max(shared[-1, -1], 1)  # the last feature is constant
    shared += (_RIDGE * shared.diagonal()[:-1].mean() + _TINY) * np.eye(count)

    def held_out_error(prior: int) -> float:
        gram, cross = grams[:, ::_SPARSELY], crosses[:, ::_SPARSELY]
        swapped = np.linalg.solve(gram + prior * shared, cross)[::-1]
        return float(np.vdot(swapped, gram @ swapped - 2 * cross))

    errors = list(parallel_map(held_out_error, _PRIORS))
    prior = doubt * _PRIORS[np.argmin(errors)] * shared
    return np.linalg.solve(grams.sum(0) + prior, boldness * crosses.sum(0)).astype(np.float32)
