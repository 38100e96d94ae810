"""Undoing drift: each plane gets the offset and gain under which an epitome explains it best."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epitomic.kernels.arrays import Array
from epitomic.model.epitome import Epitome
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, matcher_of
from epitomic.model.source import Region, Source
from epitomic.tasks.segmentation.pyramid import filled

PATCH = 4
_SHAPE = 12
_PATCHES = 2048  # from each plane
_WHOLE = 1024  # of a longer side, only four stretches of `_STRETCH` pixels are read
_STRETCH = 128
_SLAB = 8  # planes of a volume that are read at once
_ENDS = (1, 99)
_FARTHEST = 50.0  # spreads from the centre; hot pixels stop here
# In nats a value: a plane that is merely unlike the reference is still made to look like it.
_PREFERENCES = (0.3, 0.0, 0.0, 0.3)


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

    def levels(self, source: Source, frame: Region) -> Array:
        """Return the levels of each plane of a frame."""
        depth = source.space[0] if len(source.space) == 3 else 1
        if self.epitome is None:
            return np.repeat(self.summary[None, :2], depth, axis=0)
        slabs = (patches_of(source, frame, slice(z, z + _SLAB)) for z in range(0, depth, _SLAB))
        return np.stack([self._best(patches) for slab in slabs for patches in slab])

    def _best(self, patches: Array) -> Array:
        """Mean and spread would mislead where a class is rarer or absent, so others compete."""
        mean, spread, median, low, high = self.summary
        if not len(patches):
            return self.summary[:2]
        own = _summary(patches)
        stretch = np.divide(own[4] - own[3], high - low, np.ones(len(low)), where=high > low)
        candidates = [
            (own[0], own[1]),
            (mean, spread),
            (own[2] + mean - median, spread),
            (own[3] + (mean - low) * stretch, spread * stretch),
        ]
        # A channel without contrast says nothing of its gain.
        levels = np.array([(at, np.where(by > 0, by, spread)) for at, by in candidates])
        fits = np.array([self._log_likelihood(patches, each) for each in levels])
        return np.asarray(levels[(fits + _PREFERENCES).argmax()])

    def _log_likelihood(self, patches: Array, levels: Array) -> float:
        """Return it for one value, in the image's units."""
        assert self.epitome is not None
        strip = standardised(patches, levels[None]).reshape(1, -1, PATCH, patches.shape[3])
        matcher = matcher_of(self.epitome, 0)
        found = matcher.match(matcher.prepare(strip), (1, PATCH, 1), QUICK)
        return float(found.log_sum.mean() / patches[0].size - np.log(levels[1]).mean())


def standardised(values: Array, levels: Array) -> Array:
    """Apply levels to (plane, y, x, channel) values."""
    offset, spread = levels[:, None, None, 0], levels[:, None, None, 1]
    return np.asarray(((values - offset) / spread).clip(-_FARTHEST, _FARTHEST))


def patches_of(source: Source, frame: Region, planes: slice) -> list[Array]:
    """Return an even sample of (patch, y, x, channel) from each of some planes of a frame."""
    lead = (*frame, planes) if len(source.space) == 3 else frame
    parts = list(product(*map(_stretches, source.space[-2:])))
    blocks = [source.read((*lead, *part)) for part in parts]
    return [
        np.concatenate([_patches(block[z], _PATCHES // len(parts)) for block in blocks])
        for z in range(len(blocks[0]))
    ]


def _stretches(size: int) -> list[slice]:
    if size <= _WHOLE:
        return [slice(0, size)]
    starts = [size * eighth // 8 - _STRETCH // 2 for eighth in (1, 3, 5, 7)]
    return [slice(start, start + _STRETCH) for start in starts]


def _patches(plane: Array, count: int) -> Array:
    """Only patches that start on a pixel count, and their gaps are filled."""
    step = max(1, int((plane[..., 0].size / count) ** 0.5)) | 1  # odd, against regular patterns
    there = ~np.isnan(plane[::step, ::step, 0])
    plane = np.moveaxis(filled(np.moveaxis(plane[None], 3, 0))[:, 0], 0, 2)
    plane = np.pad(plane, ((0, PATCH - 1), (0, PATCH - 1), (0, 0)), "symmetric")
    windows = sliding_window_view(plane, (PATCH, PATCH, plane.shape[2]))
    return np.asarray(windows[::step, ::step, 0][there])


def _summary(patches: Array) -> Array:
    """Return each channel's mean, spread, median, low and high, unmoved by a few hot pixels."""
    values = np.sort(patches[:, ::2, ::2].reshape(-1, patches.shape[3]).T)
    shares = np.array([0.1, 99.9, 50, *_ENDS]) / 100
    least, most, *ranked = values[:, np.rint(shares * (values.shape[1] - 1)).astype(int)].T
    values = values.T.clip(least, most) - least
    return np.stack([least + values.mean(0), values.std(0), *ranked])
