"""The front layer that strokes choose, where that is not simply all that moves."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from epitomic.blocks.task import Carried
from epitomic.kernels.arrays import Array
from epitomic.model.epitome import Epitome
from epitomic.progress import report
from epitomic.tasks.layers.placement import Placement
from epitomic.tasks.layers.splitting import Splitter
from epitomic.tasks.motion.appearance import learn_appearance
from epitomic.tasks.motion.camera import Camera
from epitomic.tasks.motion.clip import Clip, Masks
from epitomic.tasks.motion.frames import spread_over
from epitomic.tasks.motion.movers import Split, find_movers
from epitomic.tasks.motion.tracker import Tracker

_AGREED = 0.9  # of each stroke
_MOVING = 0.7  # of the front's strokes must move, for motion to outline what they are on
_OTHER_FRAMES = 3
_EVERY_WAY = np.ones((3, 3, 3))


def find_front(
    clip: Clip, camera: Camera, detail: Epitome | None, rng: np.random.Generator
) -> Split:
    """Take all that moves if strokes on a fixed scene bear that out, and else follow the strokes."""
    movers = find_movers(clip, camera, detail)
    stroked = [time for time in range(len(clip)) if clip.strokes(time).any()]
    agreed = all(_agrees(movers.masks[time], clip.strokes(time)) for time in stroked)
    first = next((time for time in stroked if (clip.strokes(time) > 0).any()), None)
    if agreed and (first is None or camera.is_fixed):
        return movers
    first = stroked[0] if first is None else first
    frame, strokes = clip.frame(first), clip.strokes(first)
    others = [clip.frame(time) for (time,) in spread_over([len(clip)], _OTHER_FRAMES)]
    epitome = learn_appearance([frame, *others], [frame], [movers.masks[first] | (strokes > 0)])
    follower = _Follower(clip, Tracker(detail, epitome), rng)
    start = follower.outlined(first, movers.masks[first])
    follower.follow(start, range(first, len(clip)))
    follower.follow(start, range(first, -1, -1))
    return Split(follower.masks, epitome)


def _agrees(mask: Array, strokes: Array) -> bool:
    for side, right in ((1, mask), (-1, ~mask)):
        numbers, count = ndimage.label(strokes == side, _EVERY_WAY)
        if (ndimage.mean(right, numbers, range(1, count + 1)) < _AGREED).any():
            return False
    return True


class _Follower:
    """Tracks the pieces of a mask, and starts anew from each frame whose strokes contradict it."""

    def __init__(self, clip: Clip, tracker: Tracker, rng: np.random.Generator) -> None:
        self._clip, self._tracker, self._rng = clip, tracker, rng
        self.masks = Masks(clip.shape)

    def outlined(self, time: int, moving: Array) -> Array:
        """Return the moving things under the front's strokes, or else split the frame as a still."""
        front = self._clip.strokes(time) > 0
        if not front.any():
            return self._corrected(time, moving)
        if moving[front].mean() < _MOVING:
            return np.asarray(self._splitter(time).stroked(self._rng).mask[None])
        return self._corrected(time, ndimage.binary_propagation(front & moving, _EVERY_WAY, moving))

    def follow(self, mask: Array, times: Iterable[int]) -> None:
        carried: Carried = {}
        for time in times:
            report("Following the front", time / len(self._clip))
            frame = self._clip.frame(time)
            if carried:
                tracked = self._tracker.step(frame, np.zeros_like(mask, np.int32), carried) != 0
                mask = self._corrected(time, tracked)
            if not carried or mask is not tracked:
                carried.clear()
                self._tracker.step(frame, ndimage.label(mask, _EVERY_WAY)[0], carried)
            self.masks[time] = mask

    def _corrected(self, time: int, mask: Array) -> Array:
        """Return the same mask if the frame's strokes agree with it."""
        strokes = self._clip.strokes(time)
        if _agrees(mask, strokes):
            return mask
        mask = _without_refused(mask, strokes)
        return (
            mask if _agrees(mask, strokes) else self._splitter(time).corrected(mask[0]).mask[None]
        )

    def _splitter(self, time: int) -> Splitter:
        frame, strokes = self._clip.frame(time)[0], self._clip.strokes(time)[0]
        placement = Placement.of(frame, self._tracker.appearance)
        return Splitter(frame, placement, strokes, lambda mask: None)


def _without_refused(mask: Array, strokes: Array) -> Array:
    """Drop the pieces that are painted only as back."""
    front, back = (
        ndimage.binary_propagation((strokes == side) & mask, _EVERY_WAY, mask) for side in (1, -1)
    )
    return np.asarray(mask & (front | ~back))
