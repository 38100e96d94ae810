"""A collection as a numbered list of blocks, fixed by the images' shapes and never by chunks."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeVar, cast

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Shape
from epitomic.model.source import Source
from epitomic.progress import report

Addable = TypeVar("Addable")

_PAGE = {1: (4096,), 2: (256, 256), 3: (32, 64, 64)}  # patches along each axis


class Pages:
    """Blocks that overlap by a patch less one pixel, so that each patch is in exactly one."""

    def __init__(self, sources: Sequence[Source], patch: Shape) -> None:
        self.sources, self.patch, self._page = sources, patch, _PAGE[len(patch)]
        self._firsts = np.cumsum([0, *(prod(self._grid(source)) for source in sources)])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def read(self, number: int) -> Array:
        """Return a page as (z, y, x, channel), with NaN where pixels are missing."""
        index = int(np.searchsorted(self._firsts, number, side="right")) - 1
        source = self.sources[index]
        place = [int(i) for i in np.unravel_index(number - self._firsts[index], self._grid(source))]
        frame = [slice(i, i + 1) for i in place[: len(source.frames)]]
        space = [
            slice(i * size, (i + 1) * size + side - 1)
            for i, size, side in zip(place[len(frame) :], self._page, self.patch, strict=True)
        ]
        return source.read((*frame, *space))

    def total(self, function: Callable[[Array], Addable]) -> Addable:
        """Return the sum over all pages of a function, which must pickle."""
        results = parallel_map(lambda number: function(self.read(number)), range(len(self)))
        total: Any = next(results)
        for done, result in enumerate(results, 2):
            report("This iteration", done / len(self))
            total = total + result
        return cast(Addable, total)

    def _grid(self, source: Source) -> Shape:
        sizes = zip(source.space, self.patch, self._page, strict=True)
        return source.frames + tuple((size - side) // page + 1 for size, side, page in sizes)
