"""A hole covered by overlapping copies of known patches, which an epitome helps to find."""

from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple, window_sums
from epitomic.model.epitome import Epitome
from epitomic.model.groups import patches_at
from epitomic.tasks.inpainting.epitomes import finest_matcher, landings

_BRIGHTNESS = 0.3  # how much a difference of means counts, since `laid` takes it out
_FOLLOWING = 0.7  # of its misfit is charged to a copy that continues its neighbour's
_JITTERS = (1, 6)  # pixels by which a source is moved at random
_ANYWHERE = 4  # sources that are tried at random
_REPEATING = 1.0  # what each earlier copy of a source adds to its charge, if there are enough
_INDEXED = 2**14  # patches
_TURNS = 8
_AT_ONCE = 2**11  # pieces


class Quilt:
    """Pieces lie half a patch apart. Each has a shift, from where it lies to what it copies."""

    def __init__(self, values: Array, patch: Triple, epitome: Epitome) -> None:
        """Some patch of the (z, y, x, channel) values must be whole."""
        self._values, self._patch, self._epitome = values, patch, epitome
        self._low, self._range = np.nanmin(values), np.ptp(values[~np.isnan(values)]) or 1.0
        self._planes, self._rng = self._as_planes(values), np.random.default_rng(0)
        self._whole = ~window_sums(np.isnan(values[..., 0]), patch)
        self._stride = triple(tuple(max(1, side // 2) for side in patch))
        self._last = np.subtract(self._whole.shape, 1)
        grid = np.moveaxis(np.indices((-(-self._last // self._stride) + 1).tolist()), 0, -1)
        firsts = np.minimum(grid * self._stride, self._last)
        self._used = ~self._whole[*np.moveaxis(firsts, -1, 0)]
        self._firsts, self._shifts = firsts[self._used], np.zeros_like(firsts)
        self._sources = self._index()

    def _index(self) -> Array:
        """Return for each mapping of the epitome a whole patch that lands there, or else any."""
        firsts = np.argwhere(self._whole)
        firsts = self._rng.choice(firsts, min(len(firsts), _INDEXED), replace=False)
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
        """Give each piece its best source, in turns, so that later ones avoid repeating others."""
        sources, charges = self._proposals(guess)
        planes, chosen = self._as_planes(guess), np.empty_like(self._firsts)
        copies = np.zeros(self._used.shape)  # of each part of the block so far
        repeating = _REPEATING * min(1, np.mean(self._whole) / np.mean(self._used))
        turns = max(_TURNS, len(chosen) // _AT_ONCE)
        for some in np.array_split(self._rng.permutation(len(chosen)), turns):
            wanted, own = patches_at(planes, self._patch, self._firsts[some]), sources[:, some]
            misfits = np.array([self._misfit(each, wanted) for each in own]) * charges[:, None]
            misfits *= 1 + repeating * copies[*np.moveaxis(own // self._stride, 2, 0)]
            chosen[some] = own[misfits.argmin(0), np.arange(len(some))]
            np.add.at(copies, tuple((chosen[some] // self._stride).T), 1)
        self._shifts[self._used] = chosen - self._firsts

    def _proposals(self, guess: Array) -> tuple[Array, Array]:
        """Return (proposal, piece, 3) sources, and the share of its misfit that each is charged."""
        own, long = self._firsts + self._shifts[self._used], np.greater(self._patch, 1)
        moves = [(by, axis) for axis in np.flatnonzero(long) for by in (1, -1)]
        following = [self._firsts + np.roll(self._shifts, *move)[self._used] for move in moves]
        alike = self._sources[landings(self._epitome, guess, self._patch, self._firsts).T]
        near = [own + long * self._rng.integers(-by, by + 1, own.shape) for by in _JITTERS]
        others = [own, *alike, *near, *self._rng.choice(self._sources, (_ANYWHERE, len(own)))]
        charges = np.array([_FOLLOWING] * len(following) + [1] * len(others))
        return np.array(following + others).clip(0, self._last), charges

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
        copies = patches_at(self._planes, self._patch, sources)
        shades = (patches_at(self._as_planes(guess), self._patch, firsts) - copies).mean(
            2, keepdims=True
        )
        copies = np.moveaxis(copies + shades, (2, 0), (0, 2))
        sums, weights = np.zeros(guess.shape), np.zeros((*guess.shape[:3], 1))
        window = np.einsum("z,y,x->zyx", *(np.hanning(side + 2)[1:-1] for side in self._patch))
        for (offset, weight), pixels in zip(np.ndenumerate(window**crispness), copies, strict=True):
            here = tuple((firsts + offset).T)
            sums[here] += weight * pixels
            weights[here] += weight
        laid = sums / np.where(weights > 0, weights, 1) * self._range + self._low
        return np.where(np.isnan(self._values) & (weights > 0), laid, guess)

    def _as_planes(self, values: Array) -> Array:
        """Return (channel, z, y, x) in units that float32 can square."""
        standard = np.nan_to_num(values - self._low) / self._range
        return np.ascontiguousarray(np.moveaxis(standard, 3, 0), np.float32)
