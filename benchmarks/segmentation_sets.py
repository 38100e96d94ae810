"""Images with known classes, simulated strokes on them, and the score."""

import numpy as np
from scipy import ndimage as ndi
from skimage import data

from common import middle, read

SIDE = 512
STROKE = (31, 3)
INSIDE = 0.9  # of a bar must lie in its class


def mosaic(textures, rng, side=SIDE):
    """Return seven random cells, each filled with a texture at equal mean and contrast."""
    points = rng.random((7, 2, 1, 1)) * side
    truth = ((np.indices((side, side)) - points) ** 2).sum(1).argmin(0) % len(textures)
    image = np.zeros((side, side))
    for number, texture in enumerate(textures):
        wide = np.pad(texture, [(0, max(0, side - size)) for size in texture.shape], "wrap")
        top, left = (rng.integers(size - side + 1) for size in wide.shape)
        part = wide[top : top + side, left : left + side][truth == number]
        image[truth == number] = 0.5 + 0.15 * (part - part.mean()) / part.std()
    return image, truth + 1


def mosaics(folder, rng, in_order=False):
    """The first mosaic is cut from the top halves of the photographs, the others from the rest."""
    if folder:
        paths = rng.permutation(sorted((folder / "brodatz/images").iterdir()))[:5]
        textures = [read(path) for path in paths]
    else:
        textures = [data.brick(), data.grass(), data.gravel()]
    tops, bottoms = zip(*(np.array_split(each, 2) for each in textures), strict=True)
    return [mosaic(tops, rng)], [mosaic(bottoms, rng) for _ in range(3)]


def _photographs(name, mode, n_train, n_test):
    def split(folder, rng, in_order):
        paths = sorted((folder / name / "images").iterdir())
        if in_order:
            rest = paths[n_train:]
            paths = paths[:n_train] + rest[:: len(rest) // n_test][:n_test]
        else:
            paths = rng.permutation(paths)[: n_train + n_test]
        pairs = [(read(path, mode), _truth(path)) for path in paths]
        if not in_order:
            pairs = [(middle(image, SIDE), middle(truth, SIDE)) for image, truth in pairs]
        return pairs[:n_train], pairs[n_train:]

    return split


def _truth(image):
    masks = image.parents[1] / "masks"
    paths = list((masks / image.stem).glob("*.png")) or masks.glob(f"{image.stem}.*")
    return 1 + np.any([read(path) > 0.5 for path in paths], axis=0)


# How each set is split into images to paint on and images to score, and the strokes for a class.
SETS = {
    "mosaics": (mosaics, 6),
    "isbi2012": (_photographs("isbi2012", "L", 1, 3), 20),
    "monuseg_he": (_photographs("monuseg_he", "RGB", 1, 2), 20),
    "aerial_roads": (_photographs("aerial_roads", "RGB", 3, 4), 20),
    "dsb2018_nuclei": (_photographs("dsb2018_nuclei", "RGB", 4, 9), 20),
}


def paint(truth, per_class, rng):
    """Return straight strokes through random pixels of each class, cut off where it ends."""
    strokes, (y, x) = np.zeros(truth.shape, np.uint8), np.indices(truth.shape)
    for value in np.unique(truth):
        inside = truth == value
        for row, column in rng.choice(np.argwhere(inside), per_class):
            turn = np.exp(1j * rng.random() * np.pi) * ((y - row) + 1j * (x - column))
            strokes[
                (abs(turn.real) < STROKE[0] / 2) & (abs(turn.imag) < STROKE[1] / 2) & inside
            ] = value
    return strokes


def bars(truth, per_class, rng):
    """Return level or upright bars that lie inside a class, or failing that where they fit best."""
    strokes, shapes = np.zeros(truth.shape, np.uint8), (STROKE, STROKE[::-1])
    for value in np.unique(truth):
        inside = truth == value
        fit = np.stack([ndi.uniform_filter(inside * 1.0, size, mode="constant") for size in shapes])
        for way, *centre in rng.choice(np.argwhere(fit >= INSIDE * fit.max()), per_class):
            sides = zip(centre, np.array(shapes[way]) // 2, strict=True)
            bar = tuple(slice(max(0, at - half), at + half + 1) for at, half in sides)
            strokes[bar][inside[bar]] = value
    return strokes


# How strokes are made, and whether the first images are painted and all are used at full size.
PROTOCOLS = {"scribbles": (paint, False), "bars": (bars, True)}


def trial(name, folder, seed, protocol):
    """Return the images to paint on, their strokes, and pairs of other images and their classes."""
    (split, per_class), rng = SETS[name], np.random.default_rng(seed)
    brush, in_order = PROTOCOLS[protocol]
    train, test = split(folder, rng, in_order)
    strokes = [brush(truth, per_class // len(train), rng) for _, truth in train]
    return [image for image, _ in train], strokes, test


def mean_iou(found, truth):
    classes = np.unique(truth)
    return np.mean(
        [((found == c) & (truth == c)).sum() / ((found == c) | (truth == c)).sum() for c in classes]
    )
