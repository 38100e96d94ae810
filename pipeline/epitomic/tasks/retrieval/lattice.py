"""Describing boxes cell by cell, to compare them more closely than a scan can."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.tasks.retrieval.grids import Places
from epitomic.tasks.retrieval.index import Index
from epitomic.tasks.retrieval.vocabulary import unit

_MOST_CELLS = {1: 8, 2: 5, 3: 3}  # along an axis
_MOST_POINTS = 2500
_AT_ONCE = 256


@dataclass(frozen=True)
class Lattice:
    """The cells that a box is cut into, and the points at which it is sampled."""

    cells: Triple
    points: Triple

    @classmethod
    def over(cls, size: Array, index: Index) -> Self:
        """Cells are at least about a patch wide, with a point for each patch that is kept."""
        grids, ndim = index.grids, index.spatial_ndim
        size = np.minimum(size, grids.largest)
        cells = np.rint(size / grids.patch).clip(1, _MOST_CELLS[ndim]).astype(int)
        most = int((_MOST_POINTS / prod(cells)) ** (1 / ndim))
        each = np.ceil(size / cells / grids.finest).clip(1, most).astype(int)
        return cls(triple(tuple(cells)), triple(tuple(cells * each)))

    def describe(self, index: Index, numbers: Array, boxes: Array) -> Array:
        """Return (image, cell, trait) for a box in each of some images."""
        parts = [slice(at, at + _AT_ONCE) for at in range(0, len(numbers), _AT_ONCE)]
        sampled = (
            index.grids.sample(index.positions, numbers[at], boxes[at], self.points) for at in parts
        )
        return np.concatenate([index.vocabulary.describe(each, self.cells) for each in sampled])


def described(index: Index, numbers: Array, places: Places) -> Array:
    boxes = places.boxes(numbers, index.grids.spaces)
    return Lattice.over(places.size, index).describe(index, numbers, boxes)


def in_context(index: Index, numbers: Array, places: Places) -> Array:
    """Describe boxes with half a patch around them, by how each differs from the others."""
    wider = Places(places.centres, places.size + index.grids.patch)
    rows = unit(described(index, numbers, wider))
    return unit(rows - rows.mean(0))


def as_wholes(index: Index, cells: Array) -> Array:
    """Describe whole images by what lies where, and as much by what they hold wherever it lies."""
    overall = np.sqrt((cells**2).mean(1)) - np.sqrt(index.frequency @ index.vocabulary.traits)
    arranged = cells - np.sqrt(index.frequency @ index.vocabulary.traits)
    return unit(np.hstack([unit(arranged), unit(overall)]))
