"""How coarse pixels relate to fine ones: each is the mean of a block. Arrays are (z, y, x)."""

from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.model.axes import Shape


@dataclass(frozen=True)
class Geometry:
    factors: Shape  # one for each spatial axis

    @property
    def scale(self) -> Triple:
        return triple(self.factors)

    @property
    def margin(self) -> Triple:
        """By how many fine pixels a block's window overlaps each neighbour."""
        return triple(tuple(by // 2 for by in self.scale))

    @property
    def window(self) -> Triple:
        return triple(tuple(by + by // 2 * 2 for by in self.scale))

    def blocks(self, fine: Array) -> Array:
        """Return (z, y, x, pixel) for the whole blocks."""
        counts = np.floor_divide(fine.shape, self.scale)
        whole = fine[tuple(map(slice, counts * self.scale))]
        split = whole.reshape(np.column_stack([counts, self.scale]).ravel())
        return split.transpose(0, 2, 4, 1, 3, 5).reshape(*counts, prod(self.scale))

    def joined(self, blocks: Array) -> Array:
        """Undo `blocks`."""
        split = blocks.reshape(*blocks.shape[:3], *self.scale).transpose(0, 3, 1, 4, 2, 5)
        return split.reshape(np.multiply(blocks.shape[:3], self.scale))

    def contexts(self, coarse: Array, side: int) -> Array:
        """Return (pixel, neighbour): the square or cube around each coarse pixel."""
        size = triple((side,) * len(self.factors))
        padded = np.pad(coarse, [(each // 2,) for each in size], "symmetric")
        return sliding_window_view(padded, size).reshape(coarse.size, -1)

    def windows(self, fine: Array) -> Array:
        """Return (pixel, value): each block with its margin."""
        padded = np.pad(fine, [(each,) for each in self.margin], "symmetric")
        z, y, x = self.scale
        return sliding_window_view(padded, self.window)[::z, ::y, ::x].reshape(
            -1, prod(self.window)
        )

    def blended(self, windows: Array, shape: Shape) -> Array:
        """Return the fine image in which windows fade into each other, given the coarse shape."""
        values = windows.reshape(*shape, *self.window)
        for axis in range(3):  # each turn joins the axis of windows with that of their pixels
            by, margin, count = self.scale[axis], self.margin[axis], shape[axis]
            lines = np.moveaxis(values, (axis, 3), (0, 1))
            sums = np.zeros((count * by + 2 * margin, *lines.shape[2:]), np.float32)
            weights = np.zeros((len(sums), *(1,) * (sums.ndim - 1)), np.float32)
            for offset, weight in enumerate(np.hanning(lines.shape[1] + 2)[1:-1].tolist()):
                sums[offset::by][:count] += weight * lines[:, offset]
                weights[offset::by][:count] += weight
            values = np.moveaxis((sums / weights)[margin : margin + count * by], 0, axis)
        return values

    def interpolation(self, side: int) -> Array:
        """Return the (neighbour, pixel) matrix of a spline through a context, keeping the mean."""
        matrices = []
        for by, size in zip(self.scale, triple((side,) * len(self.factors)), strict=True):
            spline = ndimage.zoom(np.eye(size), (1, by), mode="reflect", grid_mode=True)
            middle = spline[:, size // 2 * by :][:, :by]
            matrices.append(middle - middle.mean(1, keepdims=True) + np.eye(size)[:, [size // 2]])
        return np.asarray(reduce(np.kron, matrices), np.float32)
