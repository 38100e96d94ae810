"""`segment`: every pixel's class, its probabilities, and where the model is unsure."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from operator import itemgetter
from typing import Any, Self

import numpy as np

from epitomic.blocks.task import Output, Task, Tile
from epitomic.kernels.arrays import Array
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Axes, Shape
from epitomic.model.fitting import sources_for
from epitomic.model.source import ArrayLike, Source
from epitomic.progress import report
from epitomic.tasks.common import run_each
from epitomic.tasks.segmentation.committee import Committee
from epitomic.tasks.segmentation.model import LabelModel
from epitomic.tasks.segmentation.sights import Labeller

_PIXELS_AT_ONCE = 2**17  # of small frames; one by one, their time would go on calls to NumPy


class SegmentTask(Task):
    activity = "Segmenting"

    def __init__(
        self, model: LabelModel, probabilities: bool = False, uncertainty: bool = False
    ) -> None:
        self._model, self.reach = model, model.labeller.reach
        self._labeller: Labeller = model.labeller
        outputs = {"labels": Output(model.dtype.name, is_labels=True)}
        if probabilities:
            outputs["probabilities"] = Output("float32", components=len(model.classes))
        if uncertainty:
            outputs["uncertainty"] = Output("float32")
        self.outputs: Mapping[str, Output] = outputs

    def fit(self, source: Source) -> Self:
        """A committee takes several frames at once, if each fits in a tile."""
        if not (isinstance(self._labeller, Committee) and source.frames and len(source.space) == 2):
            return self
        if np.greater(source.space, self.reach.tile or ()).any():
            return self
        run = 2 ** max(0, (_PIXELS_AT_ONCE // prod(source.space)).bit_length() - 1)
        return self.but(reach=replace(self.reach, frames=(0, 0), run=run))

    def prepare(self, source: Source) -> dict[Shape, Any]:
        """Return the levels of each frame, unless a tile holds it whole and can find them."""
        if self.reach.frames:
            return {}
        frames, levels = list(np.ndindex(source.frames)), {}
        found = parallel_map(lambda frame: self._labeller.eyes.levels(source, frame), frames)
        for frame, each in zip(frames, found, strict=True):
            levels[frame] = each
            report("Measuring brightness", len(levels) / len(frames))
        return levels

    def apply(self, tile: Tile) -> Mapping[str, Array]:
        shares = self.probabilities(tile)
        made = {"labels": likeliest(self._model, shares)[..., None]}
        if "uncertainty" in self.outputs:
            made["uncertainty"] = doubt(shares)[..., None]
        return made | {"probabilities": np.moveaxis(shares, 0, -1)}

    def probabilities(self, tile: Tile) -> Array:
        eyes = self._labeller.eyes
        if self.reach.frames:
            frames = (Source(planes[0], Axes(2, 2)) for planes in tile.values)
            levels = np.stack([eyes.levels(frame, ()) for frame in frames])
        else:
            levels = tile.state[tile.origin[: -self._model.spatial_ndim]]
        return self._labeller.probabilities(eyes.look(tile.values, levels, tile.region))


def likeliest(model: LabelModel, shares: Array) -> Array:
    """Return the labels for probabilities whose first axis is the class."""
    return np.asarray(np.array(model.classes, model.dtype).take(shares.argmax(0)))


def doubt(shares: Array) -> Array:
    """Return one less the lead of the likeliest class over the next."""
    best, next_best = np.zeros((2, *shares.shape[1:]), np.float32)
    for share in shares:
        next_best, best = np.maximum(next_best, np.minimum(best, share)), np.maximum(best, share)
    return np.asarray(1 - (best - next_best))


def segment(
    image: ArrayLike,
    model: LabelModel,
    *,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> ArrayLike:
    """Return the label of every pixel, in the image's shape without channels.

    The labels are the values that were painted. Missing pixels take after their surroundings.
    A list gives a list, and a dask or zarr array gives a lazy result.
    """
    return _output("labels", image, model, channel_axis, spatial_ndim)


def segment_proba(
    image: ArrayLike,
    model: LabelModel,
    *,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> ArrayLike:
    """As `segment`, with a last axis of float32 probabilities in the order of `model.classes`."""
    return _output("probabilities", image, model, channel_axis, spatial_ndim)


def segment_uncertainty(
    image: ArrayLike,
    model: LabelModel,
    *,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
) -> ArrayLike:
    """As `segment`, from 0 where one class is sure to 1 where two tie and a stroke helps most."""
    return _output("uncertainty", image, model, channel_axis, spatial_ndim)


def _output(
    name: str, image: ArrayLike, model: LabelModel, channel_axis: int | None, ndim: int | None
) -> ArrayLike:
    sources = sources_for(model, image, channel_axis, ndim, kind="labels")
    task = SegmentTask(model, name == "probabilities", name == "uncertainty")
    return run_each(task, image, sources, itemgetter(name))
