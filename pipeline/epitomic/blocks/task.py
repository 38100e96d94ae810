"""What the executor needs to know of a task.

A task is made in two stages. Its constructor is global: it takes the model and the options, and
does whatever must be done once. Its `apply` is pure, and sees one block at a time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape


@dataclass(frozen=True)
class Reach:
    """Along each spatial axis, output i depends on the input from i - before to i + after.

    The output is `shrink` shorter than the input, as when there is one value for each patch.
    """

    before: Shape
    after: Shape
    shrink: Shape
    patch: Shape | None = None  # which must fit in the input


@dataclass(frozen=True)
class Output:
    """One array that a task makes. It has the input's frames and space."""

    dtype: str
    is_image: bool = False  # has the input's channels, on the input's channel axis
    components: int | None = None  # otherwise the length of a last axis, if it has one
    is_labels: bool = False
    colors: Mapping[int, tuple[int, int, int, int]] = field(default_factory=dict)  # label: RGBA

    def value_axis(self, channel_axis: int | None) -> int | None:
        """Return where the result has its channels or components, if it has any."""
        if self.is_image and channel_axis is not None:
            return channel_axis
        return -1 if self.components else None

    def arranged(self, values: Array, channel_axis: int | None) -> Array:
        """Move or drop the last axis of what a plan computed."""
        axis = self.value_axis(channel_axis)
        return values[..., 0] if axis is None else np.moveaxis(values, -1, axis)


class Task(Protocol):
    """A task must pickle, so that other processes can run it."""

    activity: str  # what progress reports call it
    reach: Reach
    outputs: Mapping[str, Output]  # the main one first

    def apply(self, block: Array, origin: Shape) -> Mapping[str, Array]:
        """Return each output, as (z, y, x, value), as if the block were a whole image.

        The block is float64 (z, y, x, channel), NaN where missing. `origin` is its first corner in
        the input, frames included: key any randomness to it.
        """
