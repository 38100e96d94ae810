"""Both layers whole: what the other hides is filled in, and together they give the image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from epitomic.kernels.arrays import Array
from epitomic.model.resampling import enlarged
from epitomic.tasks.inpainting.inpaint import inpaint
from epitomic.tasks.layers.edges import Guess
from epitomic.tasks.layers.grids import without_gaps
from epitomic.tasks.layers.inference import explaining
from epitomic.tasks.layers.overview import Overview

MOST_FILLED = 600_000  # pixels; a larger image's hidden parts are filled at a smaller scale
_FEWEST_SEEN = 256
_MARGIN = 16
_BACK_VARIANCE = 0.1  # of the front's, so that an edge's misfit leaves little trace on the back


@dataclass(frozen=True)
class Fills:
    """Each layer of an overview, made from the pixels that show it alone."""

    front: Array
    back: Array
    shrink: int

    @classmethod
    def of(cls, overview: Overview, alpha: Array) -> Self:
        values = overview.values
        return cls(_filled(values, alpha), _filled(values, 1 - alpha), overview.shrink)

    def layers(self, values: Array, alpha: Array, origin: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the layers of a part of the image that are nearest the fills and compose to it."""
        front, back = (
            enlarged(each, self.shrink, alpha.shape, origin) for each in (self.front, self.back)
        )
        alpha = alpha[..., None].astype(np.float64)
        values = np.where(np.isnan(values), alpha * front + (1 - alpha) * back, values)
        front, back = explaining(values, alpha, Guess(front, 1.0), Guess(back, _BACK_VARIANCE), 0.0)
        return np.where(alpha == 1, values, front), np.where(alpha == 0, values, back)


def _filled(values: Array, share: Array) -> Array:
    """Fill from a layer's pure pixels: even those beside a soft edge carry a trace of the other."""
    there, soft = ~np.isnan(values[..., 0]), (share > 0) & (share < 1)
    for seen in (there & (share == 1) & ~ndimage.binary_dilation(soft), there & (share > 0.5)):
        if seen.sum() >= _FEWEST_SEEN:
            return _continued(values, seen)
    return without_gaps(np.where(seen[..., None], values, np.nan) if seen.any() else values)


def _continued(values: Array, seen: Array) -> Array:
    """Predict a box around what is seen. Farther out, fade to the mean: nothing more is known."""
    (tight,) = ndimage.find_objects(seen.astype(np.uint8))
    box = tuple(slice(max(0, part.start - _MARGIN), part.stop + _MARGIN) for part in tight)
    filled = inpaint(values[box], ~seen[box], channel_axis=-1)
    rest = [
        (part.start, max(0, size - part.stop)) for part, size in zip(box, seen.shape, strict=True)
    ]
    mean = values[seen].mean(0)
    return np.asarray(mean + np.pad(filled - mean, [*rest, (0, 0)], "linear_ramp"))
