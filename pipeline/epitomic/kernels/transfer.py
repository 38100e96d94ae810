"""Carrying values through matches: from patches onto the epitome, and from it back onto images."""

import numpy as np

from epitomic.kernels.arrays import Array, Triple, flat, folded, scratch, shaped, triple, unrolled
from epitomic.kernels.jit import kernel, step
from epitomic.kernels.search import Matches, Tiles
from epitomic.kernels.simd import LANES, at, exp2, fma, load, minimum, put, splat, store, total
from epitomic.kernels.windows import Windows, add_window, copy_window, torus_windows, windows_of

_FAINTEST = 0.01  # smaller shares of a posterior are not worth a pass over the patch


def _ranks(matches: Matches) -> Array:
    return flat(np.arange(LANES) < matches.positions.shape[4])


class Writer:
    """Adds patches onto a torus, each shared among its matches (equations 6 and 7)."""

    def __init__(self, shape: Triple, n_features: int, patch: Triple) -> None:
        self._shape, self._windows = shape, torus_windows(shape, n_features, patch)
        self._sheet = (
            *(size + side - 1 for size, side in zip(shape, patch, strict=True)),
            n_features,
        )

    def write(
        self, tiles: Tiles, matches: Matches, weight: Array, sharpness: float, part: slice
    ) -> Array:
        """Return the raw sums of some tiles, to be added to others and then unpacked.

        A patch counts `weight` times. Its scores are multiplied by `sharpness` first.
        """
        sums = scratch(self._windows.size + LANES + len(self._windows.starts))
        _write(
            (tiles.values, tiles.windows),
            (matches.positions, matches.scores, _ranks(matches)),
            (sums, self._windows),
            (part.start, part.stop),
            weight,
            sharpness,
            scratch(len(tiles.windows.inside)),
            scratch(LANES),
        )
        return sums

    def unpack(self, sums: Array) -> tuple[Array, Array]:
        """Return the features that landed on each pixel, and each position's usage."""
        usage = shaped(sums[self._windows.size + LANES :], self._shape).astype(np.float64)
        return folded(shaped(sums, self._sheet), self._shape), usage


class Reader:
    """Reads a (z, y, x, value) map on the torus back onto blocks."""

    def __init__(self, values: Array, patch: Triple) -> None:
        self._values, self._patch, self._depth = (
            flat(unrolled(values, patch)),
            patch,
            values.shape[3],
        )
        self._windows = torus_windows(triple(values.shape[:3]), self._depth, patch)

    def read(self, matches: Matches, block: Triple, sharpness: float = 1.0) -> Array:
        """Return, for each pixel of one tile, the sum of the votes of the patches that cover it."""
        windows = windows_of(block, self._depth, self._patch)
        votes = scratch(windows.size)
        _read(
            (self._values, self._windows),
            (matches.positions, matches.scores, _ranks(matches)),
            (votes, windows),
            sharpness,
            scratch(len(windows.inside)),
            scratch(LANES),
        )
        return shaped(votes, (*block, self._depth))


_Found = tuple[Array, Array, Array]


@step
def _posterior(found: _Found, patch: int, sharpness: float, shares: Array) -> None:
    positions, scores, ranks = found
    first = patch * positions.shape[4]
    gaps = minimum(load(scores, first) - splat(at(scores, first)), splat(0.0)) * load(ranks, 0)
    odds = exp2(gaps * splat(sharpness)) * load(ranks, 0)
    store(shares, 0, odds * splat(1 / total(odds)))


@kernel
def _write(
    source: tuple[Array, Windows],
    found: _Found,
    target: tuple[Array, Windows],
    part: tuple[int, int],
    weight: Array,
    sharpness: float,
    patch: Array,
    shares: Array,
) -> None:
    (values, windows), (sums, torus), kept = source, target, found[0].shape[4]
    for tile in range(part[0], part[1]):
        for window in range(len(windows.starts)):
            index = tile * len(windows.starts) + window
            if at(weight, index) == 0:
                continue
            copy_window(values, tile * windows.size + at(windows.starts, window), windows, patch)
            _posterior(found, index, sharpness, shares)
            for rank in range(kept):
                if at(shares, rank) < _FAINTEST:
                    break
                position, share = (
                    at(found[0], index * kept + rank),
                    at(shares, rank) * at(weight, index),
                )
                add_window(sums, at(torus.starts, position), torus.offsets, patch, share)
                usage = torus.size + LANES + position
                put(sums, usage, at(sums, usage) + share)


@kernel
def _read(
    source: tuple[Array, Windows],
    found: _Found,
    target: tuple[Array, Windows],
    sharpness: float,
    patch: Array,
    shares: Array,
) -> None:
    (values, torus), (votes, windows), kept = source, target, found[0].shape[4]
    for index in range(len(windows.starts)):
        _posterior(found, index, sharpness, shares)
        for i in range(len(torus.offsets)):
            vote = splat(0.0)
            for rank in range(kept):
                start = at(torus.starts, at(found[0], index * kept + rank))
                vote = fma(
                    splat(at(shares, rank)), load(values, start + at(torus.offsets, i)), vote
                )
            store(patch, i * LANES, vote * load(windows.inside, i * LANES))
        add_window(votes, at(windows.starts, index), windows.offsets, patch, 1.0)
