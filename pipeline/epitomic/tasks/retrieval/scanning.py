"""One pass over every code of an index."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import TypeVar

import numpy as np

from epitomic.kernels.arrays import LANES, Array, Triple, flat, scratch, triple
from epitomic.kernels.retrieval_scan import Window, add_up, room_for, scan
from epitomic.kernels.threads import parallel_map, split
from epitomic.progress import report
from epitomic.tasks.retrieval.grids import CODES_AT_ONCE, Grids, Places
from epitomic.tasks.retrieval.items import SPARSEST

Batch = TypeVar("Batch")

PARTS: dict[int, Triple] = {1: (1, 1, 16), 2: (1, 4, 4), 3: (2, 2, 4)}  # of a box, one to a lane
_BAND = 2**18  # codes; a larger frame is scanned in bands, to bound the memory


def totals(grids: Grids, codes: Array, weights: Array) -> Array:
    """Return the sum of each frame's weights."""
    sums = np.empty(len(grids.spaces))

    def add(frames: slice) -> None:
        add_up(codes, grids.starts[frames.start :], weights, sums[frames])

    _each(add, split(len(sums), len(codes) // CODES_AT_ONCE))
    return sums


def best_boxes(grids: Grids, codes: Array, weights: Array, size: Array) -> tuple[Array, Places]:
    """Return the best score of a box in each frame, and where it lies.

    `weights` are (code, part). A box scores the sum, over its parts, of the average weight of the
    patches centred there.
    """
    found, table = np.empty((len(grids.spaces), 4)), flat(weights / 4)
    size = np.minimum(size, grids.largest)
    slider = cache(partial(_Slider, grids, codes, table, size))

    def run(numbers: Array) -> None:
        found[numbers] = slider(int(grids.strides[numbers[0]])).best(numbers)

    _each(run, grids.batches)
    return found[:, 0], Places(found[:, 1:], size)


def densest_boxes(grids: Grids, codes: Array, weights: Array, size: Array) -> tuple[Array, Places]:
    """As `best_boxes`, for the average of one weight for each code. A box's middle counts most."""
    z, y, x = (np.sin(np.pi * (np.arange(n) + 0.5) / n) for n in PARTS[len(grids.patch_size)])
    taper = (z[:, None, None] * y[:, None] * x).ravel()
    return best_boxes(grids, codes, np.outer(weights, taper / taper.sum()), size)


class _Slider:
    """Scans the frames of one stride."""

    def __init__(self, grids: Grids, codes: Array, table: Array, size: Array, stride: int) -> None:
        self._grids, self._codes, ndim = grids, codes, len(grids.patch_size)
        cell, spatial = min(2, SPARSEST // stride), np.arange(3) >= 3 - ndim
        self._cell = np.array([1, cell, cell])
        self._spacing = np.where(spatial, stride * self._cell, 1)
        lanes = np.indices(PARTS[ndim]).reshape(3, LANES)
        z, y, x = map(_taps, size, self._spacing, lanes)
        margin = triple(tuple(-(-(np.array(grids.patch) // 2) // self._spacing)))
        lengths = (len(z), len(y), len(x))
        self._window = Window(table, cell, (flat(z), flat(y), flat(x)), lengths, margin)
        self._to_centre = (grids.patch + size - np.where(spatial, stride, 1)) / 2

    def best(self, numbers: Array) -> Array:
        layout = np.column_stack([self._grids.starts[numbers], self._grids.shapes[numbers]])
        large = self._grids.sizes[numbers] > _BAND
        if large.any():
            found = np.array([self._in_bands(row) for row in layout])
        else:
            found = self._scan(layout)
        found[:, 1:] = found[:, 1:] * self._spacing + self._to_centre
        return found

    def _scan(self, layout: Array) -> Array:
        found, cells = np.empty((len(layout), 4)), scratch(room_for(layout[:, 1:], self._window))
        scan(self._codes, layout, self._window, cells, found)
        return found

    def _in_bands(self, row: Array) -> Array:
        """Cut a frame along its first axis, with enough overlap that one band holds each box."""
        axis = 3 - len(self._grids.patch_size)
        length, line, cell = row[1 + axis], prod(row[2 + axis :]), self._cell[axis]
        overlap = self._window.size[axis] * cell
        firsts = np.arange(0, length, max(overlap, _BAND // line // cell * cell))
        bands = np.tile(row, (len(firsts), 1))
        bands[:, 0] += firsts * line
        bands[:, 1 + axis] = np.minimum(np.append(firsts[1:], length) + overlap, length) - firsts
        found = self._scan(bands)
        found[:, 1 + axis] += firsts // cell
        return np.asarray(found[found[:, 0].argmax()])


def _taps(side: int, spacing: int, parts: Array) -> Array:
    """Return (cell, lane): each cell's share of each lane's part of a side."""
    cells, width = np.arange(-(-side // spacing))[:, None] * spacing, side / (parts.max() + 1)
    overlap = np.minimum(cells + spacing, (parts + 1) * width) - np.maximum(cells, parts * width)
    return np.asarray(overlap.clip(0) / width)


def _each(function: Callable[[Batch], None], batches: Sequence[Batch]) -> None:
    for done, _ in enumerate(parallel_map(function, batches), 1):
        report("Searching", done / len(batches))
