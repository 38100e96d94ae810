"""Small videos whose layers are known."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import data


class Video(NamedTuple):
    frames: np.ndarray
    labels: np.ndarray
    back: np.ndarray


def discs(paths, count=8, shape=(64, 96), pan=0.0, radius=12, noise=2.0, scene=None):
    """Bright textured discs, each on a (y, x, step in y, step in x) path, over a darker scene."""
    scene = data.gravel() * 0.6 if scene is None else scene
    y, x = np.indices(shape)
    back = np.stack([_at(scene, y + 100, x + 100 + pan * t) for t in range(count)])
    frames, labels = back.copy(), np.zeros(back.shape, np.uint8)
    for label, (top, left, down, right) in enumerate(paths, 1):
        for t in range(count):
            dy, dx = y - top - down * t, x - left - right * t
            inside = np.hypot(dy, dx) < radius
            frames[t][inside] = 110 + _at(data.grass(), dy + 99 * label, dx + 99)[inside] * 0.55
            labels[t][inside] = label
    return Video(frames + np.random.default_rng(0).normal(0, noise, frames.shape), labels, back)


def iou(found, wanted):
    return (found & wanted).sum() / (found | wanted).sum()


def _at(image, y, x):
    return ndimage.map_coordinates(image, [y, x], output=float, order=1)
