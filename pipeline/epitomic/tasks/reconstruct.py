"""`reconstruct`: an image rebuilt from the epitome's pixels alone."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np

from epitomic.blocks.task import Output, Task, Tile
from epitomic.kernels.arrays import Array
from epitomic.kernels.transfer import Reader
from epitomic.model.epitome import Epitome
from epitomic.model.fitting import sources_for
from epitomic.model.matcher import Explainer
from epitomic.model.options import Size
from epitomic.model.scoring import with_offset
from epitomic.model.source import ArrayLike
from epitomic.tasks.common import reach_of_pixels, run_each


class ReconstructTask(Task):
    activity = "Reconstructing"

    def __init__(self, epitome: Epitome, patch_size: Size | None = None) -> None:
        self._explainer = Explainer(epitome, patch_size)
        self._density = self._explainer.matchers[0].density
        mean, variance = epitome.as_volumes()
        self._centre = np.median(mean, (0, 1, 2))  # votes are float32, so they are centred
        self._spread = np.abs(mean - self._centre).max() or 1.0
        weight = self._density.confidence(variance)
        maps = [np.concatenate([(mean - self._centre) / self._spread * weight, weight], axis=3)]
        if epitome.brightness_invariant:
            step = with_offset(self._density).offset_unit / self._spread
            maps.append(np.concatenate([step * weight, 0 * weight], axis=3))
        self._readers = [Reader(matcher.atlas, maps) for matcher in self._explainer.matchers]
        self.reach = reach_of_pixels(self._explainer.matchers[0])
        measured = Output("float32", components=epitome.channels)
        self.outputs: Mapping[str, Output] = {
            "reconstruction": {
                "raw": Output("float32", is_image=True),
                "gradient": measured,
                "edges": Output("float32"),
            }[epitome.measurement.name]
        }

    def apply(self, tile: Tile) -> Mapping[str, Array]:
        """The first paper's equation 12, without the image's own vote."""
        prepared, matches, weights = self._explainer.explain(tile.values)
        votes = list(map(Reader.read, self._readers, matches, weights))
        weighted, weight = np.split(np.sum(votes, axis=0, dtype=np.float64), 2, axis=3)
        mean = weighted / weight * self._spread + self._centre + np.squeeze(prepared.level)
        return {"reconstruction": self._density.typical(mean)}


def reconstruct(
    image: ArrayLike,
    epitome: Epitome,
    *,
    patch_size: Size | None = None,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> ArrayLike:
    """Return an image with each pixel replaced by the votes of the patches that cover it.

    A patch votes for the epitome's mean where it matches, with a weight of posterior over variance.
    The result is float32, in the image's units and shape; missing pixels get a value too.
    Competing sizes vote by their posterior; otherwise `patch_size` is by default the smallest.
    An epitome of gradients or edges gives those, with any channels last.
    Axes, lists and lazy arrays are as in `match`.

    Examples
    --------
    >>> ramp = np.arange(12.0)
    >>> reconstruct(ramp[3:9] + 0.2, Epitome(ramp, 0.01, patch_size=4)).round(3).tolist()
    [3.0, 4.0, 5.0, 6.0, 7.0, 8.0]
    """
    sources = sources_for(epitome, image, channel_axis, spatial_ndim)
    task = ReconstructTask(epitome, patch_size)
    return run_each(task, image, sources, itemgetter("reconstruction"))
