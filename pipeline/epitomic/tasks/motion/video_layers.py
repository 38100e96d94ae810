"""The layers of a video. `prepare` streams through it once or more and keeps small masks and the
camera's path; `apply` makes any frame's layers from those, at full size."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from epitomic.blocks.task import Output, Reach, Task, Tile
from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.model.checks import generator
from epitomic.model.source import Source
from epitomic.tasks.inpainting.inpaint import inpaint
from epitomic.tasks.layers.edges import REACH, Edge
from epitomic.tasks.layers.grids import without_gaps
from epitomic.tasks.layers.inference import explaining
from epitomic.tasks.layers.model import LayerModel
from epitomic.tasks.layers.options import LayerOptions
from epitomic.tasks.layers.refining import refine
from epitomic.tasks.motion.background import Scenery
from epitomic.tasks.motion.camera import Camera
from epitomic.tasks.motion.chosen import find_front
from epitomic.tasks.motion.clip import Clip, signs_of
from epitomic.tasks.motion.flow import FlowModel
from epitomic.tasks.motion.frames import (
    Palette,
    box_around,
    enlarged,
    marks_on,
    require_whole_frames,
)
from epitomic.tasks.motion.movers import Split

STILL = "Nothing moves against the scene, so all is background; paint the front to choose one."
WEAK = "The split is weak; a stroke on the front and one on the back would help."

_RUN_PIXELS, _LONGEST_RUN = 2**22, 8  # frames of a run share what is invented for them
_CONTEXT = 64  # pixels around a hole that no frame shows, to fill it from
_BACK_VARIANCE = 0.01  # of the front's: the back has been seen, and the front is a guess
_STEADY = 0.6  # the least usual ratio of the front's area in one frame to that in the next


@dataclass(frozen=True)
class VideoState:
    model: LayerModel | None
    note: str
    palette: Palette
    sceneries: Mapping[tuple[int, ...], Scenery]  # by the index on any later frame axes


class VideoLayersTask(Task):
    activity = "Filling in the layers"

    def __init__(self, model: None = None, **options: Any) -> None:
        self._options = LayerOptions(**options)
        self.outputs = {
            "alpha": Output("float32"),
            "front": Output("float32", is_image=True),
            "back": Output("float32", is_image=True),
        }

    def fit(self, source: Source) -> Self:
        if len(source.space) != 2 or not source.frames:
            raise InputError("The layers of a video need 2-D frames; pass spatial_ndim=2.")
        require_whole_frames(source, "Separating a video")
        run = int(np.clip(_RUN_PIXELS // prod(source.space), 1, _LONGEST_RUN))
        return self.but(reach=Reach.whole_frames(source, frames=(0, 0), run=run))

    def prepare(self, source: Source) -> VideoState:
        flow, rng = FlowModel.of(source), generator(self._options.rng)
        sceneries, model, note = {}, None, STILL
        for series in np.ndindex(source.frames[1:]):
            clip = Clip(source, series, flow.palette)
            camera = Camera.of(clip)
            split = find_front(clip, camera, flow.epitome, rng)
            sceneries[series] = Scenery(source, series, camera, split.masks, clip.factors)
            if split.masks.times and note == STILL:
                areas = np.array([split.masks[time].mean() for time in range(len(clip))])
                model = self._model(clip, split, int(areas.argmax()), flow.palette, rng)
                note = "" if _is_steady(areas) else WEAK
        return VideoState(model, note, flow.palette, sceneries)

    def apply(self, tile: Tile) -> Mapping[str, Array]:
        state: VideoState = tile.state
        scenery, made, back = state.sceneries[tile.origin[1:-2]], [], None
        for time, frame in enumerate(tile.values, tile.origin[0]):
            alpha = _alpha(scenery, time, state.palette(frame))[..., None]
            missing = np.isnan(frame)
            back = scenery.behind(time, frame, (alpha > 0)[..., 0] | missing[..., 0], back)
            back = _completed(back, frame)
            frame = np.where(missing, back, frame)
            made.append((alpha, *explaining(frame, alpha, frame, 1.0, back, _BACK_VARIANCE, 0.0)))
        return dict(zip(self.outputs, map(np.stack, zip(*made, strict=True)), strict=True))

    def _model(
        self, clip: Clip, split: Split, time: int, palette: Palette, rng: np.random.Generator
    ) -> LayerModel | None:
        """Give each layer its own epitome, from the shared one and the frame with the most front."""
        if split.epitome is None:
            return None
        image, alpha = clip.frame(time)[0], split.masks[time][0].astype(np.float32)
        variant, n_iter = self._options.variant, self._options.n_iter
        made = refine(image, alpha, split.epitome, variant=variant, n_iter=n_iter, rng=rng, show=id)
        return LayerModel(made.front, made.back, made.shape, palette.colors, clip.factors[-1])


def _is_steady(areas: Array) -> bool:
    pairs = np.stack([areas[1:], areas[:-1]])
    return bool(areas.mean() < 0.5 and pairs.min(0).sum() >= _STEADY * pairs.max(0).sum())


def _alpha(scenery: Scenery, time: int, values: Array) -> Array:
    """Bring a frame's small mask to its full size, with the edge where the colours put it."""
    small = scenery.masks[time][..., None].astype(np.float32)
    alpha = enlarged(small, scenery.factors, values.shape)[..., 0]
    strokes = signs_of(marks_on(scenery.source, (time, *scenery.series)))
    alpha = np.where(strokes == 0, alpha, strokes > 0)
    if alpha.any():
        box = (0, *box_around(alpha > 0, REACH // 2)[1:])
        image, mask = without_gaps(values[box]), alpha[box] > 0.5
        if prod(scenery.factors) > 1:
            mask = Edge(image, mask).sharpened(alpha[box], strokes[box])
        alpha[box] = Edge(image, mask).softened()[0]
    return alpha


def _completed(back: Array, frame: Array) -> Array:
    """Invent what no frame shows, from an epitome of the background around it."""
    unseen = np.isnan(back[..., 0])
    if unseen.all():
        return np.nan_to_num(frame)
    if unseen.any():
        box = (0, *box_around(unseen, _CONTEXT)[1:])
        filled = inpaint(back[box], unseen[box], channel_axis=-1)
        back[unseen] = filled[unseen[box]]
    return back
