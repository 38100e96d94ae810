"""Pixels that are one of a few classes: label maps, binary edges and symbol sequences."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.model.densities.base import Density

MOST_CLASSES = 256
_FLOOR = 1e-3  # the least probability of a class, times their number


@dataclass(frozen=True)
class Categorical(Density):
    """The epitome's mean holds the probability of each of `classes`, by default those in the data.

    A value that is none of them has the floor's probability everywhere.
    """

    name = "categorical"

    classes: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(float, self.classes)))
        if len(self.classes) > MOST_CLASSES:
            raise InputError(
                f"Categorical pixels take at most {MOST_CLASSES} values, not {len(self.classes)}; "
                "use the gaussian density for intensities."
            )

    def fit(self, values: Array) -> Self:
        if values.shape[1] != 1:
            raise InputError(f"Categorical pixels have one channel, not {values.shape[1]}.")
        return self if self.classes else replace(self, classes=tuple(np.unique(values)))

    def require_mean(self, mean: Array) -> None:
        if mean.shape[-1] != len(self.classes):
            raise InputError("Give Categorical one class for each channel of the epitome's mean.")
        if mean.min() < 0 or not np.allclose(mean.sum(1), 1, atol=1e-3):
            raise InputError("A categorical epitome's mean holds probabilities that add up to one.")

    def features(self, values: Array) -> Array:
        return np.asarray(values == self.classes)

    def log_base(self, values: Array) -> Array:
        return np.where(np.isin(values[..., 0], self.classes), 0, np.log(self._least))

    def natural(self, moments: Array) -> tuple[Array, Array]:
        return np.log(np.maximum(moments, 1e-30)), np.zeros(moments.shape[:-1])

    def floored(self, moments: Array) -> Array:
        """Hold the rarest classes at the floor, and share the rest among the others."""
        held, counts = np.zeros(moments.shape, bool), moments + 1e-30
        while True:
            spare = 1 - self._least * held.sum(-1, keepdims=True)
            shares = np.where(
                held, self._least, counts * spare / (counts * ~held).sum(-1)[..., None]
            )
            if shares.min() >= self._least:
                return shares
            held |= shares < self._least

    def parameters(self, moments: Array) -> tuple[Array, Array]:
        return moments, np.maximum(moments * (1 - moments), self._least / 2)

    def moments(self, mean: Array, variance: Array) -> Array:
        return mean

    def image_channels(self, channels: int) -> int:
        return 1

    def typical(self, mean: Array) -> Array:
        return np.asarray(np.take(self.classes, mean.argmax(-1, keepdims=True)))

    def draw(self, mean: Array, variance: Array, rng: np.random.Generator) -> Array:
        return self.typical(mean / rng.exponential(size=mean.shape))

    @property
    def _least(self) -> float:
        return _FLOOR / len(self.classes)
