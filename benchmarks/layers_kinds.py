"""Layers, tracking and flow with other kinds of epitome in place of their own."""

import time
from unittest.mock import patch

import numpy as np
from scipy import ndimage
from skimage import data

import epitomic as ep
import layers_scenes as scenes
import motion
from common import parser_for, row, table
from epitomic.tasks.layers.colors import fit_colors, in_colors
from epitomic.tasks.layers.placement import Placement, learn_guide
from epitomic.tasks.layers.splitting import Splitter


def kinds(side, others):
    """Return the options of `learn` for each kind, where patches are usually so wide."""
    return [
        {},
        *({"patch_size": other} for other in others),
        {"patch_sizes": [2 * side, side]},
        {"tessellation": [2 * side, side]},
        {"transforms": "flips"},
        {"brightness_invariant": True},
    ]


def learning(kind, side):
    """Return a `learn` that makes another kind of epitome, wherever patches are so wide."""

    def learn(images, *, patch_size, **options):
        if np.max(patch_size) != side:
            return ep.learn(images, patch_size=patch_size, **options)
        if "patch_sizes" not in kind and "tessellation" not in kind:
            return ep.learn(images, **{"patch_size": patch_size, **options, **kind})
        several = ep.learn(images, **options, **kind)
        parts = {"patch_size": side, "prior": several.prior, "channel_axis": -1}
        return ep.Epitome(several.mean, several.variance, **parts)

    return learn


def compare(module, side, others, trials):
    """Print each trial's mean score, and the processor's time for all of them."""
    table("Epitome", *trials, "Time")
    for kind in kinds(side, others):
        with patch(f"epitomic.tasks.{module}.learn", learning(kind, side)):
            began = time.process_time()
            scores = [f"{np.mean(trial()):.3f}" for trial in trials.values()]
        name = "".join(f"`{key}={value!r}`" for key, value in kind.items())
        row(name or f"Plain, {side}×{side}", *scores, f"{time.process_time() - began:.1f} s")


def split(image, strokes, seed=0):
    """Return the mask that the variational updates start from."""
    rng, image = np.random.default_rng(seed), np.atleast_3d(image).astype(float)
    image = in_colors(image, fit_colors(image))
    sides = np.int8(strokes == 1) - (strokes == 2)
    splitter = Splitter(image, Placement.of(image, learn_guide(image, rng)), sides, np.shape)
    return (splitter.stroked if sides.any() else splitter.unaided)(rng).mask


def mirrored():
    """Return a texture within its own mirror image."""
    rng = np.random.default_rng(0)
    streaks, mask = ndimage.correlate(rng.normal(size=(192, 192)), np.eye(5)), scenes.blob(rng)
    return np.where(mask, streaks, streaks[::-1]), mask


def stills(folder):
    pairs = list(scenes.texture_pairs(folder, 21))
    photos = [[each[::2, ::2] for each in case] for case in scenes.photographs(folder, "scribbles")]

    def unaided(image, mask):
        return scenes.iou(split(image, 0 * mask), mask)

    def stroked(image, strokes, *truth):
        return [scenes.iou(split(image, strokes, seed), *truth) for seed in range(3)]

    trials = {
        "Textures": lambda: [unaided(*pair) for pair in pairs],
        "A mirrored one": lambda: unaided(*mirrored()),
        "Photographs": lambda: [stroked(*case) for case in photos],
    }
    compare("layers.placement", 3, (2, 5), trials)


def videos(folder):
    highway, *davis = (motion.sequence(folder / name) for name in ("cdnet/highway", *motion.DAVIS))
    highway = [each[-24:] for each in highway]
    davis = [[each[:20, ::2, ::2] for each in video] for video in davis]

    def tracked(frames, masks):
        return motion.iou(ep.track(frames, masks[0], channel_axis=-1)[1:] > 0, masks[1:], (1, 2))

    def separated(frames, masks):
        return motion.iou(
            ep.separate_layers(frames, channel_axis=-1, spatial_ndim=2).alpha > 0.5, masks
        )

    trials = {
        "Tracking": lambda: [tracked(*video) for video in davis],
        "Layers": lambda: [separated(*video) for video in (highway, davis[1])],
    }
    compare("motion.frames", 3, (2, 5), trials)


def found_after_a_leap(seed):
    """Return the share of a square, 12 to 32 pixels wide, whose flow is right within a pixel."""
    rng, side = np.random.default_rng(seed), 12 + 4 * (seed % 6)
    thing, scene = (
        (data.camera(), data.coins(), data.moon())[seed % 3],
        (data.grass(), data.brick())[seed // 6 % 2],
    )
    pair, corners = np.stack([scene[:160, :160]] * 2), rng.integers(160 - side, size=(3, 2))
    there, *boxes = (np.s_[y : y + side, x : x + side] for y, x in corners)
    pair[0][boxes[0]] = pair[1][boxes[1]] = thing[100:, 150:][there]
    flow = ep.estimate_motion(*(pair + rng.normal(0, 2, pair.shape)))
    return (
        np.linalg.norm(np.moveaxis(flow, 0, -1)[boxes[0]] - corners[2] + corners[1], axis=2) < 1
    ).mean()


def flows(folder):
    *pair, true = motion.motorcycle()
    trials = {
        "End-point error": lambda: np.ma.masked_invalid(
            np.linalg.norm(ep.estimate_motion(*pair) - true, axis=0)
        ),
        "Leaps found": lambda: [found_after_a_leap(seed) for seed in range(12)],
    }
    compare("motion.frames", 8, (4, 6), trials)


ITEMS = {each.__name__: each for each in (stills, videos, flows)}

if __name__ == "__main__":
    arguments = parser_for(ITEMS, __doc__).parse_args()
    for item in arguments.items:
        if arguments.data or item == "flows":
            ITEMS[item](arguments.data)
