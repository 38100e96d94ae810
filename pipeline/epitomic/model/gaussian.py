"""Gaussian pixels (first paper, equation 1), in the standard units that the kernels work in."""

from dataclasses import dataclass, replace

import numpy as np

from epitomic.kernels.arrays import Array

_FLOOR = 5e-4  # the least variance that learning allows, as a share of the data's
_RESOLUTION = 1e-6  # float32 cannot tell a smaller variance from a mean's square
_FARTHEST = 1e6  # spreads from the centre; keeps squares finite
_FASTEST = 1.6  # the most that a variance is expected to change by in one iteration
_OUTLIERS = 0.05  # percent at each end that do not count towards the spread


@dataclass(frozen=True)
class Gaussian:
    """Each channel has the features x and x², where x = (value - centre) / spread.

    An epitome's pixel is held as its moments: the expected values of those features.
    """

    centre: Array
    spread: Array
    floor: float | Array = _FLOOR

    @classmethod
    def of_values(cls, values: Array) -> "Gaussian":
        """Centre and scale (pixel, channel) values, unmoved by a few hot pixels."""
        low, centre, high = np.percentile(values, [_OUTLIERS, 50, 100 - _OUTLIERS], axis=0)
        spread = np.where(low < high, values.clip(low, high).std(0), (values - centre).std(0))
        return cls(centre, np.where(spread > 0, spread, spread.max() or 1.0))

    @classmethod
    def of_epitome(cls, mean: Array, variance: Array) -> "Gaussian":
        """Centre and scale the values that an epitome expects."""
        pixels = (0, 1, 2)
        return cls(np.median(mean, pixels), np.sqrt(mean.var(pixels) + variance.mean(pixels)))

    @property
    def log_unit(self) -> float:
        """What standard units add to the log-density of one pixel."""
        return float(np.log(self.spread).sum())

    def features(self, values: Array, grid: float = 0.0) -> Array:
        """Return float32 features, zero at missing pixels, optionally of values on a grid."""
        x = ((values - self.centre) / self.spread).clip(-_FARTHEST, _FARTHEST)
        x = (np.rint(x / grid) * grid if grid else x).astype(np.float32)
        x[np.isnan(x)] = 0
        return np.concatenate([x, x * x], axis=-1)

    def moments(self, mean: Array, variance: Array) -> Array:
        return _joined((mean - self.centre) / self.spread, variance / self.spread**2)

    def parameters(self, moments: Array) -> tuple[Array, Array]:
        """Return the mean and variance in the input's units."""
        x, variance = _split(moments)
        return x * self.spread + self.centre, variance * self.spread**2

    def centres(self, moments: Array) -> Array:
        """Return the leading features, by which patches are compared roughly."""
        return moments[..., : len(self.centre)]

    def floored(self, moments: Array) -> Array:
        x, variance = _split(moments)
        return _joined(x, np.maximum(variance, self.floor))

    def admitting(self, variance: Array) -> "Gaussian":
        """Return a copy whose floor is not above a given epitome, so EM from it cannot fall."""
        least = variance.min((0, 1, 2)) / self.spread**2
        return replace(self, floor=least.clip(_FLOOR / 100, _FLOOR))

    def ahead(self, earlier: Array, later: Array, factor: float) -> Array:
        """Return the moments that lie `factor` steps further along the way."""
        (x_then, variance_then), (x, variance) = _split(earlier), _split(later)
        change = (variance / variance_then).clip(1 / _FASTEST, _FASTEST) ** factor
        return _joined(x + factor * (x - x_then), np.maximum(variance * change, self.floor))

    def natural(self, moments: Array) -> tuple[Array, Array]:
        """Return the weights and the constant in: log-density = features · weights + constant."""
        x, variance = _split(moments)
        weights = np.concatenate([x / variance, -0.5 / variance], axis=-1)
        return weights, -0.5 * (x * x / variance + np.log(2 * np.pi * variance)).sum(-1)


def _joined(x: Array, variance: Array) -> Array:
    return np.concatenate([x, x * x + variance], axis=-1)


def _split(moments: Array) -> tuple[Array, Array]:
    channels = moments.shape[-1] // 2
    x = moments[..., :channels]
    square = x * x
    return x, np.maximum(moments[..., channels:] - square, _RESOLUTION * (square + _RESOLUTION))
