"""`reconstruct`: an image rebuilt from the epitome's pixels alone."""

from collections.abc import Mapping

import numpy as np

from epitomic.blocks.executor import run
from epitomic.blocks.task import Output, Reach
from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.transfer import Reader
from epitomic.model.axes import Shape
from epitomic.model.epitome import Epitome
from epitomic.model.fitting import sources_for
from epitomic.model.matcher import matcher_of
from epitomic.model.source import ArrayLike, is_collection


class ReconstructTask:
    activity = "Reconstructing"
    outputs: Mapping[str, Output] = {"reconstruction": Output("float32", is_image=True)}

    def __init__(self, epitome: Epitome) -> None:
        self._matcher = matcher_of(epitome)
        mean, variance = epitome.as_volumes()
        self._centre, self._spread = self._matcher.density.centre, self._matcher.density.spread
        precision = self._spread**2 / np.maximum(variance, 1e-12 * self._spread**2)
        votes = np.concatenate(
            [(mean - self._centre) / self._spread * precision, precision], axis=3
        )
        self._reader = Reader(votes, self._matcher.patch)
        halo = tuple(side - 1 for side in epitome.patch_size)
        self.reach = Reach(before=halo, after=halo, shrink=(0,) * len(halo))

    def apply(self, block: Array, origin: Shape) -> Mapping[str, Array]:
        """The first paper's equation 12, without the image's own vote."""
        votes = self._reader.read(self._matcher.search(block), triple(block.shape[:3]))
        weighted, weight = np.split(votes, 2, axis=3)
        return {"reconstruction": weighted / weight * self._spread + self._centre}


def reconstruct(
    image: ArrayLike,
    epitome: Epitome,
    *,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> ArrayLike:
    """Return an image with each pixel replaced by the votes of the patches that cover it.

    A patch votes for the epitome's mean where it matches, with a weight of posterior over variance.
    The result is float32, in the image's units and shape; missing pixels get a value too.
    Axes, lists and lazy arrays are as in `match`.

    Examples
    --------
    >>> ramp = np.arange(12.0)
    >>> reconstruct(ramp[3:9] + 0.2, Epitome(ramp, 0.01, patch_size=4)).round(3).tolist()
    [3.0, 4.0, 5.0, 6.0, 7.0, 8.0]
    """
    sources = sources_for(epitome, image, channel_axis, spatial_ndim)
    task = ReconstructTask(epitome)
    results = [run(task, source)["reconstruction"] for source in sources]
    return results if is_collection(image) else results[0]
