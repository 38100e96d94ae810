"""The layers of a video.

`prepare` streams through it, and keeps only the camera's path and a small mask for each frame.
`apply` makes any frame's layers from those, at full size.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from epitomic.blocks.task import Reach, Task, Tile
from epitomic.kernels.arrays import Array
from epitomic.model.resampling import enlarged
from epitomic.model.source import Source
from epitomic.tasks.inpainting.inpaint import inpaint
from epitomic.tasks.layers.edges import REACH, Edge, Guess
from epitomic.tasks.layers.grids import without_gaps
from epitomic.tasks.layers.inference import explaining
from epitomic.tasks.layers.model import LayerModel
from epitomic.tasks.layers.options import LayerOptions, Variant
from epitomic.tasks.layers.splitting import WEAK
from epitomic.tasks.layers.task import ALPHA, LAYERS, sketcher_for
from epitomic.tasks.motion.background import Scenery
from epitomic.tasks.motion.camera import Camera
from epitomic.tasks.motion.chosen import find_front
from epitomic.tasks.motion.clip import Clip, strokes_on
from epitomic.tasks.motion.flow import FlowModel
from epitomic.tasks.motion.frames import Palette, box_around, require_whole_frames

STILL = "Nothing moves against the scene, so all is background; paint the front to choose one."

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

    def __init__(
        self,
        model: None = None,
        variant: Variant = LayerOptions.variant,
        n_iter: int = LayerOptions.n_iter,
        rng: int = LayerOptions.rng,
    ) -> None:
        self._sketcher = sketcher_for(variant, n_iter, rng)
        self.outputs = ALPHA | LAYERS

    def fit(self, source: Source) -> Self:
        require_whole_frames(source, "Separating a video")
        run = int(np.clip(_RUN_PIXELS // prod(source.space), 1, _LONGEST_RUN))
        return self.but(reach=Reach.whole_frames(source, frames=(0, 0), run=run))

    def prepare(self, source: Source) -> VideoState:
        flow, sceneries, model, note = FlowModel.of(source), {}, None, STILL
        for series in np.ndindex(source.frames[1:]):
            clip = Clip(source, series, flow.palette)
            camera = Camera.of(clip)
            masks, is_clear = find_front(clip, camera, flow.epitome, self._sketcher)
            sceneries[series] = Scenery(
                source, series, camera, masks, (1, clip.shrink, clip.shrink)
            )
            if masks.times and model is None:
                areas = np.array([masks[time].mean() for time in range(len(clip))])
                fullest = int(areas.argmax())
                model = self._sketcher.learn(clip.overview(fullest), masks[fullest][0]).model
                note = "" if is_clear and _is_steady(areas) else WEAK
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
            guesses = Guess(frame, 1.0), Guess(back, _BACK_VARIANCE)
            made.append((alpha, *explaining(frame, alpha, *guesses, 0.0)))
        return dict(zip(self.outputs, map(np.stack, zip(*made, strict=True)), strict=True))


def _is_steady(areas: Array) -> bool:
    pairs = np.stack([areas[1:], areas[:-1]])
    return bool(areas.mean() < 0.5 and pairs.min(0).sum() >= _STEADY * pairs.max(0).sum())


def _alpha(scenery: Scenery, time: int, values: Array) -> Array:
    """Bring a frame's small mask to its full size, with the edge where the colours put it."""
    small = scenery.masks[time][..., None].astype(np.float32)
    alpha = enlarged(small, scenery.factors, values.shape)[..., 0]
    strokes = strokes_on(scenery.source, (time, *scenery.series))[None]
    if alpha.any():
        box: tuple[Any, ...] = (0, *box_around(alpha > 0, REACH // 2)[1:])
        image, mask = without_gaps(values[box]), alpha[box] > 0.5
        if prod(scenery.factors) > 1:
            mask = Edge(image, mask).sharpened(alpha[box], strokes[box])
        alpha[box] = Edge(image, mask).softened()[0]
    return np.where(strokes == 0, alpha, strokes > 0)


def _completed(back: Array, frame: Array) -> Array:
    """Invent what no frame shows, from an epitome of the background around it."""
    unseen = np.isnan(back[..., 0])
    if unseen.all():
        return np.nan_to_num(frame)
    if unseen.any():
        box: tuple[Any, ...] = (0, *box_around(unseen, _CONTEXT)[1:])
        filled = inpaint(back[box], unseen[box], channel_axis=-1)
        back[unseen] = filled[unseen[box]]
    return back
