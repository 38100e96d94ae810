"""Both layers whole: what the other hides is filled in, and together they give the image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from epitomic.kernels.arrays import Array
from epitomic.tasks.inpainting.inpaint import inpaint
from epitomic.tasks.layers.edges import Guess
from epitomic.tasks.layers.grids import enlarged, without_gaps
from epitomic.tasks.layers.inference import explaining
from epitomic.tasks.layers.overview import Overview

MOST_FILLED = 600_000  # pixels; a larger image's hidden parts are filled at a smaller scale
_FEWEST_SEEN = 256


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
        front, back = explaining(values, alpha, Guess(front, 1.0), Guess(back, 1.0), 0.0)
        return np.where(alpha == 1, values, front), np.where(alpha == 0, values, back)


def _filled(values: Array, share: Array) -> Array:
    """Fill from a layer's purest pixels: even those beside an edge carry a trace of the other."""
    there = ~np.isnan(values[..., 0])
    for seen in (ndimage.binary_erosion(share == 1, border_value=1), share > 0.5):
        if (seen & there).sum() >= _FEWEST_SEEN:
            return np.asarray(inpaint(values, ~seen, channel_axis=-1))
    shown = (seen & there)[..., None]
    return without_gaps(np.where(shown, values, np.nan) if shown.any() else values)
