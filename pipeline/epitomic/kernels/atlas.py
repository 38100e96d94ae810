"""Every way in which a patch can lie on the torus, as plain windows of one array.

Each transform has a sheet: the torus as seen through that transform, unrolled. A mapping is a
transform and a position, numbered transform × positions + position, and is a window of its sheet.
The kernels therefore know nothing of tori or transforms.
"""

import functools
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple, corners, covering_sums, triple, window_sums
from epitomic.kernels.windows import Windows, layout

Matrix = tuple[tuple[float, ...], ...]  # 3×3: takes a step in the patch to a step on the torus


def _nearest(points: Array) -> Array:
    return np.floor(points + (0.5 + 1e-9)).astype(np.int64)  # halves go up, despite rounding errors


def sheet_bounds(shape: Triple, patch: Triple, matrix: Matrix) -> tuple[Array, Array]:
    """Return the first corner and the size of a transform's sheet."""
    extremes = np.linalg.inv(matrix) * np.subtract(shape, 1)
    low, high = _nearest(extremes.clip(max=0).sum(1)), _nearest(extremes.clip(min=0).sum(1))
    return low, high - low + patch


class Atlas:
    """Under matrix A and position p, pixel i of a patch with centre c lands on the pixel nearest

        A (s + i - c) + c,  where s is the pixel nearest to A⁻¹ p.

    For flips and quarter turns of a square patch, that is the window with its first corner at p.
    """

    def __init__(self, shape: Triple, patch: Triple, matrices: tuple[Matrix, ...]) -> None:
        self.shape, self.patch, self._matrices = shape, patch, np.array(matrices)
        lows, sizes = zip(*(sheet_bounds(shape, patch, each) for each in matrices), strict=True)
        self.sizes, sheet = [triple(size) for size in sizes], triple(tuple(np.max(sizes, axis=0)))
        centre, points = np.subtract(patch, 1) / 2, _points(sheet)
        pixels, firsts = [], []
        for number, (matrix, low) in enumerate(zip(self._matrices, lows, strict=True)):
            pixels.append(self._wrapped(_apply(matrix, points + low - centre) + centre))
            first = _nearest(_apply(np.linalg.inv(matrix), _points(shape))) - low
            firsts.append(number * prod(sheet) + np.ravel_multi_index(first.T, sheet, "clip"))
        self.pixels = np.concatenate(pixels).reshape(-1, *sheet[1:])  # the sheets, stacked along z
        self.corners = np.concatenate(firsts)  # of each mapping's window, flat
        self._windows: dict[int, Windows] = {}
        self._moves: dict[Triple, Array] = {}

    @property
    def n_transforms(self) -> int:
        return len(self.sizes)

    def unroll(self, torus: Array) -> Array:
        """Return the sheets of a (z, y, x, ...) torus."""
        return torus.reshape(-1, *torus.shape[3:]).take(self.pixels, axis=0)

    def fold(self, sheets: Array, pixels: Array | None = None) -> Array:
        """Add (z, y, x, value) sheets, or the part of them with given pixels, onto the torus."""
        index = (self.pixels if pixels is None else pixels).ravel()
        planes = sheets.reshape(len(index), -1).T
        sums = [np.bincount(index, plane, prod(self.shape)) for plane in planes]
        return np.stack(sums, axis=-1).reshape(*self.shape, -1)

    def window_sums(self, torus: Array) -> Array:
        """Return the sum of a (z, y, x) torus under each mapping."""
        sums, placed = window_sums(self.unroll(torus), self.patch), np.empty(self.pixels.shape)
        placed[tuple(map(slice, sums.shape))] = sums
        return placed.take(self.corners)

    def coverage(self, usage: Array) -> Array:
        """Return for each pixel of the torus the total usage of the mappings that cover it."""
        placed = np.bincount(self.corners, usage, self.pixels.size).reshape(self.pixels.shape)
        valid = placed[tuple(map(slice, corners(placed.shape, self.patch)))]
        return self.fold(covering_sums(valid, self.patch))[..., 0]

    def windows(self, n_features: int) -> Windows:
        """Return the layout of each mapping in flat sheets."""
        if n_features not in self._windows:
            sheets = triple(self.pixels.shape)
            self._windows[n_features] = layout(sheets, n_features, self.patch, self.corners)
        return self._windows[n_features]

    def moves(self, stride: Triple) -> Array:
        """Return (mapping, axis, forwards then backwards): where the next patch would lie."""
        if stride not in self._moves:
            steps = np.repeat(np.diag(stride), 2, axis=0) * [[1], [-1], [1], [-1], [1], [-1]]
            positions, moves = _points(self.shape), []
            for number, matrix in enumerate(self._matrices):
                moved = [self._wrapped(positions + step) for step in _apply(matrix, steps)]
                moves.append(np.stack(moved, axis=1) + number * len(positions))
            self._moves[stride] = np.concatenate(moves).astype(np.int32).ravel()
        return self._moves[stride]

    def _wrapped(self, points: Array) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(_nearest(points).T), self.shape, "wrap"))


atlas_of = functools.lru_cache(maxsize=8)(Atlas)


def _points(shape: Triple) -> Array:
    return np.indices(shape).reshape(3, -1).T


def _apply(matrix: Array, points: Array) -> Array:
    return np.asarray(np.einsum("ij,nj->ni", matrix, points))
