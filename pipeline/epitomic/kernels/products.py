"""The exact E-step for patches with a free offset, as matrix products.

The best offset depends on both the patch and the mapping, so sliding sums do not apply.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from epitomic.kernels.arrays import Array, corners
from epitomic.kernels.sweep import FLATTEST
from epitomic.kernels.table import Table

_SCORES_AT_ONCE = 2**20


class ProductPass:
    """Like `SlidingPass`, given the three (z, y, x, feature) terms that `Tiles` describes."""

    def __init__(self, table: Table, terms: Sequence[Array]) -> None:
        self._table, atlas = table, table.atlas
        window = (*atlas.patch, table.n_features)
        self._patches = [sliding_window_view(term, window)[:, :, :, 0] for term in terms]
        self._shape = corners(terms[0].shape[:3], atlas.patch)
        firsts = np.unravel_index(atlas.corners, atlas.pixels.shape)
        self._pixels = sliding_window_view(atlas.pixels, atlas.patch)[firsts].reshape(
            len(table.bias), -1
        )
        self._natural = table.natural.reshape(-1, table.n_features)[self._pixels]
        best, log_sum = [], []
        for _, _, scores, _ in self._batches():
            peak = scores.max(1, keepdims=True)
            best.append(scores.argmax(1))
            log_sum.append(peak[:, 0] + np.log(np.exp(scores - peak).sum(1)))
        self.best = np.concatenate(best).reshape(1, *self._shape)
        self.log_sum: Array = np.concatenate(log_sum).reshape(1, *self._shape)

    def sums(self, weight: Array) -> tuple[Array, Array]:
        windows, usage = np.zeros(self._natural.shape), np.zeros(len(self._natural))
        for batch, terms, scores, offsets in self._batches():
            shares = np.exp((scores - self.log_sum.ravel()[batch, None]).clip(min=-60))
            shares *= weight.ravel()[batch, None]
            usage += shares.sum(0)
            for term in terms:
                windows += (shares.T @ term).reshape(windows.shape)
                shares *= offsets
        return self._table.atlas.fold(windows, self._pixels), usage

    def _batches(self) -> Iterator[tuple[Array, list[Array], Array, Array]]:
        """Yield patches' numbers and terms, and their scores and offsets under each mapping."""
        natural, count = self._natural.reshape(len(self._natural), -1), int(np.prod(self._shape))
        size = max(1, _SCORES_AT_ONCE // max(natural.shape))
        for start in range(0, count, size):
            batch = np.arange(start, min(start + size, count))
            firsts = np.unravel_index(batch, self._shape)
            terms = [patches[firsts].reshape(len(batch), -1) for patches in self._patches]
            plain, slope, curve = (term @ natural.T for term in terms)
            offsets = slope / (FLATTEST - 2 * curve)
            yield batch, terms, plain + self._table.bias + offsets * slope / 2, offsets
