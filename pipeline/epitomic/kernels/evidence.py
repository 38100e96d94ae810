"""A log-sum-exp in parts."""

from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array


@dataclass(frozen=True)
class Evidence:
    """For each patch: its best window, that score in bits, and all scores' mass beside it."""

    best: Array
    peak: Array
    mass: Array

    def __add__(self, other: "Evidence") -> "Evidence":
        peak = np.maximum(self.peak, other.peak)
        mass = self.mass * np.exp2(self.peak - peak) + other.mass * np.exp2(other.peak - peak)
        return Evidence(np.where(other.peak > self.peak, other.best, self.best), peak, mass)
