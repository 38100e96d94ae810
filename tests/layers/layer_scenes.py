"""Made-up scenes whose layers are known."""

import numpy as np
from scipy import ndimage


def disc(shape=(96, 96), radius=28, at=None):
    y, x = np.indices(shape) - np.reshape(at or np.divide(shape, 2), (2, 1, 1))
    return np.hypot(y, x) < radius


def textures(mask, seed=0):
    """Streaks along each axis, with the same mean and contrast."""
    noise = np.random.default_rng(seed).normal(size=(2, *mask.shape))
    front, back = map(ndimage.gaussian_filter, noise, [(0.3, 1.5), (1.5, 0.3)])
    return np.where(mask, front / front.std(), back / back.std())


def colours(alpha, seed=0):
    """Return a red front over a blue back, and that back."""
    noise = np.random.default_rng(seed).normal(0, 4, (2, *alpha.shape, 3))
    front, back = noise[0] + (200, 60, 50), noise[1] + (40, 90, 180)
    return alpha[..., None] * front + (1 - alpha[..., None] * 1.0) * back, back


def iou(alpha, mask):
    found = np.asarray(alpha) > 0.5
    return (found & mask).sum() / (found | mask).sum()
