"""Undoing drift: each plane gets the offset and gain under which an epitome explains it best."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Shape
from epitomic.model.epitome import Epitome
from epitomic.model.gaps import filled_from_nearest
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, matcher_of
from epitomic.model.source import Source, region_at

PATCH = 4
_SHAPE = 12
_PATCHES = 2048  # from each plane
_TRIED = np.arange(256) * 0.618034 % 1  # places among those, spread evenly and with no period
_WHOLE = 1024  # of a longer side, only four strips of `_STRIP` pixels are read
_STRIP = 128
_SLAB = 8  # planes of a volume that are read at once
_QUANTILES = np.array([0.01, *np.linspace(0.04, 0.96, 21), 0.99])
SUMMARY_ROWS = 2 + len(_QUANTILES)
_APART = 10.0  # times the range of all other values
_FARTHEST = 50.0  # spreads from the centre; hot pixels stop here
# A plane with other contents looks a little as if it had drifted, so levels change only for a
# clearly better fit, or if that gives the plane the reference's very histogram.
_INERTIA = 0.15  # nats a value
_SAME_HISTOGRAM = 0.45
_LEFT_OVER = 0.2  # of the distance between histograms
# The epitome's variances are widened, so even the reference fits better with more contrast.
_FLATTERY = 0.4  # nats a value, times the log of the gain


@dataclass(frozen=True)
class Leveller:
    """Takes pixels to standard units, in which the reference plane has mean 0 and spread 1.

    Levels are (plane, offset then spread, channel).
    """

    summary: Array  # of the reference plane, as `_summary` gives it
    epitome: Epitome | None  # of that plane in standard units; None keeps its levels for all

    @classmethod
    def learn(cls, patches: Array, *, drift: bool, rng: np.random.Generator) -> "Leveller":
        summary = _summary(patches)
        summary[1] = np.where(summary[1] > 0, summary[1], summary[1].max() or 1.0)
        if not drift:
            return cls(summary, None)
        strip = standardised(patches, summary[None, :2]).reshape(-1, PATCH, patches.shape[3])
        epitome = learn(strip, shape=_SHAPE, patch_size=PATCH, n_iter=4, channel_axis=-1, rng=rng)
        return cls(summary, epitome.replace(variance=epitome.variance + epitome.variance.mean()))

    def levels(self, source: Source, frame: Shape) -> Array:
        """Return the levels of each plane of a frame."""
        depth = source.space[0] if len(source.space) == 3 else 1
        if self.epitome is None:
            return np.repeat(self.summary[None, :2], depth, axis=0)

        def of_slab(top: int) -> list[Array]:
            return [self._best(each) for each in patches_of(source, frame, slice(top, top + _SLAB))]

        return np.concatenate(list(parallel_map(of_slab, range(0, depth, _SLAB))))

    def _best(self, patches: Array) -> Array:
        if not len(patches):
            return self.summary[:2]
        own = _summary(patches)
        levels = _candidates(own, self.summary)
        wanted = (self.summary[2:] - self.summary[0]) / self.summary[1]
        distances = np.abs((own[2:] - levels[:, :1]) / levels[:, 1:] - wanted).mean((1, 2))
        fits = self._log_likelihoods(patches[(_TRIED * len(patches)).astype(int)], levels)
        fits += _SAME_HISTOGRAM * (distances < _LEFT_OVER * distances[0])
        best = 1 + fits[1:].argmax()
        gain = np.log(levels[0, 1] / levels[best, 1]).mean()
        needed = _INERTIA + np.clip(_FLATTERY * gain, 0, _INERTIA)
        return np.asarray(levels[best if fits[best] - fits[0] > needed else 0])

    def _log_likelihoods(self, patches: Array, levels: Array) -> Array:
        """Return one for each of some levels: that of one value, in the image's units."""
        assert self.epitome is not None
        strip = standardised(patches.reshape(-1, *patches.shape[2:]), levels)
        matcher = matcher_of(self.epitome, 0)
        block = matcher.prepare(strip.reshape(1, -1, *patches.shape[2:]))
        found = matcher.match(block, (1, PATCH, 1), QUICK)
        fits = found.log_sum.reshape(len(levels), -1).mean(1) / patches[0].size
        return np.asarray(fits - np.log(levels[:, 1]).mean(1))


def _candidates(own: Array, reference: Array) -> Array:
    """Return the reference's levels, and those that match the mean and spread, median, or ends.

    Mean and spread alone would mislead where a class is rarer or absent.
    """
    (mean, spread, low, *_, high), middle = reference, 2 + len(_QUANTILES) // 2
    stretch = np.divide(own[-1] - own[2], high - low, np.ones(len(low)), where=high > low)
    candidates = [
        (mean, spread),
        (own[0], own[1]),
        (own[middle] + mean - reference[middle], spread),
        (own[2] + (mean - low) * stretch, spread * stretch),
    ]
    # A channel without contrast says nothing of its gain.
    return np.array([(offset, np.where(by > 0, by, spread)) for offset, by in candidates])


def standardised(values: Array, levels: Array) -> Array:
    """Apply levels to (..., plane, y, x, channel) values."""
    offset, spread = levels[..., None, None, 0, :], levels[..., None, None, 1, :]
    return np.asarray(((values - offset) / spread).clip(-_FARTHEST, _FARTHEST))


def patches_of(source: Source, frame: Shape, which: slice) -> list[Array]:
    """Return an even sample of (patch, y, x, channel) from each of some planes of a frame."""
    lead = (*region_at(frame), which) if len(source.space) == 3 else region_at(frame)
    parts = list(product(*map(_strips, source.space[-2:])))
    blocks = [source.read((*lead, *part)) for part in parts]
    return [
        _genuine(np.concatenate([_patches(plane, _PATCHES // len(parts)) for plane in planes]))
        for planes in zip(*blocks, strict=True)
    ]


def _genuine(patches: Array) -> Array:
    """Leave out those with a value that lies far from all others, as -9999 for no data does."""
    ends = patches.min(initial=np.inf), patches.max(initial=-np.inf)
    between = patches[(patches > ends[0]) & (patches < ends[1])]
    if not (between.size and (span := np.ptp(between))):
        return patches
    kept = (np.abs(patches - between[0]) < _APART * span).all((1, 2, 3))
    return patches[kept] if kept.any() else patches


def _strips(size: int) -> list[slice]:
    if size <= _WHOLE:
        return [slice(0, size)]
    starts = [size * eighth // 8 - _STRIP // 2 for eighth in (1, 3, 5, 7)]
    return [slice(start, start + _STRIP) for start in starts]


def _patches(plane: Array, count: int) -> Array:
    """Only patches that start on a pixel count, and their gaps are filled."""
    step = max(1, int((plane[..., 0].size / count) ** 0.5)) | 1  # odd, against regular patterns
    there = ~np.isnan(plane[::step, ::step, 0])
    plane = np.pad(filled_from_nearest(plane), ((0, PATCH - 1),) * 2 + ((0, 0),), "symmetric")
    windows = sliding_window_view(plane, (PATCH, PATCH, plane.shape[2]))
    return np.asarray(windows[::step, ::step, 0][there])


def _summary(patches: Array) -> Array:
    """Return each channel's mean, spread and quantiles, unmoved by a few hot pixels."""
    values = np.sort(patches[:, ::2, ::2].reshape(-1, patches.shape[3]).T)
    shares = np.array([0.001, 0.999, *_QUANTILES])
    least, most, *ranked = values[:, np.rint(shares * (values.shape[1] - 1)).astype(int)].T
    values = values.T.clip(least, most) - least
    return np.stack([least + values.mean(0), values.std(0), *ranked])
