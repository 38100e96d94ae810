"""A change of units after which noise is white, of variance 1, and apart in each component."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.fft import dctn, idctn
from scipy.ndimage import uniform_filter
from scipy.special import ndtr

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.tasks.denoising.noise import Noise
from epitomic.tasks.denoising.spectra import Spectra, by_lag

_SPACE = (1, 2, 3)
_FINEST = 1e-5  # of a channel's range; float32 cannot resolve fainter noise
_LAGS = 4
_LEAST_SHARE = 0.01  # of the noise's average variance, in a component that has none
_SHARED = 2.0  # components whose noise differs more than this show that channels share theirs


@dataclass(frozen=True)
class Stabiliser:
    """For (frame, z, y, x, channel) values. Channels without noise have no component."""

    noisy: Array  # which channels have noise; the next three have a value for each of those
    dark: Array
    unit: Array
    growth: Array  # of the variance, for each unit above dark
    correlation: Array  # along (z, y, x)
    centre: Array
    mixing: Array  # (channel, component), the most varied first

    @classmethod
    def fit(cls, noise: Noise, tiles: Array, block: Triple, *, measured: bool) -> "Stabiliser":
        """Suit a sample's channels, of which at least one must have noise."""
        noisy = noise.sigma > 0
        pixels = tiles[~np.isnan(tiles[..., 0])][:, noisy]
        unit = np.maximum(np.sqrt(noise.floor[noisy]), _FINEST * np.ptp(pixels, axis=0))
        dark = noise.dark[noisy] if measured else pixels.min(0)
        correlation = np.r_[np.zeros(3), noise.correlation][-3:]
        growth, same = noise.gain[noisy] / unit, np.eye(len(unit))
        plain = cls(noisy, dark, unit, growth, correlation, 0 * unit, same)
        even = plain.of_pixels(tiles[~np.isnan(tiles[..., 0])])
        centre = even.mean(0)
        components = np.linalg.eigh((even - centre).T @ (even - centre))[1][:, ::-1]
        turned = replace(plain, centre=centre, mixing=components)
        return turned._evened(tiles, block) if len(unit) > 1 else turned

    def of_pixels(self, values: Array) -> Array:
        """Return the components of each pixel: Anscombe's root, continued straight below dark."""
        above = (values[..., self.noisy] - self.dark) / self.unit
        even = 2 * above / (1 + np.sqrt(1 + self.growth * np.maximum(above, 0)))
        return np.asarray(np.einsum("...c,ck->...k", even - self.centre, self.mixing))

    def forward(self, values: Array) -> Array:
        """Return white float32 components, with a guess in place of each missing pixel."""
        return self._coloured(_filled(self.of_pixels(values)), -1).astype(np.float32)

    def backward(self, clean: Array) -> Array:
        """Return the noisy channels' expected values, which the plain inverse falls short of."""
        unmixed = np.einsum("...k,kc->...c", self._coloured(clean, 1), np.linalg.inv(self.mixing))
        even = unmixed + self.centre
        if self.growth.any():
            bell = np.exp(-(even**2) / 2) / np.sqrt(2 * np.pi)
            even += self.growth / 4 * ((1 + even**2) * ndtr(even) + even * bell)
        return np.asarray(even * self.unit + self.dark)

    def _evened(self, tiles: Array, block: Triple) -> "Stabiliser":
        """Allow for noise that channels share, as when a grey image is stored as colour."""
        each = (Spectra.of(part, block) for part in np.moveaxis(self.of_pixels(tiles), -1, 0))
        found = np.array([len(s.means) and s.reading(self.correlation).variance for s in each])
        if found.max() <= _SHARED * found.min():
            return self
        shares = np.maximum(found / found.mean(), _LEAST_SHARE)
        return replace(self, mixing=self.mixing / np.sqrt(shares))

    def _coloured(self, values: Array, power: int) -> Array:
        """Filter by a power of the noise's amplitude spectrum."""
        if not self.correlation.any():
            return values
        along = map(_spectrum, self.correlation, values.shape[1:4])
        gain = reduce(np.multiply.outer, along)[..., None] ** (power / 2)
        return np.asarray(idctn(dctn(values, axes=_SPACE) * gain, axes=_SPACE))


def _spectrum(correlation: float, size: int) -> Array:
    waves = np.cos(np.pi * np.outer(np.arange(size) / size, np.arange(_LAGS)))
    return np.asarray(2 * (waves * by_lag(correlation, _LAGS)).sum(1) - 1)


def _filled(values: Array) -> Array:
    """Give each missing pixel the mean of the nearest others; far from any, the centre will do."""
    for side in (3, 9, 27):
        there = ~np.isnan(values)
        if there.all():
            break
        size = (1, *triple(tuple(np.minimum(side, values.shape[1:4]))), 1)
        sums, counts = (uniform_filter(v, size) for v in (np.nan_to_num(values), there * 1.0))
        values = np.divide(sums, counts, out=values, where=~there & (counts > 1e-9))
    return np.nan_to_num(values)
