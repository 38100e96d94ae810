"""A stored image seen with its axes in our order, read only where it is indexed."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from epitomic.datasets.formats.stored import Stored, reading
from epitomic.model.axes import Shape


@dataclass(frozen=True, eq=False, repr=False)
class LazyArray:
    """A picklable array. Integers, slices and `...` give NumPy arrays in native byte order."""

    stored: Stored
    order: tuple[int, ...]
    source: str

    @property
    def shape(self) -> Shape:
        return tuple(self.stored.shape[axis] for axis in self.order)

    @property
    def ndim(self) -> int:
        return len(self.order)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype.newbyteorder("=")

    @property
    def chunks(self) -> Shape | None:
        """The shape of the pieces that are decoded whole, or None if any region is as cheap."""
        chunks = self.stored.chunks
        return chunks and tuple(min(chunks[axis], self.stored.shape[axis]) for axis in self.order)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"LazyArray({self.source!r}, shape={self.shape}, dtype={self.dtype})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        keys = _one_per_axis(key, self.ndim)
        picks = [range(size)[each] for size, each in zip(self.shape, keys, strict=True)]
        runs = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        shape = tuple(map(len, runs))
        values = self._read(runs) if all(shape) else np.empty(shape, self.dtype)
        return values[tuple(_direction(pick) for pick in picks)]

    def _read(self, runs: list[range]) -> NDArray[Any]:
        region = [slice(0, 1)] * len(self.stored.shape)
        for axis, run in zip(self.order, runs, strict=True):
            region[axis] = slice(min(run[0], run[-1]), max(run[0], run[-1]) + 1, abs(run.step))
        with reading(self.source):
            values = np.asarray(self.stored.pixels[tuple(region)], self.dtype)
            return np.moveaxis(values, self.order, range(self.ndim)).reshape(*map(len, runs))


def _one_per_axis(key: Any, ndim: int) -> list[Any]:
    keys = key if isinstance(key, tuple) else (key,)
    given = [k if isinstance(k, slice) else operator.index(k) for k in keys if k is not Ellipsis]
    if len(given) > ndim:
        raise IndexError(f"{len(given)} indices are too many for {ndim} axes")
    at = next((at for at, each in enumerate(keys) if each is Ellipsis), len(given))
    return [*given[:at], *[slice(None)] * (ndim - len(given)), *given[at:]]


def _direction(pick: int | range) -> int | slice:
    """Files are always read forwards and keep every axis; this restores what was asked for."""
    return slice(None, None, 1 if pick.step > 0 else -1) if isinstance(pick, range) else 0
