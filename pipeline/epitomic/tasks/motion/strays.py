"""The flow between a clip's frames, and the pixels that it explains better than the camera does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.model.epitome import Epitome
from epitomic.progress import report
from epitomic.tasks.motion.camera import Camera, projected
from epitomic.tasks.motion.clip import Clip, Masks
from epitomic.tasks.motion.correspondence import Motion, correspond
from epitomic.tasks.motion.frames import (
    blurred,
    enlarged,
    length,
    places,
    reduction,
    sampled,
    shrunk,
)
from epitomic.tasks.motion.pyramid import pyramid_of

_PIXELS = 2**15
_SLOWEST = 0.7  # pixels a frame against the scene; anything slower is left to the plate
_CLEARLY = 0.5  # of the camera's squared error
_NOISE = 0.03**2


@dataclass(frozen=True)
class Link:
    """The motions between a frame and the one before, which were found at a smaller size."""

    back: Motion
    forth: Motion
    factors: Triple

    def origins(self, shape: Triple, *, forth: bool = False) -> Array:
        """Return where each pixel lies in the frame before; or, of that frame, in this one."""
        flow = (self.forth if forth else self.back).dense() * np.float32(self.factors)
        return np.asarray(places(shape) + enlarged(flow, self.factors, shape))


def links(clip: Clip, camera: Camera, epitome: Epitome | None) -> Iterator[Link | None]:
    """Yield each frame's link, or None where a shot begins."""
    factors = reduction(clip.shape, _PIXELS)
    for shot in camera.shots():
        before = None
        for time in shot:
            now = pyramid_of(shrunk(clip.frame(time), factors), epitome)
            yield Link(*correspond(now, before), factors) if before else None
            before = now


def mismatch(frame: Array, other: Array, points: Array) -> Array:
    """Return the mean squared difference, around each pixel, from another frame at `points`."""
    change = frame - sampled(other, points, np.nan)
    return blurred(np.square(length(change))[..., None], 5)[..., 0]


def find_strays(clip: Clip, camera: Camera, epitome: Epitome | None) -> Masks:
    """Return what moves against the scene, towards both neighbouring frames.

    What an object has just uncovered, or is about to cover, stays still towards one of them.
    """
    strays, here = Masks(clip.shape), places(clip.shape)

    def judge(time: int, other: int, points: Array) -> Array:
        """Return 1 for moving, -1 for still and 0 for neither."""
        frames, fixed = (
            (clip.frame(time), clip.frame(other)),
            projected(camera.around(time, 1)[other], here),
        )
        moving, still = mismatch(*frames, points), mismatch(*frames, fixed)
        moves = (length(points - fixed) > _SLOWEST) & (moving + _NOISE < _CLEARLY * still)
        return np.asarray(np.where(moves, 1, -1 * (still < 2 * (moving + _NOISE))))

    earlier = np.zeros(clip.shape, int)
    for time, link in enumerate(links(clip, camera, epitome)):
        report("Finding what moves", time / len(clip))
        if link:
            strays[time - 1] = (
                earlier + judge(time - 1, time, link.origins(clip.shape, forth=True)) > 0
            )
        earlier = judge(time, time - 1, link.origins(clip.shape)) if link else 0 * earlier
        strays[time] = earlier > 0
    return strays
