"""Describing boxes cell by cell, to compare them more closely than a scan can."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.kernels.retrieval_pool import pool
from epitomic.tasks.retrieval.example import Example
from epitomic.tasks.retrieval.grids import Places
from epitomic.tasks.retrieval.index import Index
from epitomic.tasks.retrieval.vocabulary import unit

_MOST_CELLS = {1: 8, 2: 5, 3: 3}  # along an axis
_MOST_POINTS = 2500
_OVERALL = 1.25


@dataclass(frozen=True)
class Points:
    """A lattice, laid over some boxes."""

    lattice: "Lattice"
    positions: Array
    lines: tuple[Array, Array, Array]

    def by_cell(self, table: Array, cells: Triple | None = None) -> Array:
        """Return (box, cell, column) averages of a table. Roots keep one from drowning the rest."""
        cells = cells or self.lattice.cells
        sums = np.empty((len(self.lines[0]), prod(cells), table.shape[1]), np.float32)
        pool(self.positions, self.lines, cells, table, sums)
        sums *= prod(cells) / prod(self.lattice.points)
        return np.sqrt(sums, out=sums)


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

    def in_boxes(self, index: Index, numbers: Array, places: Places) -> Points:
        boxes = places.boxes(numbers, index.grids.spaces)
        return Points(self, index.positions, index.grids.lines(numbers, boxes, self.points))

    def in_example(self, example: Example) -> Points:
        return Points(self, example.positions, example.lines(self.points))


def usual(index: Index, table: Array) -> Array:
    """Describe a cell that holds a little of everything."""
    return np.asarray(np.sqrt(index.frequency @ table))


def in_context(index: Index, numbers: Array, places: Places) -> Array:
    """Describe boxes with half a patch around them, by how each differs from the others."""
    wider = Places(places.centres, places.size + index.grids.patch)
    points = Lattice.over(wider.size, index).in_boxes(index, numbers, wider)
    rows = unit(points.by_cell(index.vocabulary.traits))
    return unit(rows - rows.mean(0))


def as_wholes(index: Index, points: Points) -> Array:
    """Describe whole images by what lies where, and by what they hold wherever it lies."""
    traits, words = index.vocabulary.traits, index.vocabulary.words
    arranged = unit(points.by_cell(traits) - usual(index, traits))
    overall = unit(points.by_cell(words, (1, 1, 1)) - usual(index, words))
    return unit(np.hstack([arranged, _OVERALL * overall]))
