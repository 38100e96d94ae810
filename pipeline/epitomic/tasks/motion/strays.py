"""The flow between a clip's frames, and the pixels that it explains better than the camera does."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.model.epitome import Epitome
from epitomic.model.resampling import enlarged, shrunk
from epitomic.progress import report
from epitomic.tasks.motion.camera import Camera, projected
from epitomic.tasks.motion.clip import Clip, Masks
from epitomic.tasks.motion.correspondence import Motion, correspond
from epitomic.tasks.motion.frames import blurred, length, places, reduction, sampled
from epitomic.tasks.motion.pyramid import Scale, pyramid_of

_PIXELS = 2**15
_SHORTEST = 0.7  # pixels against the scene that count as motion
_SLOW, _LONG_GAP = 1.0, 8  # pixels a frame, and over how many frames such motion is looked for
_CLEARLY = 0.5  # of the camera's squared error
_NOISE = 0.03**2


@dataclass(frozen=True)
class Link:
    """The motions between a frame and an earlier one, which were found at a smaller size."""

    back: Motion
    forth: Motion
    factors: Triple

    def origins(self, shape: Triple, *, forth: bool = False) -> Array:
        """Return where each pixel lies in the earlier frame; or, of that frame, in this one."""
        flow = (self.forth if forth else self.back).dense() * np.array(self.factors, np.float32)
        return np.asarray(places(shape) + enlarged(flow, self.factors, shape))


def links(
    clip: Clip, camera: Camera, epitome: Epitome | None, gap: int = 1
) -> Iterator[Link | None]:
    """Yield each frame's link to the one `gap` earlier, or None if its shot has no such frame."""
    factors = reduction(clip.shape, _PIXELS)
    for shot in camera.shots():
        held: deque[list[Scale]] = deque(maxlen=gap + 1)
        for time in shot:
            held.append(pyramid_of(shrunk(clip.frame(time), factors), epitome))
            yield Link(*correspond(held[-1], held[0]), factors) if len(held) > gap else None


def mismatch(frame: Array, other: Array, points: Array) -> Array:
    """Return the mean squared difference, around each pixel, from another frame at `points`."""
    return _blurred_square(frame - sampled(other, points, np.nan))


def _blurred_square(change: Array) -> Array:
    return blurred(np.square(length(change))[..., None], 5)[..., 0]


def find_strays(clip: Clip, camera: Camera, epitome: Epitome | None) -> Masks:
    """Return what moves against the scene: from frame to frame, or slowly over several."""
    strays, gap = Masks(clip.shape), min(_LONG_GAP, len(clip) // 2)
    passes = [_strays(clip, camera, epitome, 1, np.inf)]
    if gap > 1 and camera.pace(clip.shape) < _SLOW:  # a faster camera would show parallax
        passes.append(_strays(clip, camera, None, gap, _SLOW * gap))
    for time, mask in chain(*passes):
        strays[time] |= mask
    return strays


def _strays(
    clip: Clip, camera: Camera, epitome: Epitome | None, gap: int, farthest: float
) -> Iterator[tuple[int, Array]]:
    """Yield what moves towards the frames on both sides.

    What an object has just uncovered, or is about to cover, stays still towards one of them.
    """
    here, votes = places(clip.shape), {}

    def vote(time: int, other: int, points: Array) -> Array:
        """Return 1 for moving, -1 for still and 0 for neither."""
        frames = clip.frame(time), clip.frame(other)
        fixed = projected(camera.around(time, gap)[other], here)
        moving, still = mismatch(*frames, points) + _NOISE, mismatch(*frames, fixed)
        way = length(points - fixed)
        telling = _blurred_square(frames[0] - blurred(frames[0], 9))  # a blank matches anywhere
        moves = (
            (way > _SHORTEST) & (way < farthest) & (moving < np.minimum(_CLEARLY * still, telling))
        )
        return np.subtract(moves, _CLEARLY * still < moving, dtype=np.int8)

    for time, link in enumerate(links(clip, camera, epitome, gap)):
        report("Finding what moves", time / len(clip))
        votes[time] = np.zeros(clip.shape, np.int8)
        if link:
            votes[time] += vote(time, time - gap, link.origins(clip.shape))
            votes[time - gap] += vote(time - gap, time, link.origins(clip.shape, forth=True))
        if time >= gap:
            yield time - gap, votes.pop(time - gap) > 0
    yield from ((time, last > 0) for time, last in votes.items())
