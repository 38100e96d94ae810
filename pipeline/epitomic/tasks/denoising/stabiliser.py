"""A change of units after which noise is white, of variance 1, and apart in each component."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.fft import dctn, idctn
from scipy.ndimage import uniform_filter

from epitomic.kernels.arrays import Array, triple
from epitomic.tasks.denoising.noise import Noise
from epitomic.tasks.denoising.spectra import Spectra, by_lag

_SPACE = (1, 2, 3)
_FINEST = 1e-5  # of a channel's range; float32 cannot resolve fainter noise
_LAGS = 4
_OUTLIERS = 0.1  # percent at each end that do not count towards that range
_SKIP = 7  # one pixel in so many is enough to find it
_HOT = (4, 200.0)  # a hot pixel is so many times further out than those, and than the noise
_PHOTONS = 0.375  # added before the root, which is too steep for the faintest counts
_LEAST_SHARE = 0.01  # of the noise's average variance, in a component that has none
_SHARED = 2.0  # components whose noise differs more than this show that channels share theirs


@dataclass(frozen=True)
class Stabiliser:
    """For (frame, z, y, x, channel) values. Channels without noise have no component."""

    noisy: Array  # which channels have noise; the next four have a value for each of those
    dark: Array
    unit: Array
    floor: Array  # the variance at dark, in those units
    growth: Array  # of the variance, for each unit above dark
    correlation: Array  # along (z, y, x)
    centre: Array
    mixing: Array  # (channel, component), the most varied first
    limit: float = np.inf

    @classmethod
    def fit(cls, noise: Noise, tiles: Array) -> "Stabiliser":
        """Suit a sample's channels, of which at least one must have noise."""
        noisy = noise.sigma > 0
        pixels = tiles[~np.isnan(tiles[..., 0])]
        spread = np.ptp(
            np.percentile(pixels[::_SKIP, noisy], [_OUTLIERS, 100 - _OUTLIERS], axis=0), axis=0
        )
        floor, gain = noise.floor[noisy], noise.gain[noisy]
        unit = np.maximum(np.sqrt(floor + _PHOTONS * gain**2), _FINEST * spread)
        dark = noise.dark[noisy]
        correlation = np.r_[np.zeros(3), noise.correlation][-3:]
        same = np.eye(len(unit))
        plain = cls(noisy, dark, unit, floor / unit**2, gain / unit, correlation, 0 * unit, same)
        even = plain.of_pixels(pixels)
        centre = np.median(even[::_SKIP], axis=0)
        components = np.linalg.eigh(np.atleast_2d(np.cov(even.T)))[1][:, ::-1]
        turned = replace(plain, centre=centre, mixing=components)
        turned = turned._evened(tiles) if len(unit) > 1 else turned
        usual = np.percentile(np.abs(turned.of_pixels(pixels[::_SKIP])).max(1), 100 - _OUTLIERS)
        return replace(turned, limit=max(_HOT[0] * float(usual), _HOT[1]))

    def of_pixels(self, values: Array) -> Array:
        """Return the components of each pixel: Anscombe's root, continued straight below dark."""
        above = (values[..., self.noisy] - self.dark) / self.unit
        even = 2 * above / (1 + np.sqrt(1 + self.growth * np.maximum(above, 0)))
        return np.asarray(np.einsum("...c,ck->...k", even - self.centre, self.mixing))

    def forward(self, values: Array) -> Array:
        """Return white components, with a guess in place of each missing pixel."""
        return self._coloured(_filled(self.of_pixels(values)), -1)

    def narrowed(self, values: Array) -> Array:
        """Return components as float32, with hot pixels cut down: they would upset every filter."""
        return np.asarray(values.clip(-self.limit, self.limit), np.float32)

    def backward(self, clean: Array) -> Array:
        """Return the noisy channels' expected values, which the plain inverse falls short of."""
        unmixed = np.einsum("...k,kc->...c", self._coloured(clean, 1), np.linalg.inv(self.mixing))
        even = unmixed + self.centre
        above = even + self.growth / 4 * np.maximum(even, 0) ** 2
        grown = self.growth * above
        variance = np.maximum(self.floor + grown, 0) / (1 + np.maximum(grown, 0))
        return np.asarray((above + self.growth / 4 * variance) * self.unit + self.dark)

    def _evened(self, tiles: Array) -> "Stabiliser":
        """Allow for noise that channels share, as when a grey image is stored as colour."""
        each = (Spectra.of(part) for part in np.moveaxis(_filled(self.of_pixels(tiles)), -1, 0))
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
