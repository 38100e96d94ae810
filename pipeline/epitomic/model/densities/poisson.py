"""Pixels that count photons."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.model.densities.base import Density

_FLOOR = 1e-3  # the least rate that learning allows, as a share of the average


@dataclass(frozen=True)
class Poisson(Density):
    """The epitome's mean and variance are both the rate.

    The feature is the count less the average rate, which keeps large counts exact in float32.
    """

    name = "poisson"

    average: Any = field(default=1.0, compare=False, repr=False)

    def fit(self, values: Array) -> Self:
        average = values.mean(0)
        return type(self)(np.where(average > 0, average, 1.0))

    def require_mean(self, mean: Array) -> None:
        if mean.min() < 0:
            raise InputError("A Poisson epitome's mean holds rates, so none may be negative.")

    def for_epitome(self, mean: Array, variance: Array) -> Self:
        return self.fit(mean.reshape(-1, mean.shape[-1]))

    def features(self, values: Array) -> Array:
        if (values < 0).any():
            raise InputError("Poisson pixels are counts, so none may be negative.")
        return np.asarray(values - self.average)

    def log_base(self, values: Array) -> Array:
        from scipy.special import gammaln  # slow to import, and nothing else needs it

        each = values * np.log(self.average) - self.average - gammaln(values + 1)
        return np.asarray(each.sum(-1))

    def natural(self, moments: Array) -> tuple[Array, Array]:
        weights = np.log(np.maximum(1 + moments / self.average, 1e-30))
        return weights, (self.average * weights - moments).sum(-1)

    def floored(self, moments: Array) -> Array:
        return np.asarray(np.maximum(moments, (_FLOOR - 1) * self.average))

    def parameters(self, moments: Array) -> tuple[Array, Array]:
        return moments + self.average, moments + self.average

    def moments(self, mean: Array, variance: Array) -> Array:
        return np.asarray(mean - self.average)

    def draw(self, mean: Array, variance: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(np.maximum(mean, 0)).astype(float)
