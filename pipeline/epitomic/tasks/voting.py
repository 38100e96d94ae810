"""Values on an epitome, read back onto an image by the patches that cover each pixel."""

from collections.abc import Sequence

import numpy as np

from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.search import Matches
from epitomic.kernels.transfer import Reader
from epitomic.model.epitome import Epitome
from epitomic.model.matcher import Explainer
from epitomic.model.options import Size
from epitomic.model.scheme import stride_for
from epitomic.model.scoring import Block, with_offset
from epitomic.model.source import padded, whole_region
from epitomic.tasks.common import reach_of_pixels


class Voting:
    """The first paper's equation 12 without the image's own vote, for any values on the torus."""

    def __init__(
        self, epitome: Epitome, values: Array, patch_size: Size | None, *, offsets: bool
    ) -> None:
        """With `offsets`, each patch adds its own brightness to the (z, y, x, channel) values."""
        self.explainer, self._offsets = Explainer(epitome, patch_size), offsets
        self.density = self.explainer.matchers[0].density
        self.reach = reach_of_pixels(self.explainer.matchers[0])
        self._stride = stride_for([self.explainer.matchers[0].patch_size])
        self.skips_patches = len(self.explainer.matchers) == 1 and max(self._stride) > 1
        self._centre = np.median(values, (0, 1, 2))  # votes are float32, so they are centred
        self._spread = np.abs(values - self._centre).max() or 1.0
        weight = self.density.confidence(epitome.as_volumes()[1])
        maps = [np.concatenate([(values - self._centre) / self._spread * weight, weight], axis=3)]
        if offsets:
            step = with_offset(self.density).offset_unit / self._spread
            maps.append(np.concatenate([step * weight, 0 * weight], axis=3))
        self._readers = [Reader(matcher.atlas, maps) for matcher in self.explainer.matchers]

    def on(self, values: Array) -> Array:
        """Return the average vote for each pixel of a block."""
        if not self.skips_patches:
            return self.average(*self.explainer.explain(values))
        (matcher,), shape = self.explainer.matchers, values.shape[:3]
        reached = (
            shape + np.subtract(matcher.atlas.patch, shape) % self._stride
        )  # by the last patch
        block = matcher.prepare(padded(values, triple(tuple(reached))))
        matches = matcher.match(block, self._stride)
        return self.average(block, [matches], [np.ones(matches.best.shape)])[whole_region(shape)]

    def average(
        self, prepared: Block, matches: Sequence[Matches], weights: Sequence[Array]
    ) -> Array:
        """As `on`, for a block that is explained already."""
        votes = list(map(Reader.read, self._readers, matches, weights))
        weighted, weight = np.split(np.sum(votes, axis=0, dtype=np.float64), 2, axis=3)
        level = np.squeeze(prepared.level) if self._offsets else 0.0
        return np.asarray(weighted / weight * self._spread + self._centre + level)
