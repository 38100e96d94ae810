"""A linear map at each region of an epitome, for what estimates miss there.

Arrays are (plane, z, y, x), and the first plane decides which map a pixel gets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map, split
from epitomic.tasks.upscaling.features import Features
from epitomic.tasks.upscaling.geometry import Geometry
from epitomic.tasks.upscaling.maps import fitted_maps, moments_of
from epitomic.tasks.upscaling.pairs import Pair
from epitomic.tasks.upscaling.views import REGIONS, View

_PLANES = 3  # that are corrected; the regions say little of fainter ones
_BATCHES = 8  # fixed, so that sums do not depend on the cores


@dataclass(frozen=True)
class Correction:
    view: View
    matrices: Sequence[Array]  # (region, feature, pixel of a window) for the leading planes

    @classmethod
    def fitted(
        cls, view: View, pairs: Sequence[Pair], estimates: Sequence[Array], cautious: bool
    ) -> "Correction":
        """Fit the maps, and correct the examples' own estimates in place."""
        found = parallel_map(view.regions, [estimate[0] for estimate in estimates])
        best, matrices = [regions[:, :1].copy() for regions, _ in found], []
        for plane in range(len(estimates[0]))[:_PLANES]:
            examples = [
                _Example(view.geometry, pair, estimate, regions, plane)
                for pair, estimate, regions in zip(pairs, estimates, best, strict=True)
            ]
            batches = [examples[batch] for batch in split(len(examples), _BATCHES)]
            maps = fitted_maps(np.asarray(sum(parallel_map(_moments, batches))), cautious)
            list(parallel_map(partial(_Example.correct, maps=maps), examples))
            matrices.append(maps)
        return cls(view, matrices)

    def correct(self, coarse: Array, estimate: Array) -> None:
        """Improve an estimate in place, with each pixel's maps weighed by its posterior."""
        geometry, (regions, shares) = self.view.geometry, self.view.regions(estimate[0])
        for plane, fine, maps in zip(coarse, estimate, self.matrices, strict=False):
            changes = Features.of(geometry, plane, fine).mapped(maps, regions, shares)
            fine += geometry.blended(changes, plane.shape)


class _Example:
    """One plane of a pair, with its estimate so far and the region of each pixel."""

    def __init__(
        self, geometry: Geometry, pair: Pair, estimate: Array, regions: Array, plane: int
    ) -> None:
        self._geometry, self._estimate, self._regions = geometry, estimate[plane], regions
        self._coarse, self._fine, self._half = pair.coarse[plane], pair.fine[plane], pair.half

    def rows(self) -> tuple[Array, Array, Array]:
        """Return for each pixel its features, what its window misses, and its region and half."""
        self._features = Features.of(self._geometry, self._coarse, self._estimate)
        labels = self._regions[:, 0] + REGIONS * np.resize(self._half, len(self._regions))
        return self._features.rows(), self._geometry.windows(self._fine - self._estimate), labels

    def correct(self, maps: Array) -> None:
        changes = self._features.mapped(maps, self._regions, np.ones(self._regions.shape, "f4"))
        self._estimate += self._geometry.blended(changes, self._coarse.shape)


def _moments(examples: Sequence[_Example]) -> Array:
    features, misses, labels = map(np.concatenate, zip(*map(_Example.rows, examples), strict=True))
    sums = moments_of(features, misses, labels, 2 * REGIONS)
    return sums.reshape(2, REGIONS, *sums.shape[1:])
