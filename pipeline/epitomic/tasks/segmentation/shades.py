"""Plain measurements for the small networks, which place the edges that patches blur."""

from itertools import combinations_with_replacement

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.tasks.segmentation.pyramid import blur, expand, reduce, shrunk, soften

_FAINT = 0.01  # keeps the logarithm of a flat region finite
_CURVED_LEVELS = 3
_ENERGY_LEVEL = 2


def tones(maps: Array, levels: int) -> Array:
    """Return each channel at each level's blur, for every pixel."""
    pyramid = [maps]
    for _ in range(1, levels):
        pyramid.append(reduce(pyramid[-1]))
    blurred = [expand(each, maps.shape, level) for level, each in enumerate(pyramid) if level]
    return np.concatenate([soften(maps), *blurred])


def details(maps: Array, levels: int) -> Array:
    """Return tones, slopes, curvatures and their local strength, at level 1."""
    half, grey = shrunk(maps.shape, 1), maps[:1]
    shapes = [reduce(_slope_and_curvatures(grey))]
    for level in range(1, _CURVED_LEVELS):
        grey = reduce(grey)
        shapes.append(expand(_slope_and_curvatures(grey), half, level - 1))
    strength = np.log(blur(np.abs(np.concatenate(shapes)), _ENERGY_LEVEL) + _FAINT)
    return np.concatenate([tones(reduce(maps), levels - 1), *shapes, strength])


def count_shades(channels: int, levels: int) -> tuple[int, int]:
    """Return how many `tones` and `details` there are."""
    return channels * levels, channels * (levels - 1) + 6 * _CURVED_LEVELS


def _slope_and_curvatures(grey: Array) -> Array:
    """None depends on direction. In 2-D the curvatures are the Hessian's eigenvalues."""
    grey = soften(grey)
    slopes = {axis: np.gradient(grey, axis=axis) for axis in (1, 2, 3) if grey.shape[axis] > 1}
    steepness, trace, squares = np.zeros((3, *grey.shape), np.float32)
    for first, second in combinations_with_replacement(slopes, 2):
        curve = np.gradient(slopes[first], axis=second)
        squares += curve * curve * (1 if first == second else 2)
        if first == second:
            trace += curve
            steepness += slopes[first] ** 2
    mean = trace / max(1, len(slopes))
    spread = np.sqrt(np.maximum(squares / max(1, len(slopes)) - mean * mean, 0))
    return np.concatenate([np.sqrt(steepness), mean + spread, mean - spread])
