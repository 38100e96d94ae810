"""Scenes with motifs planted at known places, shared by the tests of retrieval."""

import functools

import numpy as np
from scipy import ndimage

import epitomic as ep

_Y, _X = np.mgrid[-12:12, -12:12] + 0.5
MOTIFS = {
    "rings": np.cos(np.hypot(_Y, _X) * 1.1),
    "bars": np.sign(np.sin(_X * np.pi / 3)),
    "checks": np.sign(np.sin(_X * np.pi / 4) * np.sin(_Y * np.pi / 4)),
}
PLANTED = {"rings": (1, 4, 7, 10), "bars": (2, 4, 8, 10), "checks": (5,)}  # in these scenes


def ground(*shape, seed=0):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2)
    return 128 + 12 * smooth / smooth.std()


def place_of(motif, number):
    """Rings lie in the upper half, and the others in the lower."""
    y, x = (motif != "rings") * 40 + number * 5 % 13, number * 17 % 55
    return np.s_[y : y + 24, x : x + 24]


@functools.cache
def scenes():
    stack = np.stack([ground(80, 80, seed=seed) for seed in range(12)])
    for motif, numbers in PLANTED.items():
        for number in numbers:
            stack[number][place_of(motif, number)] += 60 * MOTIFS[motif]
    stack = stack.astype(np.uint8)
    stack.flags.writeable = False
    return stack


@functools.cache
def scene_index():
    return ep.build_index(scenes(), spatial_ndim=2)


@functools.cache
def drawn_index():
    """An index whose epitome is drawn by hand, with the motifs side by side above plain ground."""
    mean = np.full((32, 72), 128.0)
    mean[:24] += 60 * np.hstack(list(MOTIFS.values()))
    mean = np.vstack([mean, ground(16, 72, seed=50)])
    return ep.build_index(scenes(), ep.Epitome(mean, 150, patch_size=8))


def region_of(motif):
    mask, left = np.zeros((48, 72), bool), 24 * list(MOTIFS).index(motif)
    mask[6:18, left + 6 : left + 18] = True
    if motif == "bars":
        mask[4:21, left + 4 : left + 21] = True  # all its windows are alike
    return mask


def distance(box, other):
    return max(
        abs(a.start + a.stop - b.start - b.stop) / 2 for a, b in zip(box, other, strict=True)
    )
