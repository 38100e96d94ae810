"""The collections of the retrieval benchmarks, as 8-bit arrays."""

import numpy as np
from scipy import ndimage

from common import read

DEFECTS = (
    "Another texture",
    "The same, with matched grey levels",
    "Blur",
    "Spot",
    "Scratch",
    "A quarter turn",
)


def _all(folder, pattern="**/*.*"):
    paths = sorted(folder.glob(pattern), key=lambda path: (path.parent, len(path.name), path.name))
    return [np.rint(read(path) * 255).astype(np.uint8) for path in paths]


def faces(data):
    smiling, neutral = _all(data / "smiles/smiling"), _all(data / "smiles/neutral")
    return np.stack(smiling + neutral), np.arange(len(smiling + neutral)) < len(smiling)


def orl_faces(data):
    images = np.stack(_all(data / "orl_faces"))
    return images, np.arange(len(images)) // 10


def textures(data):
    return _all(data / "brodatz")


def _box(shape, side, rng):
    return tuple(slice(at, at + side) for at in rng.integers(np.subtract(shape, side)))


def _crop(images, side, rng):
    image = images[rng.integers(len(images))]
    return image[_box(image.shape, side, rng)].astype(float)


def pasted_parts(data, count, side, seed):
    """Return crops of photographs, and 12 queries for a part that is pasted into six of them.

    Each copy is turned by up to 8° and has its own place, gain and offset; then noise is added.
    """
    rng, photos, others = np.random.default_rng(seed), _all(data / "bsd68"), _all(data / "set12")
    images, queries = np.stack([_crop(photos, side, rng) for _ in range(count)]), []
    for owners in rng.permutation(count)[:72].reshape(12, 6):
        part = max((_crop(others, 56, rng) for _ in range(4)), key=lambda a: a[12:44, 12:44].std())
        for owner in owners:
            turned = ndimage.rotate(part, rng.uniform(-8, 8), reshape=False, order=1)[12:44, 12:44]
            box = _box((side, side), 32, rng)
            images[owner][box] = turned * rng.uniform(0.6, 1) + rng.uniform(0, 30)
        queries.append((owner, box, np.isin(np.arange(count), owners)))
    return (images + rng.normal(0, 3, images.shape)).clip(0, 255).astype(np.uint8), queries


def spoiled(clean, others, rng):
    """Return a 256×256 texture with two of each defect, 12 to 24 pixels wide, and their kinds."""
    image, kinds, mean, spread = (
        clean.astype(float),
        np.zeros(clean.shape, int),
        clean.mean(),
        clean.std(),
    )
    for number, cell in enumerate(rng.permutation(16)[: 2 * len(DEFECTS)]):
        side, kind, sign = rng.integers(12, 25), number // 2, (-1) ** number
        corner = np.array(divmod(cell, 4)) * 64 + rng.integers(8, 32, 2)
        box, other = tuple(slice(at, at + side) for at in corner), _crop(others, side, rng)
        values = [
            other,
            (other - other.mean()) / other.std() * spread + mean,
            ndimage.gaussian_filter(image, 2)[box],
            image[box] + 1.5 * sign * spread,
            mean + 2 * sign * spread,
            np.rot90(image[box]),
        ][kind]
        is_scratch = DEFECTS[kind] == "Scratch"
        mask = np.abs(np.subtract(*np.indices((side, side)))) < (2 if is_scratch else side)
        image[box], kinds[box] = np.where(mask, values, image[box]), mask * (kind + 1)
    return np.rint(image.clip(0, 255)).astype(np.uint8), kinds
