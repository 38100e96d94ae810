"""Learning to upscale from sharp crops: a first estimate, and corrections by several epitomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Shape
from epitomic.progress import report
from epitomic.tasks.inpainting.pyramid import smoothly_filled
from epitomic.tasks.upscaling.geometry import Geometry
from epitomic.tasks.upscaling.maps import fitted_maps
from epitomic.tasks.upscaling.stages import Correction, FirstMap, Pair, View

_COARSE_PIXELS = 3 * 2**16  # to learn from
_FINE_VALUES = 3 * 2**22  # or fewer, where that would take more memory than these
# For each epitome: whether its patches are wide, and whether it sees only the shape of detail.
_RAW, _LEVELLED, _WIDE = (False, False), (False, True), (True, True)
_STAGES = (_RAW, _LEVELLED, _WIDE, _RAW, _LEVELLED, _WIDE, _RAW)
_CAUTIOUS_STAGES = (_RAW, _WIDE, _RAW)
# Blending windows averages their errors away, and weakens them, as the posterior also does.
_FIT = partial(fitted_maps, doubt=0.5, boldness=1.3)
_CAUTIOUS_FIT = partial(fitted_maps, doubt=1.2, boldness=1.0)


@dataclass(frozen=True)
class Cascade:
    """Arrays are (plane, z, y, x). With two factors, each z is an image of its own."""

    first: FirstMap
    corrections: Sequence[Correction]
    turns: Sequence[int]  # 1 as it is, -1 half turned: the results are averaged

    @classmethod
    def of(cls, geometry: Geometry, crops: Sequence[Array], caution: float = 0.0) -> "Cascade":
        """Learn from the crops that are large enough; without any, it is a cubic spline.

        `caution` is for crops that are themselves the input: the first map learns on their block
        means, and is kept from amplifying what the crops have more of. Little more is fitted,
        since what holds at one scale only roughly holds at the next.
        """
        least = triple(least_size(geometry))
        usable = [crop for crop in crops if np.greater_equal(crop.shape[1:], least).all()]
        pairs = list(_pairs(geometry, usable))
        first, corrections = FirstMap.of(geometry, pairs, len(crops[0]), caution), []
        estimates = list(parallel_map(first.estimate, [pair.coarse for pair in pairs]))
        stages, fit = (_CAUTIOUS_STAGES, _CAUTIOUS_FIT) if caution else (_STAGES, _FIT)
        for done, (wide, levelled) in enumerate(stages if pairs else ()):
            report("Learning to upscale", done / len(stages))
            view = View.of(geometry, estimates, _patch(geometry, wide=wide), levelled, seed=done)
            corrections.append(Correction.fitted(view, pairs, estimates, fit))
        return cls(first, corrections, (1,) if caution else (1, -1))

    def upscaled(self, coarse: Array) -> Array:
        def turned_by(turn: int) -> Array:
            turned = coarse[:, ::turn, ::turn, ::turn]
            estimate = self.first.estimate(turned)
            for correction in self.corrections:
                correction.correct(turned, estimate)
            return estimate[:, ::turn, ::turn, ::turn]

        return np.asarray(sum(parallel_map(turned_by, self.turns)) / len(self.turns))


def least_size(geometry: Geometry) -> Shape:
    """Return the size of the smallest example, which holds a patch however its blocks lie."""
    sides = zip(_patch(geometry, wide=True), geometry.factors, strict=True)
    return tuple(side + 2 * by for side, by in sides)


def _patch(geometry: Geometry, *, wide: bool) -> Shape:
    """A block with a margin, which is narrower in volumes, where it costs more."""
    per_margin = (1 if wide else 2) * (2 if len(geometry.factors) == 3 else 1)
    return tuple(by + 2 * max(1 + wide, by // per_margin) for by in geometry.factors)


def _pairs(geometry: Geometry, crops: Sequence[Array]) -> Iterator[Pair]:
    """Yield crops with their block means, under random shifts of the blocks and half turns."""
    variants, room = list(product(crops, np.ndindex(geometry.scale), (1, -1))), 1.0
    for number in np.random.default_rng(0).permutation(len(variants)):
        crop, (z, y, x), turn = variants[number]
        blocks = np.stack([geometry.blocks(p[::turn, ::turn, ::turn][z:, y:, x:]) for p in crop])
        coarse = np.moveaxis(smoothly_filled(np.moveaxis(blocks.mean(4), 0, 3)), 3, 0)
        half = np.arange(coarse.shape[3])[::turn] * 2 // coarse.shape[3]
        yield Pair(coarse, np.stack(list(map(geometry.joined, blocks))), half)
        values = coarse[0].size * max(len(crop) * prod(geometry.scale), prod(geometry.window) / 2)
        room -= max(coarse[0].size / _COARSE_PIXELS, values / _FINE_VALUES)
        if room <= 0:
            return
