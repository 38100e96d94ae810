"""The size of an epitome, given or chosen."""

from collections.abc import Sequence
from math import prod

import numpy as np

from epitomic.errors import InputError
from epitomic.model.axes import Shape
from epitomic.model.checks import sizes
from epitomic.model.epitome import Epitome
from epitomic.model.options import Size
from epitomic.model.source import Source

_PIXELS_PER_POSITION = 10  # the first paper's 80×80 for 256×256
_MOST_POSITIONS = {1: 4096, 2: 128**2, 3: 32**3}


def choose_shape(
    sources: Sequence[Source], shape: Size | None, patch: Shape, init: Epitome | None
) -> Shape:
    """Return the epitome's shape, given the largest patch."""
    if shape is None:
        return init.shape if init else _sensible_shape(sources, patch)
    shape = sizes("shape", shape, len(patch))
    if init and shape != init.shape:
        raise InputError(f"The size {shape} is not that of the epitome to continue, {init.shape}.")
    return shape


def _sensible_shape(sources: Sequence[Source], patch: Shape) -> Shape:
    """Give the epitome the patch's proportions, and at least two patches along each axis."""
    pixels = sum(prod(source.shape) for source in sources)
    positions = min(pixels / _PIXELS_PER_POSITION, _MOST_POSITIONS[len(patch)])
    sides = max(2, (positions / prod(patch)) ** (1 / len(patch))) * np.array(patch)
    sides = np.where(sides > 32, np.rint(sides / 8) * 8, np.rint(sides))
    largest = np.max([source.space for source in sources], axis=0)
    return tuple(int(side) for side in np.minimum(sides, largest))
