"""EM by search, on a sample of tiles in which each patch carries its best positions along."""

from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple, corners, triple, window_sums
from epitomic.kernels.search import Effort, Matches, Searcher, Tiles
from epitomic.kernels.seeds import plant_seeds
from epitomic.kernels.threads import parallel_map, split
from epitomic.kernels.transfer import Writer
from epitomic.model.em import Estimate
from epitomic.model.gaussian import Gaussian
from epitomic.model.sampling import Sample
from epitomic.model.scoring import Statistics, make_table, with_feature

# Early on, "heat" softens posteriors and steers patches to idle positions, so that none dies.
_COOLING = 0.75  # per iteration
_SOFTENING = 9.0
_STEERING = 6.0  # nats for each e-fold of usage
_IDLE = 0.05  # of the average usage; anything less counts as this much
_LOOK_AHEAD = 0.9  # EM creeps, so each E-step is taken this many steps further on
_INERTIA = 1.0  # each pixel's own moments count as this many observations
_PARTS = 16  # fixed, so that results do not depend on the number of cores


class FastEM:
    """The E-step, under a flat prior: a learned one would starve the rarer positions."""

    def __init__(
        self, sample: Sample, features: Array, density: Gaussian, patch: Triple, *, heat: float
    ) -> None:
        size, there = triple(features.shape[1:4]), sample.there
        observed = window_sums(np.moveaxis(there, 0, -1).astype(np.float32), patch)
        observed = np.moveaxis(observed, -1, 0) * sample.inside(corners(size, patch), patch)
        self._weight = np.ascontiguousarray(observed > 0, np.float32)
        self._log_unit = float(observed.sum(dtype=float)) * density.log_unit
        self._gaps = bool((there != sample.inside(size)).any())
        self._tiles = Tiles(with_feature(features, there) if self._gaps else features, patch)
        self._matches = Matches.none(self._tiles)
        self._density, self._patch, self._heat = density, patch, heat
        self._earlier: Array | None = None

    def expect(self, estimate: Estimate) -> Statistics:
        iteration, positions = len(estimate.history), prod(estimate.usage.shape)
        heat = self._heat * _COOLING**iteration
        steering = -_STEERING * heat * np.log(estimate.usage * positions + _IDLE)
        moments = self._look_ahead(estimate.moments)
        if iteration % 2 == 0:
            self._seeds = plant_seeds(self._density.centres(moments), self._patch)
        table = make_table(self._density, moments, steering, self._patch, gaps=self._gaps)
        searcher = Searcher(table, self._seeds)
        writer = Writer(table.shape, table.n_features, self._patch)
        directions = (iteration % 2 == 1,) if iteration else (True, False)

        def sums_of(part: slice) -> Array:
            for backwards in directions:
                searcher.sweep(self._tiles, self._matches, Effort(backwards, seed=True), part)
            sharpness = 1 / (1 + _SOFTENING * heat)
            return writer.write(self._tiles, self._matches, self._weight, sharpness, part)

        parts = split(len(self._weight), _PARTS)
        sums, usage = writer.unpack(np.asarray(sum(parallel_map(sums_of, parts))))
        steered = (self._matches.log_sum(slice(None)) * self._weight).sum()
        flat = steered - (usage * (steering + np.log(positions))).sum() - self._log_unit
        inertia = _INERTIA * with_feature(estimate.moments, np.ones(table.shape))
        found = Statistics.of(sums, usage, flat, self._patch, gaps=self._gaps)
        return found + Statistics(inertia, np.zeros(table.shape), 0.0)

    def _look_ahead(self, moments: Array) -> Array:
        earlier, self._earlier = self._earlier, moments
        return moments if earlier is None else self._density.ahead(earlier, moments, _LOOK_AHEAD)
