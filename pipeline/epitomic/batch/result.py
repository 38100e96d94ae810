"""One image's result as OME-Zarr, cut into pieces that may run anywhere, and run twice."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from epitomic.batch.pools import Piece
from epitomic.blocks.plan import Plan
from epitomic.blocks.task import Output, Task
from epitomic.datasets.chunking import list_regions
from epitomic.datasets.guard import STATE_PREFIX
from epitomic.datasets.image_writer import ImageWriter
from epitomic.datasets.layout import Layout, Region
from epitomic.errors import InputError
from epitomic.model.axes import Shape
from epitomic.model.source import Source

_COPY = "image"


@dataclass(frozen=True)
class Result:
    """The task's first output is the image at the path; any others lie inside it, as NAME.zarr.

    With no task, the source is stored as it is. The task itself is passed to each piece.
    """

    name: str  # what a failure is reported under
    source: Source
    writers: Mapping[str, ImageWriter]
    shape: Shape  # what the blocks cover
    block: Shape

    @classmethod
    def of(
        cls,
        task: Task | None,
        name: str,
        source: Source,
        layout: Layout,
        path: Path,
        provenance: Mapping[str, Any],
    ) -> Self:
        if task is None:
            array = source.array
            copy = ImageWriter(path, array.shape, array.dtype, layout, provenance=provenance)
            return cls(name, source, {_COPY: copy}, copy.shape, copy.block)
        plan, writers = Plan.of(task, source), {}
        for at, (key, output) in enumerate(task.outputs.items()):
            writers[key] = ImageWriter(
                path / f"{key}.zarr" if at else path,
                plan.with_values(output, plan.shape, plan.depth(output)),
                output.dtype,
                _layout_of(output, plan, layout),
                provenance={**provenance, "output": key},
                block=plan.with_values(output, plan.block, plan.depth(output)),
            )
        return cls(name, source, writers, plan.shape, plan.block)

    @property
    def main(self) -> ImageWriter:
        return next(iter(self.writers.values()))

    @property
    def journal(self) -> Path:
        """One byte for each piece, set once it is done. A block of zeros leaves no other trace."""
        return self.main.path / f"{STATE_PREFIX}-done"

    @property
    def is_small(self) -> bool:
        return all(size <= side for size, side in zip(self.shape, self.block, strict=True))

    @property
    def size(self) -> int:
        return prod(self.shape)

    def create(self) -> None:
        """Replace whatever of ours is at the path."""
        for writer in self.writers.values():
            writer.create(overwrite=True)

    def stages(self) -> list[list[Piece]]:
        """Return all that follows `create`. A stage needs the whole of the one before."""
        blocks = list_regions(self.shape, self.block)
        stages: list[list[Piece]] = [[functools.partial(self._write, each) for each in blocks]]
        for level in range(1, self.main.levels):
            stages.append(
                [
                    functools.partial(self._halve, name, level, region)
                    for name, writer in self.writers.items()
                    for region in writer.regions(level)
                ]
            )
        return [*stages, [self._finish]]

    def write_whole(self, task: Task | None) -> None:
        """Do everything in one piece, which is cheaper for a small image."""
        values = self._compute(task, tuple(slice(0, size) for size in self.shape))
        self.create()
        for name, writer in reversed(list(self.writers.items())):
            writer.write(values[name])

    def _compute(self, task: Task | None, region: Region) -> Mapping[str, Any]:
        if task is None:
            return {_COPY: np.asarray(self.source.array[region])}
        return Plan.of(task, self.source).read_and_compute(self.source, region)

    def _write(self, region: Region, task: Task | None) -> None:
        values = self._compute(task, region)
        self._require_ours()
        for name, writer in self.writers.items():
            own = region
            if task is not None:
                own = Plan.of(task, self.source).with_values(task.outputs[name], own, slice(None))
            writer[own] = values[name]

    def _halve(self, name: str, level: int, region: Region, task: Task | None) -> None:
        self._require_ours()
        self.writers[name].downsample(level, region)

    def _finish(self, task: Task | None) -> None:
        self._require_ours()
        for writer in reversed(list(self.writers.values())):  # the main one vouches for the rest
            writer.finish()

    def _require_ours(self) -> None:
        """A remote worker may outlive its job, and the lock with it."""
        if self.main.status() not in ("unfinished", "finished"):
            raise InputError(f"{self.main.path} was replaced, or a worker cannot see it.")


def _layout_of(output: Output, plan: Plan, layout: Layout) -> Layout:
    """A value for each patch lies at the patch's centre, so that it overlays the image."""
    plain = replace(layout, labels=output.is_labels, colors=output.colors)
    if output.is_image and plan.channel_axis is not None:
        own = plain
    else:
        own = plain.with_new_channels() if output.components else plain.without_channels()
    shrink = plan.with_values(output, plan.with_frames(plan.task.reach.shrink), 0)
    translation = np.add(own.translation, np.multiply(own.scale, shrink) / 2)
    discrete = np.dtype(output.dtype).kind != "f" and not output.is_image
    return replace(own, translation=tuple(translation.tolist()), discrete=discrete)
