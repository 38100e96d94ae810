"""An epitome made ready to match blocks of pixels, as every task begins by doing."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from epitomic.kernels.alike import find_alike
from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.exact import ExactPass
from epitomic.kernels.search import Effort, Matches, Searcher, Tiles
from epitomic.kernels.seeds import plant_seeds
from epitomic.kernels.table import Table
from epitomic.model.epitome import Epitome
from epitomic.model.gaussian import Gaussian
from epitomic.model.scoring import Block, make_table

# The first sweep finds good positions; the second passes them back, and gathers their peers.
_SWEEPS = (Effort(False, seed=True, budget=64), Effort(True, reach=3.0, budget=160))


@dataclass(frozen=True)
class Found:
    """For each patch of a block, (z, y, x): its best position in raster order, and its evidence."""

    position: Array
    log_likelihood: Array


class ExactMatcher:
    """Tries every position."""

    def __init__(self, epitome: Epitome) -> None:
        self.patch, self.shape = triple(epitome.patch_size), triple(epitome.shape)
        self.density = Gaussian.of_epitome(*epitome.as_volumes())
        self.moments = self.density.moments(*epitome.as_volumes())
        least = np.finfo(np.float64).tiny
        self._log_prior = np.log(np.maximum(epitome.prior, least)).reshape(self.shape)
        self._tables = {gaps: self._table(gaps) for gaps in (False, True)}

    def match(self, values: Array) -> Found:
        """Match a (z, y, x, channel) block."""
        block = Block.of(values, self.density, self.patch)
        position, log_sum = self._best(block)
        log_likelihood = log_sum - block.observed * np.float64(self.density.log_unit)
        return Found(position, np.where(block.observed > 0, log_likelihood, 0.0))

    def _best(self, block: Block) -> tuple[Array, Array]:
        evidence = ExactPass(self._tables[block.gaps], block.features).evidence()
        return evidence.position, evidence.log_sum

    def _table(self, gaps: bool) -> Table:
        return make_table(self.density, self.moments, self._log_prior, self.patch, gaps=gaps)


class Matcher(ExactMatcher):
    """Searches for the few positions that matter."""

    def __init__(self, epitome: Epitome) -> None:
        super().__init__(epitome)
        seeds = plant_seeds(self.density.centres(self.moments), self.patch)
        mean, variance = epitome.as_volumes()
        typical = self.density.moments(mean, variance / 2)
        alike = find_alike(self._tables[False], seeds, typical)
        self._searchers = {gaps: Searcher(t, seeds, alike) for gaps, t in self._tables.items()}

    def search(self, values: Array) -> Matches:
        """Return the best few positions of each patch in a (z, y, x, channel) block."""
        return self._search(Block.of(values, self.density, self.patch))

    def _search(self, block: Block) -> Matches:
        tiles = Tiles(block.features[None], self.patch)
        matches = Matches.none(tiles)
        for effort in _SWEEPS:
            self._searchers[block.gaps].sweep(tiles, matches, effort)
        return matches

    def _best(self, block: Block) -> tuple[Array, Array]:
        matches = self._search(block)
        return matches.positions[0, ..., 0], matches.log_sum(0)


_matchers: WeakKeyDictionary[Epitome, Matcher] = WeakKeyDictionary()


def matcher_of(epitome: Epitome) -> Matcher:
    """Return an epitome's matcher, which is built once and lives as long as it does."""
    if epitome not in _matchers:
        _matchers[epitome] = Matcher(epitome)
    return _matchers[epitome]
