"""A hole covered by overlapping copies of known patches, which an epitome helps to find."""

from math import prod

import numpy as np
from scipy import ndimage

from epitomic.kernels.arrays import Array, Triple, triple, window_sums
from epitomic.model.crops import finest_matcher, landings
from epitomic.model.epitome import Epitome
from epitomic.model.groups import patches_at

_BRIGHTNESS = 0.3  # how much a difference of means counts, since `laid` takes most of it out
_FOLLOWING = 0.7  # of its misfit is charged to a copy that continues its neighbour's
_JITTERS = (1, 6)  # pixels by which a source is moved at random
_AT_ONCE = 2**11  # pieces


class Quilt:
    """Pieces lie half a patch apart. Each has a shift, from where it lies to what it copies."""

    def __init__(self, values: Array, patch: Triple, epitome: Epitome) -> None:
        """Some patch of the (z, y, x, channel) values must be whole."""
        self._values, self._patch, self._epitome = values, patch, epitome
        self._planes, self._rng = _planes(values), np.random.default_rng(0)
        self._whole = ~window_sums(np.isnan(values[..., 0]), patch)
        self._stride = triple(tuple(max(1, side // 2) for side in patch))
        self._last = np.subtract(self._whole.shape, 1)
        grid = np.moveaxis(np.indices(-(-self._last // self._stride) + 1), 0, -1)
        firsts = np.minimum(grid * self._stride, self._last)
        self._used = ~self._whole[*np.moveaxis(firsts, -1, 0)]
        self._firsts, self._shifts = firsts[self._used], np.zeros_like(firsts)
        self._sources = self._index()

    def _index(self) -> Array:
        """Return for each mapping of the epitome a whole patch that lands there, or else any."""
        firsts = np.argwhere(self._whole)
        even = (firsts % np.maximum(np.floor_divide(self._stride, 2), 1) == 0).all(1)
        firsts = self._rng.permutation(firsts[even] if even.any() else firsts)
        mappings = landings(self._epitome, self._values, self._patch, firsts)
        sources = np.resize(firsts, (len(finest_matcher(self._epitome).atlas.corners), 3))
        for ranked in mappings.T[::-1]:  # the best are written last
            distinct, at = np.unique(ranked, return_index=True)
            sources[distinct] = firsts[at]
        return sources

    def inherit(self, coarse: "Quilt") -> None:
        """Take twice the shift of the piece at the same place in the halved block."""
        places = (self._firsts - np.divide(self._patch, 2)) / 2 / self._stride
        places = (places + 0.5).astype(int).clip(0, np.subtract(coarse._used.shape, 1))
        sources = (self._firsts + 2 * coarse._shifts[*places.T]).clip(0, self._last)
        self._shifts[self._used] = sources - self._firsts

    def improve(self, guess: Array) -> None:
        """Give each piece the best of its own shift, its neighbours', and those of the epitome."""
        own, long = self._shifts[self._used], np.greater(self._patch, 1)
        moves = [(by, axis) for axis in np.flatnonzero(long) for by in (1, -1)]
        following = [np.roll(self._shifts, *move)[self._used] for move in moves]
        mappings = landings(self._epitome, guess, self._patch, self._firsts)
        others = [own, *(self._sources[mappings.T] - self._firsts)]
        others += [own + long * self._rng.integers(-by, by + 1, own.shape) for by in _JITTERS]
        sources = (self._firsts + np.array(following + others)).clip(0, self._last)
        charges = np.array([_FOLLOWING] * len(following) + [1] * len(others))[:, None]
        planes = _planes(guess)
        for start in range(0, len(own), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            wanted = patches_at(planes, self._patch, self._firsts[some])
            best = (charges * [self._misfit(each, wanted) for each in sources[:, some]]).argmin(0)
            own[some] = sources[:, some][best, np.arange(len(best))] - self._firsts[some]
        self._shifts[self._used] = own

    def _misfit(self, sources: Array, wanted: Array) -> Array:
        errors = patches_at(self._planes, self._patch, sources) - wanted
        brightness = (errors.sum(2) ** 2).sum(0) / prod(self._patch)
        misfit = np.einsum("cpi,cpi->p", errors, errors) - (1 - _BRIGHTNESS) * brightness
        return np.where(self._whole[*sources.T], misfit, np.inf)

    def laid(self, guess: Array, crispness: float) -> Array:
        """Return the block with the pieces blended into its hole, in the broad shades of a guess.

        The higher `crispness` is, the less a piece counts away from its middle.
        """
        sources = self._firsts + self._shifts[self._used]
        usable = self._whole[*sources.T]  # an inherited one may not be
        firsts, sources = self._firsts[usable], sources[usable]
        sums, weights = np.zeros(guess.shape), np.zeros((*guess.shape[:3], 1))
        window = np.einsum("z,y,x->zyx", *(np.hanning(side + 2)[1:-1] for side in self._patch))
        for offset, weight in np.ndenumerate(window**crispness):
            here = tuple((firsts + offset).T)
            sums[here] += weight * self._values[*(sources + offset).T]
            weights[here] += weight
        change = np.divide(sums, weights, out=guess.copy(), where=weights > 0) - guess
        change -= ndimage.gaussian_filter(change, [*np.subtract(self._patch, 1) / 2, 0], truncate=3)
        return np.where(np.isnan(self._values), guess + change, guess)


def _planes(values: Array) -> Array:
    return np.moveaxis(np.nan_to_num(values), 3, 0).astype(np.float32, order="C")
