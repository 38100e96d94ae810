"""Learning to upscale from sharp crops: a first estimate, and corrections by several epitomes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Shape
from epitomic.progress import report
from epitomic.tasks.upscaling.corrections import Correction
from epitomic.tasks.upscaling.first_map import FirstMap
from epitomic.tasks.upscaling.geometry import Geometry
from epitomic.tasks.upscaling.pairs import pairs_of
from epitomic.tasks.upscaling.views import View, grain, levelled, patch_around, plain, widely

_LOOKS = (plain, levelled, grain, widely, plain, levelled, widely, plain)
_CAUTIOUS_LOOKS = (plain, widely, plain)


@dataclass(frozen=True)
class Cascade:
    """Arrays are (plane, z, y, x). With two factors, each z is an image of its own."""

    first: FirstMap
    corrections: Sequence[Correction]
    turns: Sequence[int]  # 1 as it is, -1 half turned: the results are averaged

    @classmethod
    def of(cls, geometry: Geometry, crops: Sequence[Array], *, cautious: bool = False) -> "Cascade":
        """Learn from the crops that are large enough; without any, it is a cubic spline.

        `cautious` is for crops that are themselves the input. Little is fitted then, since what
        holds at one scale only roughly holds at the next.
        """
        least = triple(least_size(geometry))
        usable = [crop for crop in crops if np.greater_equal(crop.shape[1:], least).all()]
        pairs = list(pairs_of(geometry, usable))
        first, corrections = FirstMap.of(geometry, pairs, len(crops[0]), cautious), []
        estimates = [
            e[0] for e in parallel_map(first.estimate, [pair.coarse[:1] for pair in pairs])
        ]
        looks = _CAUTIOUS_LOOKS if cautious else _LOOKS
        for done, look in enumerate(looks if pairs else ()):
            report("Learning to upscale", done / len(looks))
            view = View.of(geometry, look(geometry), estimates, seed=done)
            corrections.append(Correction.fitted(view, pairs, estimates, cautious))
        return cls(first, corrections, (1,) if cautious else (1, -1))

    def upscaled(self, coarse: Array) -> Array:
        def turned_by(turn: int) -> Array:
            turned = coarse[:, ::turn, ::turn, ::turn]
            estimate = self.first.estimate(turned)
            for correction in self.corrections:
                correction.correct(turned[0], estimate[0])
            return estimate[:, ::turn, ::turn, ::turn]

        return np.asarray(sum(parallel_map(turned_by, self.turns)) / len(self.turns))


def least_size(geometry: Geometry) -> Shape:
    """Return the size of the smallest example, which holds a patch however its blocks lie."""
    sides = zip(patch_around(geometry, wide=True), geometry.factors, strict=True)
    return tuple(side + 2 * by for side, by in sides)
