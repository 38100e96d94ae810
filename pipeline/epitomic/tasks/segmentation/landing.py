"""Where the patches of a block land on a view's epitome, and tags carried through that."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.transfer import Reader
from epitomic.model.matcher import QUICK, matcher_of
from epitomic.model.scoring import Block
from epitomic.tasks.segmentation.pyramid import reduce, shrunk
from epitomic.tasks.segmentation.views import STRIDE, View, margins_of, measure

_SHARPNESS = 0.4  # neighbouring pixels are not independent, so posteriors are softened


class Landing:
    """Matches (component, z, y, x) maps at the view's level. 2-D ones may have frames before z."""

    def __init__(self, view: View, maps: Array) -> None:
        patch, matcher = view.epitome.patch_size, matcher_of(view.epitome, -1)
        self.view, self._atlas, self._shape = view, matcher.atlas, maps.shape[1:]
        self._stride, self._margins = triple((STRIDE,) * len(patch)), margins_of(patch)
        self._overlap = prod(patch) // prod(self._stride)
        measured = measure(maps, view.measurement, patch)
        frames = measured.reshape(-1, *measured.shape[-4:])
        block = Block(frames, matcher.density, view.epitome.brightness_invariant)
        self._matches = matcher.match(block, self._stride, QUICK)
        tiles = self._matches.tiles
        self._grid = tiles.shape[1:]
        self.cells = (*self._shape[:-3], *shrunk(self._grid, 1))
        # Reading needs no pixels, and takes the frames as the planes of one block.
        tiles.values = np.empty(0, np.float32)
        tiles.block = (tiles.shape[0] * tiles.block[0], *tiles.block[1:])

    @cached_property
    def shares(self) -> sparse.csr_array:
        """How much each of `cells`, two levels above the view's, uses each position.

        Every transform of a position covers the same window, so they count as one.
        """
        sides = [min(2, size) for size in self._grid]
        patches = np.arange(self._matches.best.size).reshape(-1, *self._grid)
        ends = [(0, size % side) for size, side in zip(self._grid, sides, strict=True)]
        groups = sliding_window_view(np.pad(patches, [(0, 0), *ends], "edge"), (1, *sides))
        shares, mappings = self._ranked(groups[:, ::2, ::2, ::2].reshape(-1, prod(sides)))
        return self._rows(shares / prod(sides), mappings % self.view.positions)

    def pooled(self, tags: Array, levels: Sequence[int]) -> dict[int, Array]:
        """Return (position, value) tags as maps at ascending levels, two or more above its own."""
        maps = np.ascontiguousarray((self.shares @ tags).T).reshape(-1, *self.cells)
        at, found = self.view.level + 2, {}
        for level in levels:
            found[level] = maps = reduce(maps, level - at)
            at = level
        return found

    def read_pixels(self, tags: Array) -> Array:
        """Return (pixel of the epitome, value) tags as maps at the view's level."""
        reader = Reader(self._atlas, [tags.reshape(*self._atlas.shape, -1) / self._overlap])
        votes = reader.read(self._matches, np.ones(self._matches.best.shape, "f4"), _SHARPNESS)
        maps = np.moveaxis(votes.reshape(*self._shape[:-3], -1, *votes.shape[1:]), -1, 0)
        sides = zip(self._margins, self._shape[-3:], strict=True)
        z, y, x = (slice(at, at + size) for at, size in sides)
        return np.ascontiguousarray(maps[..., z, y, x])

    def carriers(self, points: Array) -> sparse.csr_array:
        """Return `read_pixels` at (axis, point) pixels as a matrix: its transpose writes."""
        stride, grid, margins = np.array([self._stride, self._grid, self._margins])[..., None]
        last, within = np.divmod((points >> self.view.level) + margins, stride)
        back = np.indices(np.floor_divide(self._atlas.patch, self._stride).tolist()).reshape(3, -1)
        cells = last[:, None] - back[..., None]  # (axis, patch that covers it, point)
        inside = ((cells >= 0) & (cells < grid[..., None])).all(0).T
        patches = np.subtract.outer(*(_flat(each, self._grid) for each in (last, back))) * inside
        sheets = self._atlas.pixels
        offsets = np.add.outer(_flat(within, sheets.shape), _flat(back * stride, sheets.shape))
        shares, mappings = self._ranked(patches)
        shares *= (inside / np.float32(self._overlap))[..., None]
        pixels = sheets.take(self._atlas.corners.take(mappings) + offsets[..., None])
        return self._rows(shares, pixels)

    @cached_property
    def _posterior(self) -> Array:
        return self._matches.posterior(_SHARPNESS)

    def _ranked(self, patches: Array) -> tuple[Array, Array]:
        """Return the shares and mappings of some patches, with a last axis of ranks."""
        both = (self._posterior, self._matches.ranking.mappings)
        shares, mappings = (each.reshape(-1, each.shape[4]).take(patches, axis=0) for each in both)
        return shares, mappings

    def _rows(self, values: Array, columns: Array) -> sparse.csr_array:
        """Return a matrix with a row for each index of the values' first axis."""
        ends = np.arange(len(values) + 1, dtype=np.int32) * prod(values.shape[1:])
        entries = (values.ravel(), columns.astype(np.int32, copy=False).ravel(), ends)
        return sparse.csr_array(entries, shape=(len(values), self.view.positions))


def _flat(steps: Array, shape: tuple[int, ...]) -> Array:
    """Return how far (axis, ...) steps go in a flat array."""
    return np.asarray((steps[0] * shape[1] + steps[1]) * shape[2] + steps[2])
