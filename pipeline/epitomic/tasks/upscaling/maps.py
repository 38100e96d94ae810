"""Many small linear maps at once: each row of features has the map that its label names."""

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map
from epitomic.model.groups import members

_PRIORS = (200, 1000, 5000, 50_000)  # the rows that a map of zeros may count as
_RIDGE = 5e-3  # of the features' mean square, which quiets those that hardly vary
_SPARSELY = 3  # a third of the labels is enough to choose a prior
_TINY = 1e-6


def moments_of(features: Array, values: Array, labels: Array, count: int) -> Array:
    """Return (label, feature, feature or value) sums of products, over rows without gaps."""
    sums = np.zeros((count, features.shape[1], features.shape[1] + values.shape[1]), np.float32)
    known = ~np.isnan(values @ np.ones(values.shape[1], np.float32))
    for total, own in zip(
        sums, members(np.where(known, labels, count).astype(np.uint8)), strict=False
    ):
        x = features.take(own, 0)
        total[:, : len(total)], total[:, len(total) :] = x.T @ x, x.T @ values.take(own, 0)
    return sums


def fitted_maps(moments: Array, *, doubt: float, boldness: float) -> Array:
    """Return (label, feature, value) maps, given the moments of two halves of the examples.

    They are drawn towards zero `doubt` times as strongly as lets each half best predict the other,
    and then multiplied by `boldness`.
    """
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


def mapped(features: Array, matrices: Array, labels: Array) -> Array:
    values = np.empty((len(features), matrices.shape[2]), np.float32)
    for matrix, own in zip(matrices, members(labels), strict=False):
        values[own] = features.take(own, 0) @ matrix
    return values
