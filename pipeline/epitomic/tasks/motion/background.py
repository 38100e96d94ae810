"""The hidden part of a frame's background, from the other frames that show it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.model.source import Source, region_at
from epitomic.tasks.motion.camera import Camera, enlarging, projected
from epitomic.tasks.motion.clip import Masks
from epitomic.tasks.motion.frames import grown, sampled
from epitomic.tasks.motion.plate import median_of_seen

_REACH = 512  # frames to each side
_VIEWS = 3  # of each pixel; their median drops what a mask has missed
_CLEARANCE = 3  # pixels of the mask around an object, which hold its blur
_WORTH_READING = 0.01  # of the pixels that want a view
_RING = 2048  # pixels around the hole, on which the lighting is compared


@dataclass(frozen=True)
class Scenery:
    """One series of frames, with its camera and the small masks of its front."""

    source: Source
    series: tuple[int, ...]
    camera: Camera
    masks: Masks
    factors: Triple

    def behind(self, time: int, frame: Array, hole: Array, earlier: Array | None) -> Array:
        """Return a frame with its hole filled, or NaN where nothing shows what is there.

        The last resort is the `earlier` frame's whole background, so that guesses do not flicker.
        """
        back, step = frame.copy(), enlarging(self.camera.steps[time], self.factors)
        if hole.any():
            back[hole] = self._seen_elsewhere(time, frame, hole)
        unseen = np.isnan(back[..., 0])
        if earlier is not None and np.isfinite(step).all():
            back[unseen] = sampled(earlier, projected(step, np.argwhere(unseen)), np.nan)
        return back

    def _seen_elsewhere(self, time: int, frame: Array, hole: Array) -> Array:
        points, ring = np.argwhere(hole), np.argwhere(grown(hole, 12) & ~grown(hole, 4))
        ring = ring[:: len(ring) // _RING + 1]
        views = np.full((_VIEWS, len(points), frame.shape[3]), np.nan, np.float32)
        count, around = np.zeros(len(points), int), frame[tuple(ring.T)]
        for other, pose in self._others(time):
            wanting = np.flatnonzero(count < _VIEWS)
            if not len(wanting):
                break
            there, shown = self._shown(other, pose, np.concatenate([points[wanting], ring]))
            gained = shown[: len(wanting)]
            if gained.mean() < _WORTH_READING and count[wanting[gained]].all():
                continue
            seen = np.full((len(there), frame.shape[3]), np.nan, np.float32)
            seen[shown] = self._read(other, there[shown])
            seen, beside = seen[: len(wanting)], seen[len(wanting) :]
            got = ~np.isnan(seen[:, 0])
            views[count[wanting[got]], wanting[got]] = seen[got] + _offset(beside, around)
            count[wanting[got]] += 1
        return median_of_seen(views)

    def _others(self, time: int) -> Iterator[tuple[int, Array]]:
        """Yield frames ever farther away in ever larger steps, and last the farthest."""
        poses, gaps = self.camera.around(time, _REACH), [1]
        while gaps[-1] < _REACH:
            gaps.append(gaps[-1] + 1 + gaps[-1] // 3)
        others = [time + sign * gap for gap in gaps for sign in (-1, 1)]
        for other in dict.fromkeys([*others, min(poses), max(poses)]):
            if other in poses and other != time:
                yield other, enlarging(poses[other], self.factors)

    def _shown(self, time: int, pose: Array, points: Array) -> tuple[Array, Array]:
        """Return where points lie in another frame, and whether its background is seen there."""
        there = projected(pose, points.astype(np.float32))
        inside = ((there >= 0) & (there <= np.subtract(triple(self.source.space), 1))).all(1)
        covered = grown(self.masks[time], _CLEARANCE)[..., None]
        small = (there + 0.5) / np.array(self.factors, np.float32) - 0.5
        return there, inside & (sampled(covered, small)[:, 0] == 0)

    def _read(self, time: int, points: Array) -> Array:
        low, high = points.min(0).astype(int), points.max(0).astype(int) + 2
        frame = region_at((time, *self.series))
        return sampled(self.source.read((*frame, *map(slice, low[1:], high[1:]))), points - low)


def _offset(seen: Array, wanted: Array) -> Array:
    """Return by how much another frame is darker, where both show the same."""
    change = wanted - seen
    change = change[~np.isnan(change[:, 0])]
    return np.asarray(np.median(change, axis=0) if len(change) else 0.0)
