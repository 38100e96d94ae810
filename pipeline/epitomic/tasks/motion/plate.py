"""What the scene usually looks like around some frames, and how far each pixel departs from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.tasks.motion.camera import Camera, projected, travel
from epitomic.tasks.motion.clip import Clip, Masks
from epitomic.tasks.motion.frames import blurred, grown, length, places, sampled

_REACH = 128  # frames to each side
_KEYS = 20  # of those are compared
_SPAN = 64  # frames share a plate, unless the camera travels
_SPAN_TRAVEL, _KEY_TRAVEL = 0.1, 0.5  # of the frame's size
_FEWEST = 3  # views of a pixel
_DEVIATION_PER_MEDIAN = 1.5
_FAINTEST = 0.03  # of the video's spread; a smaller change is not noticed
_RESTLESS = 6.0  # times the usual deviation is the most that a pixel is allowed
_SLIP = 0.3  # pixels by which an edge may seem to move


def spans(clip: Clip, camera: Camera) -> Iterator[range]:
    """Cut a clip into runs of frames that see nearly the same."""
    for shot in camera.shots():
        first = shot.start
        while first < shot.stop:
            poses, stop = camera.around(first, _SPAN), first + 1
            while stop in poses and _is_within(poses[stop], clip, _SPAN_TRAVEL):
                stop += 1
            yield range(first, stop)
            first = stop


@dataclass(frozen=True)
class Plate:
    """The median of aligned frames, on a canvas around a span's middle frame."""

    values: Array  # (z, y, x, channel), then the deviation; NaN where too few frames see
    poses: dict[int, Array]  # from the middle frame to each other
    corner: Array

    @classmethod
    def of(cls, clip: Clip, camera: Camera, span: range, hidden: Masks) -> "Plate":
        """The `hidden` pixels are known to be in front, and are left out."""
        poses = camera.around(span[len(span) // 2], _REACH)
        rim = int(np.ceil(max(travel(poses[time], clip.shape) for time in span)))
        corner = np.array([0, -rim, -rim], np.float32)
        canvas = places(np.add(clip.shape, [0, 2 * rim, 2 * rim]).tolist()) + corner
        near = sorted(time for time in poses if _is_within(poses[time], clip, _KEY_TRAVEL))
        views = []
        for time in near[:: -(-len(near) // _KEYS)]:
            frame = np.where(grown(hidden[time], 2)[..., None], np.nan, clip.frame(time))
            views.append(sampled(frame, projected(poses[time], canvas), np.nan))
        return cls(_usual(np.stack(views)), poses, corner)

    def surprise(self, time: int, frame: Array) -> Array:
        """Return each pixel's distance from the plate, in deviations; NaN where none is known."""
        points = projected(np.linalg.inv(self.poses[time]), places(frame.shape)) - self.corner
        seen = sampled(self.values, points, np.nan)
        return np.asarray(length(frame - relit(seen[..., :-1], frame)) / seen[..., -1])


def median_of_seen(views: Array) -> Array:
    """Return the median along the first axis, without NaN; far faster than `np.nanmedian`."""
    ordered, count = np.sort(views, axis=0), (~np.isnan(views)).sum(0, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, at.clip(0), 0)[0] for at in ((count - 1) // 2, count // 2)
    )
    return np.asarray((low + high) / 2)


def relit(view: Array, like: Array) -> Array:
    """Return a view with the gain and offset that suit most pixels of another."""
    x, y = (each.reshape(-1, each.shape[-1])[:: like.size // 2**13 | 1] for each in (view, like))
    both = ~np.isnan(x[:, 0] + y[:, 0])
    if not both.any():
        return view
    x, y = x[both], y[both]
    gain, offset = 1.0, np.median(y - x, axis=0)
    for _ in range(2):
        miss = length(y - gain * x - offset)
        near = miss <= 2 * np.median(miss)
        a, b = (each[near] - each[near].mean(0) for each in (x, y))
        gain = float(np.sqrt((np.square(b).mean() + 0.01) / (np.square(a).mean() + 0.01)))
        offset = (y[near] - gain * x[near]).mean(0)
    return np.asarray(view * gain + offset)


def _is_within(pose: Array, clip: Clip, share: float) -> bool:
    return travel(pose, clip.shape) <= share * max(clip.shape)


def _usual(views: Array) -> Array:
    rough = median_of_seen(views[:: -(-len(views) // 5)])
    views = np.stack([relit(view, rough) for view in views])
    median = median_of_seen(views)
    deviation = _DEVIATION_PER_MEDIAN * median_of_seen(length(views - median))[..., None]
    deviation[(~np.isnan(views[..., 0])).sum(0) < _FEWEST] = np.nan
    known = deviation[~np.isnan(deviation)]
    noise = max(float(np.median(known)) if known.size else 0.0, _FAINTEST)
    edges = np.nan_to_num(length(median - blurred(median, 3)))[..., None]
    deviation = np.clip(blurred(deviation, 3), noise, _RESTLESS * noise) + _SLIP * edges
    return np.concatenate([median, deviation], axis=3)
