"""`match`: where each patch lands in an epitome, and how well it fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from epitomic.blocks.executor import run
from epitomic.blocks.task import Output, Reach
from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.checks import require_choice
from epitomic.model.epitome import Epitome
from epitomic.model.fitting import sources_for
from epitomic.model.matcher import ExactMatcher, matcher_of
from epitomic.model.options import MethodName
from epitomic.model.source import ArrayLike, is_collection


@dataclass(frozen=True)
class Match:
    """One value for every place where a whole patch fits, indexed by the patch's first corner.

    Attributes
    ----------
    position
        The most probable position of that corner: int32, with a last axis of epitome coordinates.
    log_likelihood
        The log of the sum, over the positions considered, of prior times likelihood: float32.
    """

    position: ArrayLike
    log_likelihood: ArrayLike


class MatchTask:
    activity = "Matching"

    def __init__(self, epitome: Epitome, method: MethodName = "fast") -> None:
        require_choice("method", method, MethodName)
        self._matcher = matcher_of(epitome) if method == "fast" else ExactMatcher(epitome)
        self._coordinates = np.argwhere(np.ones(epitome.shape)).astype(np.int32, order="C")
        margin = tuple(side - 1 for side in epitome.patch_size)
        self.reach = Reach(before=(0,) * len(margin), after=margin, shrink=margin)
        self.outputs: Mapping[str, Output] = {
            "position": Output("int32", components=epitome.spatial_ndim),
            "log_likelihood": Output("float32"),
        }

    def apply(self, block: Array, origin: Shape) -> Mapping[str, Array]:
        found = self._matcher.match(block)
        return {
            "position": self._coordinates.take(found.position, axis=0),
            "log_likelihood": found.log_likelihood[..., None],
        }


def match(
    image: ArrayLike,
    epitome: Epitome,
    *,
    method: MethodName = "fast",
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> Any:
    """Return the `Match` of every patch of an image, or a list of them for a list of images.

    "fast" searches, and considers a few dozen positions for each patch; "exact" considers all.
    Axes are read as in `learn`; by default the image has the epitome's, with channels last.
    A dask or zarr array gives dask arrays.

    Examples
    --------
    >>> ramp = np.arange(12.0)
    >>> match(ramp[3:9], Epitome(ramp, 0.1, patch_size=4)).position.tolist()
    [[3], [4], [5]]
    """
    sources = sources_for(epitome, image, channel_axis, spatial_ndim)
    task = MatchTask(epitome, method)
    matches = [Match(**run(task, source)) for source in sources]
    return matches if is_collection(image) else matches[0]
