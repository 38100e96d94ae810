"""The motion that most of the picture shares, as a homography from each frame to the one before.

A homography is a 3×3 matrix on (y, x, 1), in the pixels of a `Clip`.
"""

from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.model.resampling import shrunk
from epitomic.progress import report
from epitomic.tasks.motion.clip import Clip
from epitomic.tasks.motion.correspondence import Motion, correspond
from epitomic.tasks.motion.frames import blurred, places, reduction, sampled
from epitomic.tasks.motion.pyramid import Scale, pyramid_of

_PIXELS = 2**15
_ANCHORED = 32  # frames are compared with one anchor, so that a slow drift adds up and is seen
_ADRIFT = 4.0  # pixels from the anchor, after which a new one is taken
_TOLERANCES = (4.0, 2.0, 1.0, 0.5, 0.5, 0.3, 0.3)  # pixels, as the fit is repeated
_STIFFNESS = np.array([1, 1, 0, 1, 1, 0, 10, 10]) * 1e-4 + 1e-9  # against all but a shift
_REGIONS = 6  # along each axis; they vote on whether the camera has moved
_FEWEST_VOTES = 0.3
_BLANK = 0.1  # of the average detail; a region with less has no vote
_CHANGED = 0.3  # of a frame's spread
_CLEARLY = 0.6  # of the other's squared error
_UNRELATED = 0.2  # the correlation of the signs of two shots' detail


@dataclass(frozen=True)
class Camera:
    steps: Array  # (frame, 3, 3); NaN where a shot begins

    @classmethod
    def of(cls, clip: Clip) -> "Camera":
        factors, steps = reduction(clip.shape, _PIXELS), np.full((len(clip), 3, 3), np.nan)
        anchor, pose, since = _View.of(clip, 0, factors), np.eye(3), 0
        for time in range(1, len(clip)):
            report("Following the camera", time / len(clip))
            view, last = _View.of(clip, time, factors), pose
            pose = view.registered(anchor)
            steps[time], since = np.linalg.inv(last) @ pose, since + 1
            if since >= _ANCHORED or not travel(pose, view.values.shape) < _ADRIFT:
                anchor, pose, since = view, np.eye(3), 0
        still = np.isclose(steps, np.eye(3)).all((1, 2), keepdims=True)
        return cls(np.where(still, np.eye(3), enlarging(steps, factors)))

    def pace(self, shape: Triple) -> float:
        """Return how far the picture usually travels in a frame."""
        return float(np.median(np.nan_to_num([travel(step, shape) for step in self.steps])))

    def shots(self) -> list[range]:
        starts = np.flatnonzero(np.isnan(self.steps[:, 0, 0])).tolist()
        return list(map(range, starts, [*starts[1:], len(self.steps)]))

    def around(self, time: int, reach: int) -> dict[int, Array]:
        """Return the homography from a frame to each within reach in its shot, itself included."""
        found = {time: np.eye(3)}
        for earlier in range(time - 1, max(-1, time - reach - 1), -1):
            if np.isnan(self.steps[earlier + 1, 0, 0]):
                break
            found[earlier] = self.steps[earlier + 1] @ found[earlier + 1]
        for later in range(time + 1, min(len(self.steps), time + reach + 1)):
            if np.isnan(self.steps[later, 0, 0]):
                break
            found[later] = np.linalg.solve(self.steps[later], found[later - 1])
        return found


def projected(matrix: Array, points: Array) -> Array:
    """Return where a homography takes (..., 3) places. What it cannot see goes far outside."""
    if (matrix == np.eye(3)).all():
        return points
    y, x, depth = (a * points[..., 1] + b * points[..., 2] + c for a, b, c in matrix.tolist())
    depth = np.maximum(depth, 1e-6)
    return np.stack([points[..., 0], y / depth, x / depth], axis=-1)


def travel(matrix: Array, shape: tuple[int, ...]) -> float:
    """Return how far a homography takes a frame's corners, at most."""
    corners = places((1, 2, 2)) * shape[:3]
    return float(np.abs(projected(matrix, corners) - corners).max())


def enlarging(matrix: Array, factors: Triple) -> Array:
    """Return homographies for the frames that were `shrunk` to those they were found in."""
    _, down, across = factors
    larger = np.array([[down, 0, (down - 1) / 2], [0, across, (across - 1) / 2], [0, 0, 1]])
    return np.asarray(larger @ matrix @ np.linalg.inv(larger))


@dataclass(frozen=True)
class _View:
    values: Array
    pyramid: list[Scale]

    @classmethod
    def of(cls, clip: Clip, time: int, factors: Triple) -> "_View":
        """Small things that leap do not matter here, so no epitome is asked for them."""
        values = shrunk(clip.frame(time), factors)[..., :1]
        return cls(blurred(values, 3), pyramid_of(values, None))

    def registered(self, anchor: "_View") -> Array:
        """Return the homography to the anchor: exactly none if still, and NaN in another shot."""
        motion = correspond(self.pyramid, anchor.pyramid)[0]
        detail = np.abs(_detail(self.values))
        texture = sampled(blurred(detail, 7), motion.centres)[..., 0]
        weight = np.minimum(texture / (texture.mean() + 1e-9), 1) * motion.trusted
        matrix = _fit(motion, weight) if weight.any() else np.eye(3)
        moved = sampled(anchor.values, projected(matrix, places(self.values.shape)), np.nan)
        if not _is_better(moved - self.values, anchor.values - self.values, detail):
            matrix, moved = np.eye(3), anchor.values
        return np.full((3, 3), np.nan) if _is_another_scene(self.values, moved) else matrix


def _is_better(moved: Array, still: Array, detail: Array) -> bool:
    """Whether a fit beats standing still in many regions: one object on a blank does in few."""
    sums = np.square([moved, still, detail])[:, 0, ..., 0]
    sums[:, np.isnan(sums).any(0)] = 0
    for axis in (1, 2):
        firsts = np.linspace(0, sums.shape[axis], _REGIONS, endpoint=False).astype(int)
        sums = np.add.reduceat(sums, firsts, axis)
    moved, still, detail = sums + 1e-9
    telling = detail > _BLANK * detail.mean()
    ayes, noes = (
        (telling & (a < _CLEARLY * b)).mean() for a, b in ((moved, still), (still, moved))
    )
    return bool(ayes > max(_FEWEST_VOTES, noes))


def _is_another_scene(values: Array, other: Array) -> bool:
    """Whether both the broad picture and its detail differ; noise or a flash changes only one."""
    change = blurred(values - other, 9)
    change = change[~np.isnan(change)]
    if not change.size or np.median(np.abs(change - np.median(change))) <= _CHANGED * np.nanstd(
        values
    ):
        return False
    return bool(np.sign(_detail(values) * _detail(other)).mean() < _UNRELATED)


def _detail(values: Array) -> Array:
    return np.asarray(np.nan_to_num(values - blurred(values, 5)))


def _fit(motion: Motion, weight: Array) -> Array:
    """Fit by least squares, trusting ever fewer of the patches that the last fit missed."""
    size, weight = max(motion.pair.size), weight.ravel()
    centred = np.array(
        [[1, 0, -motion.pair.size[1] / 2], [0, 1, -motion.pair.size[2] / 2], [0, 0, size]]
    )
    start = (motion.centres.reshape(-1, 3)[:, 1:] + centred[:2, 2]) / size
    shift = motion.shifts.reshape(-1, 3)[:, 1:].astype(float) / size
    terms = np.zeros((len(start), 2, 8))
    terms[:, 0, :3] = terms[:, 1, 3:6] = np.c_[start, np.ones(len(start))]
    terms[..., 6:] = -(start + shift)[..., None] * start[:, None]
    miss = shift - np.median(shift[weight >= weight.mean()], axis=0)
    for tolerance in _TOLERANCES:
        trust = weight / (1 + np.square(miss * size / tolerance).sum(1)) ** 2
        weighted = (terms * (trust / trust.sum())[:, None, None]).reshape(-1, 8).T
        change = np.linalg.solve(
            weighted @ terms.reshape(-1, 8) + np.diag(_STIFFNESS), weighted @ shift.ravel()
        )
        miss = shift - terms @ change
    return np.asarray(
        np.linalg.solve(centred, (np.eye(3) + np.append(change, 0).reshape(3, 3)) @ centred)
    )
