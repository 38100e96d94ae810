"""Telling noise from texture by the cosine spectra of an image's flattest blocks.

Noise is as strong at fine scales as at coarse ones, or nearly so; texture fades towards fine ones.
"""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from math import hypot
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn
from scipy.linalg import toeplitz
from scipy.optimize import least_squares

from epitomic.kernels.arrays import Array, Triple, triple

_SIDE = {1: 32, 2: 8, 3: 6}  # of a block, by the number of axes
_FLATTEST = 0.15  # the share of blocks that is measured
_FEWEST = 24  # blocks to measure, if there are so many
_FADING = 2.5  # the power of frequency by which texture fades
_COARSE = 0.3  # of the highest frequency; up to here, all count alike in choosing flat blocks
_FINE = 0.55  # likewise; only from here up does texture foretell what is at the finest scales
_STRONGEST = 0.7  # correlation between neighbours; anything smoother is texture
_LOOSEST = 0.2  # misfit of the log spectrum, beyond chance
_FEIGNED = 0.012  # the correlation that texture as strong as the noise may feign
_BURIED = 5.0  # under so much more texture at the coarsest scales, correlated "noise" is texture
_CHANCE = 2.5  # the error of a log variance, times the root of the number of terms behind it
_DOUBT = 0.5  # of the correction for texture
_LEAST_ERROR = 0.03
_TINY = 1e-12


class Reading(NamedTuple):
    """The noise at one intensity."""

    level: float
    variance: float
    error: float  # of the variance's log


def patches_of(tiles: Array, patch: Triple, stride: Triple) -> Array:
    """Return a view of (tile, z, y, x) values as (tile, z, y, x, *patch)."""
    windows = sliding_window_view(tiles, patch, (1, 2, 3))
    return windows[:, :: stride[0], :: stride[1], :: stride[2]]


def by_lag(correlation: float, count: int) -> Array:
    """Return the correlation at each distance: a bell, as slight blurring of white noise gives."""
    return np.asarray(correlation ** (np.arange(count) ** 2.0))


@cache
def _spectra_of_lags(side: int) -> Array:
    """Return (lag, frequency): what the correlation at each distance adds to a line's spectrum."""
    return np.array([dctn(toeplitz(lag), norm="ortho").diagonal() for lag in np.eye(side)])


@dataclass(frozen=True)
class Spectra:
    """The power at each frequency, and the mean, of some blocks."""

    power: Array  # (block, frequency), without the constant term
    means: Array
    block: Triple

    @classmethod
    def of(cls, tiles: Array) -> "Spectra":
        """Leave out blocks with missing pixels, and constant ones, such as padding."""
        block = triple(
            tuple(np.minimum(tiles.shape[1:], _SIDE[sum(n > 1 for n in tiles.shape[1:])]))
        )
        stride = triple(tuple(-(-side // 2) for side in block))
        blocks = patches_of(tiles, block, stride).reshape(-1, *block)
        blocks = blocks[np.ptp(blocks, (1, 2, 3)) > 0]
        terms = dctn(blocks, axes=(1, 2, 3), norm="ortho").reshape(-1, np.prod(block))
        return cls(terms[:, 1:] ** 2, blocks.mean((1, 2, 3)), block)

    def only(self, chosen: Array) -> "Spectra":
        return Spectra(self.power[chosen], self.means[chosen], self.block)

    def reading(self, correlation: Array) -> Reading:
        """Measure noise that has a given correlation along each axis."""
        fine = self._frequency >= _FINE
        shapes = np.stack([self._noise(correlation), self._texture], 1)[fine]
        expected = measured = self._flattest[fine]
        for _ in range(4):  # each frequency's error is in proportion to its power
            amounts = np.linalg.lstsq(shapes / expected[:, None], measured / expected)[0]
            expected = shapes @ amounts.clip(_TINY * measured.mean())
        plain = (measured / shapes[:, 0]).mean()
        variance = np.clip(amounts[0], _TINY * plain, plain)
        chance = _CHANCE / np.sqrt(self._chosen[0].size * len(measured))
        doubt = _DOUBT * np.log(np.median(measured / shapes[:, 0]) / variance)
        level = self.means[np.concatenate(self._chosen)].mean()
        return Reading(level, variance, hypot(chance, doubt, _LEAST_ERROR))

    def fine_power(self, correlation: Array) -> Array:
        """Return each block's variance, if its finest scales held only such noise."""
        fine = self._frequency >= _FINE
        return np.asarray(self.power[:, fine].sum(1) / self._noise(correlation)[fine].sum())

    def correlation(self) -> Array:
        """Return the correlation of neighbours' noise along (z, y, x)."""
        free, measured = np.array(self.block) >= 4, self._flattest / self._flattest.mean()
        found, count = np.zeros(3), free.sum()

        def parts(guess: Array) -> tuple[Array, Array]:
            found[free] = guess[2:]
            return np.exp(guess[0]) * self._noise(found), np.exp(guess[1]) * self._texture

        fit = least_squares(
            lambda guess: np.log(sum(parts(guess)) / measured),
            [np.log(np.median(measured)), -6] + [0.05] * count,
            bounds=([-40, -40] + [0] * count, [10, 10] + [_STRONGEST + 0.05] * count),
            ftol=1e-4,
        )
        coarsest = self._frequency.argsort()[:3]
        burial = measured[coarsest].sum() / parts(fit.x)[0][coarsest].sum()
        chance = _CHANCE / np.sqrt(self._chosen[0].size * len(measured))
        fits = np.sqrt(np.mean(fit.fun**2)) < _LOOSEST + np.sqrt(2 / self._chosen[0].size)
        is_noise = fits and burial < _BURIED and found.max() < _STRONGEST
        return np.asarray(found * (found >= chance + _FEIGNED * burial) * is_noise)

    @cached_property
    def _chosen(self) -> list[Array]:
        """The flattest blocks by each half of the frequencies."""
        count = max(_FEWEST, round(_FLATTEST * len(self.power)))
        weights = np.maximum(self._frequency, _COARSE) ** -2 * [~self._odd, self._odd]
        return list(np.einsum("bf,hf->hb", self.power, weights).argsort(kind="stable")[:, :count])

    @cached_property
    def _flattest(self) -> Array:
        """Their spectrum. Each half chooses for the other, so that no chance lull is measured."""
        odd, even = (self.power[chosen].mean(0) for chosen in self._chosen)
        return np.asarray(np.where(self._odd, odd, even).clip(_TINY * self.power.mean()))

    @cached_property
    def _odd(self) -> Array:
        return np.asarray(self._indices.sum(0) % 2 == 1)

    @cached_property
    def _indices(self) -> Array:
        return np.indices(self.block).reshape(3, -1)[:, 1:]

    @cached_property
    def _frequency(self) -> Array:
        return np.asarray(np.linalg.norm(self._indices.T / self.block, axis=1))

    @cached_property
    def _texture(self) -> Array:
        return self._frequency**-_FADING

    def _noise(self, correlation: Array) -> Array:
        """Return the spectrum of noise of variance 1."""
        axes = zip(correlation, self.block, strict=True)
        along = [by_lag(each, side) @ _spectra_of_lags(side) for each, side in axes]
        return np.asarray(reduce(np.multiply.outer, along).ravel()[1:])
