"""Putting a region together from the chunks that it lies in."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import DTypeLike

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape


@dataclass(frozen=True)
class Overlap:
    """Along one axis: the part of a chunk that a region needs, and its place in the region."""

    chunk: int
    taken: slice
    place: slice


def overlaps(needed: slice, edges: Sequence[int]) -> list[Overlap]:
    """Return the overlaps along an axis whose chunks lie between `edges`."""
    found = []
    for chunk in range(bisect_right(edges, needed.start) - 1, bisect_right(edges, needed.stop - 1)):
        start, stop = max(edges[chunk], needed.start), min(edges[chunk + 1], needed.stop)
        taken = slice(start - edges[chunk], stop - edges[chunk])
        found.append(Overlap(chunk, taken, slice(start - needed.start, stop - needed.start)))
    return found


def touched(by_axis: Sequence[Sequence[Overlap]]) -> Iterator[Shape]:
    """Yield the index of each chunk, in the order that `assemble` takes them."""
    return product(*([each.chunk for each in along] for along in by_axis))


def assemble(
    by_axis: Sequence[Sequence[Overlap]],
    chunks: Iterable[Array],
    dtype: DTypeLike,
    *,
    masked: bool = False,
) -> Array:
    shape = [along[-1].place.stop for along in by_axis]
    values: Array = np.ma.empty(shape, dtype) if masked else np.empty(shape, dtype)
    for chunk, parts in zip(chunks, product(*by_axis), strict=True):
        values[tuple(part.place for part in parts)] = chunk[tuple(part.taken for part in parts)]
    return values
