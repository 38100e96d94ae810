"""Distances from strokes along paths that avoid edges."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from epitomic.kernels.arrays import Array

_STEEPNESS = 1.5  # so that one large step costs more than several small ones
_FLAT = 0.1  # the cost of a step over flat ground, as a share of the mean cost of change
_NEIGHBORS = (
    (np.s_[:, 1:], np.s_[:, :-1], 1.0),
    (np.s_[1:], np.s_[:-1], 1.0),
    (np.s_[1:, 1:], np.s_[:-1, :-1], 2**0.5),
    (np.s_[1:, :-1], np.s_[:-1, 1:], 2**0.5),
)


class Terrain:
    """A (y, x, channel) image as a graph, in which an average step costs about 1."""

    def __init__(self, image: Array) -> None:
        index = np.arange(image[..., 0].size, dtype=np.int32).reshape(image.shape[:2])
        parts = [
            (index[a], index[b], np.square(image[a] - image[b]).sum(2), 0 * index[a] + length)
            for a, b, length in _NEIGHBORS
        ]
        here, there, change, lengths = (
            np.concatenate([each.ravel() for each in kind]) for kind in zip(*parts, strict=True)
        )
        change = np.nan_to_num(change) ** (_STEEPNESS / 2)
        costs = change / (change.mean() or 1.0) + _FLAT * lengths
        self._graph = sparse.csr_array((costs, (here, there)), (index.size, index.size))

    def distance(self, seeds: Array) -> Array:
        """Return each pixel's distance from the nearest of some boolean seeds."""
        found = csgraph.dijkstra(self._graph, False, np.flatnonzero(seeds), min_only=True)
        return np.asarray(found).reshape(seeds.shape)
