"""Wide holes, and boxes in the coordinates of a whole (z, y, x) frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from epitomic.kernels.arrays import Array, triple
from epitomic.model.source import Region

_WIDE = 25  # a hole is wide where a square or cube of this side fits in it
_SLIVER = 8
_LEAST_MARGIN = 24


@dataclass(frozen=True)
class Box:
    start: Array
    stop: Array

    @classmethod
    def of(cls, spatial: Region) -> "Box":
        parts = (slice(0, 1),) * (3 - len(spatial)) + spatial
        return cls(np.array([p.start for p in parts]), np.array([p.stop for p in parts]))

    @property
    def region(self) -> Region:
        return tuple(map(slice, self.start.tolist(), self.stop.tolist()))

    @property
    def is_empty(self) -> bool:
        return bool((self.stop <= self.start).any())

    def __and__(self, other: "Box") -> "Box":
        return Box(np.maximum(self.start, other.start), np.minimum(self.stop, other.stop))

    def grown(self, margin: ArrayLike) -> "Box":
        return Box(self.start - np.asarray(margin), self.stop + np.asarray(margin))

    def within(self, outer: "Box") -> Region:
        """Return where it lies in an array that holds the outer box."""
        return Box(self.start - outer.start, self.stop - outer.start).region

    def part(self, region: Region) -> "Box":
        """Return the box of a region of an array that holds this one."""
        inner = Box.of(region)
        return Box(self.start + inner.start, self.start + inner.stop)

    def cut(self, sides: tuple[int, ...]) -> Iterator["Box"]:
        """Yield its parts in the cells of a grid that starts at the frame's corner."""
        step = np.array(triple(sides))
        for start in product(*map(range, self.start // step * step, self.stop, step)):
            yield Box(np.array(start), start + step) & self


def wide_parts(missing: Array) -> Array:
    """Return the wide parts of holes, with the slivers along their rims."""
    cores = ndimage.minimum_filter(missing, _WIDE, mode="nearest")
    if not cores.any():
        return np.asarray(cores)
    return np.asarray(ndimage.maximum_filter(cores, _WIDE + 2 * _SLIVER) & missing)


def wide_holes(wide: Array, area: Box) -> Iterator[tuple[Box, Array]]:
    """Yield the surroundings of each hole in an area, and which of their pixels are that hole."""
    labels, _ = ndimage.label(wide)
    for number, region in enumerate(ndimage.find_objects(labels), 1):
        tight = area.part(region)
        sides = tight.stop - tight.start
        across = sides[sides > 1].min(initial=sides.max())
        box = tight.grown(_LEAST_MARGIN + across // 2) & area
        yield box, labels[box.within(area)] == number
