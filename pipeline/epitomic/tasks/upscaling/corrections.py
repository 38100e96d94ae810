"""A linear map at each region of an epitome, for what (z, y, x) estimates miss there.

Only the strongest plane is corrected: its regions say little of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map, split
from epitomic.tasks.upscaling.features import Features
from epitomic.tasks.upscaling.geometry import Geometry
from epitomic.tasks.upscaling.maps import fitted_maps, moments_of
from epitomic.tasks.upscaling.pairs import Pair
from epitomic.tasks.upscaling.views import REGIONS, View

_BATCHES = 8  # fixed, so that sums do not depend on the cores


class _Example(NamedTuple):
    pair: Pair
    estimate: Array
    features: Features
    best: Array  # (pixel, 1): the most probable region


@dataclass(frozen=True)
class Correction:
    view: View
    maps: Array  # (region, feature, pixel of a window)

    @classmethod
    def fitted(
        cls, view: View, pairs: Sequence[Pair], estimates: Sequence[Array], cautious: bool
    ) -> "Correction":
        """Fit the maps, and correct the examples' own estimates in place."""

        def example(at: int) -> _Example:
            features = Features.of(view.geometry, pairs[at].coarse[0], estimates[at])
            return _Example(
                pairs[at], estimates[at], features, view.regions(estimates[at])[0][:, :1]
            )

        examples = list(parallel_map(example, range(len(pairs))))
        batches = [examples[batch] for batch in split(len(examples), _BATCHES)]
        moments = sum(parallel_map(partial(_moments, view.geometry), batches))
        correction = cls(view, fitted_maps(np.asarray(moments), cautious))
        list(parallel_map(correction._correct_example, examples))
        return correction

    def correct(self, coarse: Array, estimate: Array) -> None:
        """Improve an estimate in place, with each pixel's maps weighed by its posterior."""
        features = Features.of(self.view.geometry, coarse, estimate)
        changes = features.mapped(self.maps, *self.view.regions(estimate))
        estimate += self.view.geometry.blended(changes, coarse.shape)

    def _correct_example(self, example: _Example) -> None:
        pair, estimate, features, best = example
        changes = features.mapped(self.maps, best, np.ones(best.shape, np.float32))
        estimate += self.view.geometry.blended(changes, pair.coarse.shape[1:])


def _moments(geometry: Geometry, examples: Sequence[_Example]) -> Array:
    """Return (half, region, feature, feature or value) sums of products."""
    rows = [each.features.rows() for each in examples]
    misses = [geometry.windows(each.pair.fine[0] - each.estimate) for each in examples]
    labels = [e.best[:, 0] + REGIONS * np.resize(e.pair.half, len(e.best)) for e in examples]
    sums = moments_of(np.vstack(rows), np.vstack(misses), np.hstack(labels), 2 * REGIONS)
    return sums.reshape(2, REGIONS, *sums.shape[1:])
