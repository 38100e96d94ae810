"""A task laid over an image as tiles that only the image's shape decides.

A task therefore sees the same blocks, and gives the same result, however the work is chunked.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import TypeVar

import numpy as np

from epitomic.blocks.task import Output, Task
from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Shape
from epitomic.model.source import Region, Source, pixels
from epitomic.progress import report

Item = TypeVar("Item")

_TILE = {1: (16384,), 2: (128, 128), 3: (32, 64, 64)}
_TILE_PER_HALO = 4  # tiles double until they are this many times their halo
_BLOCK_VALUES = 2**20


@dataclass(frozen=True)
class Plan:
    """Shapes and regions have frame and spatial axes, and none for channels."""

    task: Task
    input_shape: Shape  # without channels
    channels: int
    channel_axis: int | None = None

    @classmethod
    def of(cls, task: Task, source: Source) -> "Plan":
        if task.reach.patch:
            source.require_patch(task.reach.patch)
        return cls(task, source.shape, source.channels, source.axes.channel_axis)

    @cached_property
    def shape(self) -> Shape:
        """The outputs' frames and space."""
        shrink = self.with_frames(self.task.reach.shrink)
        return tuple(size - less for size, less in zip(self.input_shape, shrink, strict=True))

    @property
    def tile(self) -> Shape:
        reach, sides = self.task.reach, []
        for side, halo in zip(_TILE[len(reach.after)], reach.after, strict=True):
            while side < _TILE_PER_HALO * halo:
                side *= 2
            sides.append(side)
        return self.with_frames(tuple(sides), 1)

    @cached_property
    def block(self) -> Shape:
        """A unit of work: the tile, doubled innermost axes first to about a million values."""
        sides, frames = list(self.tile), len(self.shape) - len(self.task.reach.after)
        while prod(map(min, sides, self.shape)) * self.channels < _BLOCK_VALUES:
            growable = [axis for axis, side in enumerate(sides) if side < self.shape[axis]]
            if not growable:
                break
            sides[min(growable[::-1], key=lambda axis: (axis < frames, sides[axis]))] *= 2
        return tuple(sides)

    def with_frames(self, spatial: Shape, fill: int = 0) -> Shape:
        return (fill,) * (len(self.input_shape) - len(spatial)) + spatial

    def depth(self, output: Output) -> int:
        """Return the length of an output's last axis."""
        return self.channels if output.is_image else output.components or 1

    def with_values(
        self, output: Output, per_axis: tuple[Item, ...], item: Item
    ) -> tuple[Item, ...]:
        """Add an item for an output's channels or components, if it has an axis for them."""
        axis = output.value_axis(self.channel_axis)
        if axis is None:
            return per_axis
        axis %= len(per_axis) + 1
        return (*per_axis[:axis], item, *per_axis[axis:])

    def needs(self, region: Region) -> Region:
        """Return the input that a region of the outputs depends on."""
        before, after = map(self.with_frames, (self.task.reach.before, self.task.reach.after))
        return tuple(
            slice(max(0, part.start - less), min(size, part.stop + more))
            for part, less, more, size in zip(region, before, after, self.input_shape, strict=True)
        )

    def read_and_compute(self, source: Source, region: Region) -> dict[str, Array]:
        return self.compute(region, source.raw(self.needs(region)))

    def compute(self, region: Region, raw: Array) -> dict[str, Array]:
        """Return the outputs in a region of whole tiles, from what it `needs`, channels last."""
        origin = tuple(part.start for part in self.needs(region))
        start = tuple(part.start for part in region)
        size = tuple(part.stop - part.start for part in region)
        results = {
            name: np.empty((*size, self.depth(output)), output.dtype)
            for name, output in self.task.outputs.items()
        }

        def fill(tile: Region) -> None:
            for name, values in self._apply(tile, raw, origin).items():
                results[name][_relative(tile, start)] = values

        total = prod(-(-length // side) for length, side in zip(size, self.tile, strict=True))
        for done, _ in enumerate(parallel_map(fill, self._tiles(region)), 1):
            report(self.task.activity, done / total)
        outputs = self.task.outputs.items()
        return {name: output.arranged(results[name], self.channel_axis) for name, output in outputs}

    def _tiles(self, region: Region) -> Iterator[Region]:
        cuts = [
            [
                slice(start, min(start + side, part.stop))
                for start in range(part.start, part.stop, side)
            ]
            for part, side in zip(region, self.tile, strict=True)
        ]
        return product(*cuts)

    def _apply(self, tile: Region, raw: Array, origin: Shape) -> Mapping[str, Array]:
        needed = self.needs(tile)
        corner = tuple(part.start for part in needed)
        made = self.task.apply(pixels(raw[_relative(needed, origin)]), corner)
        crop = (slice(None),) * 3 + _relative(tile, corner)
        return {name: values[crop[-3:]] for name, values in made.items()}


def _relative(region: Region, origin: Shape) -> Region:
    return tuple(slice(p.start - at, p.stop - at) for p, at in zip(region, origin, strict=True))
