"""The sizes that learning uses, given or chosen."""

from collections.abc import Sequence
from math import prod

import numpy as np

from epitomic.errors import InputError
from epitomic.model.axes import Shape
from epitomic.model.checks import require_practical, sizes
from epitomic.model.epitome import Epitome
from epitomic.model.options import Size
from epitomic.model.source import Source

PATCH_SIDE = 8
_PIXELS_PER_POSITION = 10  # the first paper's 80×80 for 256×256
_MOST_POSITIONS = {1: 4096, 2: 128**2, 3: 32**3}


def choose_sizes(
    sources: Sequence[Source], shape: Size | None, patch_size: Size | None, init: Epitome | None
) -> tuple[Shape, Shape]:
    """Return the epitome's shape and the patch's."""
    ndim = sources[0].axes.spatial_ndim
    if patch_size is None:
        patch_size = init.patch_size if init else PATCH_SIDE
    patch = sizes("patch_size", patch_size, ndim)
    for source in sources:
        source.require_patch(patch)
    if shape is None:
        shape = init.shape if init else _sensible_shape(sources, patch)
    shape = sizes("shape", shape, ndim)
    if init and shape != init.shape:
        raise InputError(f"The size {shape} is not that of the epitome to continue, {init.shape}.")
    require_practical(shape, patch, sources[0].channels)
    return shape, patch


def _sensible_shape(sources: Sequence[Source], patch: Shape) -> Shape:
    """Give the epitome the patch's proportions, and at least two patches along each axis."""
    pixels = sum(prod(source.shape) for source in sources)
    positions = min(pixels / _PIXELS_PER_POSITION, _MOST_POSITIONS[len(patch)])
    sides = max(2, (positions / prod(patch)) ** (1 / len(patch))) * np.array(patch)
    sides = np.where(sides > 32, np.rint(sides / 8) * 8, np.rint(sides))
    largest = np.max([source.space for source in sources], axis=0)
    return tuple(int(side) for side in np.minimum(sides, largest))
