"""`match`: where each patch lands in an epitome, and how well it fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from epitomic.blocks.task import Output, Task, Tile
from epitomic.kernels.arrays import Array
from epitomic.kernels.search import Matches
from epitomic.model.checks import require_choice
from epitomic.model.epitome import Epitome
from epitomic.model.fitting import sources_for
from epitomic.model.matcher import ExactMatcher, matcher_of
from epitomic.model.options import MethodName, Size
from epitomic.model.scoring import Block, ExactPass
from epitomic.model.source import ArrayLike
from epitomic.tasks.common import reach_of_patches, run_each


@dataclass(frozen=True)
class Match:
    """One value for every place where a whole patch fits, indexed by the patch's first corner.

    Attributes
    ----------
    position
        The first corner of the likeliest window: int32, with a last axis of epitome coordinates.
    log_likelihood
        The log of the sum, over the mappings considered, of prior times likelihood: float32.
    transform
        The number, in `Epitome.transforms`, of that mapping's transform; None if there is only one.
    """

    position: ArrayLike
    log_likelihood: ArrayLike
    transform: ArrayLike | None = None


class MatchTask(Task):
    activity = "Matching"

    def __init__(
        self, epitome: Epitome, method: MethodName = "fast", patch_size: Size | None = None
    ) -> None:
        require_choice("method", method, MethodName)
        size = epitome.scheme.index_of(patch_size)
        self._matcher = (matcher_of if method == "fast" else ExactMatcher)(epitome, size)
        self._coordinates = np.argwhere(np.ones(epitome.shape)).astype(np.int32, order="C")
        self.reach = reach_of_patches(self._matcher)
        self.outputs: Mapping[str, Output] = {
            "position": Output("int32", components=epitome.spatial_ndim),
            "log_likelihood": Output("float32"),
            **({"transform": Output("uint8")} if len(epitome.transforms) > 1 else {}),
        }

    def apply(self, tile: Tile) -> Mapping[str, Array]:
        prepared = self._matcher.prepare(tile.values)
        found = self._matcher.match(prepared)
        transform, position = np.divmod(found.best[0], len(self._coordinates))
        return {
            "position": self._coordinates.take(position, axis=0),
            "log_likelihood": log_likelihood(self._matcher, prepared, found)[..., None],
            "transform": transform[..., None],
        }


def log_likelihood(matcher: ExactMatcher, block: Block, found: ExactPass | Matches) -> Array:
    """Return each patch's, in the image's units."""
    total = matcher.log_evidence(block, found) + block.log_base(matcher.atlas.patch)
    return np.asarray(total[0])


def match(
    image: ArrayLike,
    epitome: Epitome,
    *,
    method: MethodName = "fast",
    patch_size: Size | None = None,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> Any:
    """Return the `Match` of every patch of an image, or a list of them for a list of images.

    "fast" searches, and considers a few dozen positions for each patch; "exact" considers all.
    `patch_size` chooses among an epitome's sizes, and is by default the smallest.
    Axes are read as in `learn`; by default the image has the epitome's, with channels last.
    A dask or zarr array gives dask arrays.

    Examples
    --------
    >>> ramp = np.arange(12.0)
    >>> match(ramp[3:9], Epitome(ramp, 0.1, patch_size=4)).position.tolist()
    [[3], [4], [5]]
    """
    sources = sources_for(epitome, image, channel_axis, spatial_ndim)
    task = MatchTask(epitome, method, patch_size)
    return run_each(task, image, sources, lambda outputs: Match(**outputs))
