"""What is learned once for an image, and how it predicts narrow holes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array, triple, window_sums
from epitomic.model.axes import Shape
from epitomic.model.crops import Palette, draw_crops, draw_firsts, landings, learn_quickly
from epitomic.model.epitome import Epitome
from epitomic.model.groups import Groups, centred, patches_at, regions_of
from epitomic.model.source import Source
from epitomic.tasks.inpainting.copying import guessed
from epitomic.tasks.inpainting.field import Field

_SIDE = {1: 16, 2: 8, 3: 4}  # of a patch, which may have 64 pixels at most
_SAMPLE = 2**20  # pixels
_PATCHES = 2**15
_FEWEST_PATCHES = 2**12  # with fewer whole ones, those with guessed pixels are used too
_GROUPS = 16
_ROUNDS = 3  # of regrouping


@dataclass(frozen=True)
class Predictor:
    patch: Shape
    epitome: Epitome
    palette: Palette
    groups: Groups

    @classmethod
    def of(cls, source: Source, epitome: Epitome | None) -> "Predictor":
        """Learn from a sample of the pixels that the source's mask leaves."""
        patch = tuple(min(size, _SIDE[len(source.space)]) for size in source.space)
        crops = draw_crops([source], tuple(2 * side for side in patch), _SAMPLE)
        epitome, palette = epitome or learn_quickly(crops, patch), Palette.of(crops)
        patches, mappings = [], []
        for crop, firsts in zip(crops, _best_known(crops, patch), strict=True):
            if len(firsts):
                found = patches_at(palette.planes(crop), triple(patch), firsts)
                if np.isnan(found).any():
                    found = patches_at(
                        palette.planes(guessed(crop, epitome)), triple(patch), firsts
                    )
                patches.append(centred(found))
                mappings.append(landings(epitome, crop, triple(patch), firsts)[:, 0])
        regions = regions_of(epitome, np.concatenate(mappings), _GROUPS)
        return cls(patch, epitome, palette, Groups.of(np.concatenate(patches, 1), regions, _ROUNDS))

    def predicted(self, values: Array) -> Array:
        """Return a (z, y, x, channel) block with the most probable value in each gap."""
        guess = guessed(values, self.epitome)
        planes = self.palette.planes(guess)
        solved = planes.copy()
        Field(np.isnan(values[..., 0]), triple(self.patch)).solve(solved, self.groups)
        return guess + self.palette.change(solved - planes)


def _best_known(crops: Sequence[Array], patch: Shape) -> list[Array]:
    """Return each crop's first corners for a sample of the patches with the fewest gaps."""
    drawn = draw_firsts(crops, triple(patch), 4 * _PATCHES)
    gaps = [
        window_sums(np.isnan(crop[..., 0]).astype(np.uint8), triple(patch))[*firsts.T]
        for crop, firsts in zip(crops, drawn, strict=True)
    ]
    rng, every = np.random.default_rng(0), np.concatenate(gaps)
    fewest = min(_FEWEST_PATCHES, len(every) // 8)
    most = np.partition(every, fewest)[fewest]
    share = _PATCHES / np.count_nonzero(every <= most)
    pairs = zip(drawn, gaps, strict=True)
    return [firsts[(own <= most) & (rng.random(len(own)) < share)] for firsts, own in pairs]
