"""Tags on one given epitome, read back as its pixels are (the second paper, figure 2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epitomic.blocks.task import Reach
from epitomic.kernels.arrays import Array
from epitomic.kernels.search import Matches
from epitomic.kernels.transfer import Reader
from epitomic.model.axes import Shape, by
from epitomic.model.epitome import Epitome
from epitomic.model.matcher import Explainer
from epitomic.model.source import Region, Source
from epitomic.tasks.common import reach_of_pixels

Explained = tuple[Sequence[Matches], Sequence[Array]]


@dataclass(frozen=True)
class PlainEyes:
    """Matches pixels as they are. Two of them are equal if they have the same epitome."""

    epitome: Epitome

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.epitome, None)

    def levels(self, source: Source, frame: Shape) -> None:
        source.require_patch(self.explainer.matchers[0].patch_size)

    def look(self, values: Array, levels: None, region: Region) -> Explained:
        return self.explainer.explain(values)[1:]


@dataclass(frozen=True, eq=False)
class Tagged:
    eyes: PlainEyes
    tags: Array  # (z, y, x, class): shares that add up to one

    @property
    def epitome(self) -> Epitome:
        return self.eyes.epitome

    @property
    def reach(self) -> Reach:
        return reach_of_pixels(self.eyes.explainer.matchers[0])

    def describe(self) -> list[str]:
        return [f"tags on one epitome of {by(self.epitome.shape)}"]

    def probabilities(self, sight: Explained) -> Array:
        votes = np.sum(list(map(Reader.read, self._readers, *sight)), axis=0)
        return np.asarray(np.moveaxis(votes / votes.sum(3, keepdims=True), 3, 0))

    @cached_property
    def _readers(self) -> list[Reader]:
        return [Reader(matcher.atlas, [self.tags]) for matcher in self.eyes.explainer.matchers]
