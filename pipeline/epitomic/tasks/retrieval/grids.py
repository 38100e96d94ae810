"""The codes of many frames in one flat array, and boxes in those frames."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.model.axes import Shape

CODES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Places:
    """A box of one size in each frame, in (z, y, x) pixels. An infinite one is the whole frame."""

    centres: Array
    size: Array

    def boxes(self, numbers: Array, spaces: Array) -> Array:
        """Return (frame, start then stop, axis), moved and cut to lie in frames of given sizes."""
        size = np.minimum(self.size, spaces[numbers])
        start = np.rint(self.centres[numbers] - size / 2).clip(0, spaces[numbers] - size)
        return np.stack([start, start + size], axis=1).astype(np.int64)

    @classmethod
    def whole(cls, count: int) -> "Places":
        return cls(np.broadcast_to(0.0, (count, 3)), np.full(3, np.inf))


@dataclass(frozen=True, eq=False)
class Grids:
    """Frames of (z, y, x) `spaces`, each with a code for the patches a stride apart."""

    spaces: Array
    strides: Array
    patch_size: Shape

    @cached_property
    def patch(self) -> Triple:
        return triple(self.patch_size)

    @cached_property
    def shapes(self) -> Array:
        return np.asarray((self.spaces - self.patch) // self.strides[:, None] + 1)

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(self.shapes.prod(1))

    @cached_property
    def starts(self) -> Array:
        return np.append(0, self.sizes.cumsum())

    @cached_property
    def largest(self) -> Array:
        return np.asarray(self.spaces.max(0))

    @cached_property
    def finest(self) -> int:
        return int(self.strides.min())

    def grid(self, codes: Array, number: int) -> Array:
        return codes[self.starts[number] : self.starts[number + 1]].reshape(self.shapes[number])

    def sample(self, codes: Array, numbers: Array, boxes: Array, counts: Triple) -> Array:
        """Return the codes of the patches centred nearest to a lattice over each box."""
        flat = np.zeros((len(numbers), 1, 1, 1), np.int64)
        for axis, count in enumerate(counts):
            start, stop = boxes[:, :, axis, None].swapaxes(0, 1)
            corners = (
                start + (stop - start) * (np.arange(count) + 0.5) / count - self.patch[axis] / 2
            )
            length = self.shapes[numbers, axis, None]
            nearest = np.floor(corners / self.strides[numbers, None] + 0.5).clip(0, length - 1)
            others = tuple(at + 1 for at in range(3) if at != axis)
            flat = flat * length[..., None, None] + np.expand_dims(nearest.astype(int), others)
        return codes.take(flat + self.starts[numbers, None, None, None])

    @cached_property
    def batches(self) -> list[Array]:
        """The numbers of frames that share a stride, a few million codes at a time."""
        batches = []
        for stride in np.unique(self.strides):
            numbers = np.flatnonzero(self.strides == stride)
            batch_of = self.sizes[numbers].cumsum() // CODES_AT_ONCE
            batches += np.split(numbers, np.flatnonzero(np.diff(batch_of)) + 1)
        return batches
