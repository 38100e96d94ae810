"""Scenes with known layers, and the methods that the layered model is compared with."""

from itertools import combinations

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data, graph, segmentation
from sklearn.cluster import KMeans, MeanShift

from common import read


def iou(found, truth, counted=True):
    return (found & truth & counted).sum() / ((found | truth) & counted).sum()


def best_segment(segments, truth):
    return max(iou(segments == each, truth) for each in np.unique(segments))


def blob(rng, side=192):
    y, x = np.indices((side, side)) - side * rng.uniform(0.42, 0.58, (2, 1, 1))
    waves = [
        rng.uniform(0, 0.3 / k**0.7) * np.cos(k * np.arctan2(y, x) + rng.uniform(0, 7))
        for k in range(2, 6)
    ]
    return np.hypot(y, x) < rng.uniform(0.25, 0.33) * side * (1 + sum(waves))


def fence(side, width, pitch, angle):
    y, x = np.indices((side, side))
    turned = (x + 1j * y) * np.exp(1j * angle)
    return (turned.real % pitch < width) | (turned.imag % pitch < width)


def texture_pairs(folder, seed, side=192):
    """Yield each two textures, with equal mean and contrast, under a blob."""
    textures = [data.brick(), data.grass(), data.gravel()]
    if folder:
        textures = [read(path) for path in sorted(folder.glob("brodatz/images/*"))]
    rng = np.random.default_rng(seed)
    for pair in combinations(range(len(textures)), 2):
        crops = []
        for texture in (textures[index] for index in rng.permutation(pair)):
            y, x = rng.integers(len(texture) - side, size=2)
            crop = texture[y : y + side, x : x + side]
            crops.append((crop - crop.mean()) / crop.std())
        mask = blob(rng, side)
        yield np.where(mask, *crops), mask


def photographs(folder, kind):
    """Yield each photograph with its strokes, its mask, and the pixels that count."""
    for path in sorted(folder.glob("grabcut/images/*")):
        name = f"{path.stem}.png"
        mask = read(folder / "grabcut/masks" / name)
        strokes = np.array(Image.open(folder / "grabcut" / kind / name))
        yield np.array(Image.open(path).convert("RGB")), strokes, mask == 1, np.isin(mask, (0, 1))


def nuclei(folder):
    for path in sorted(folder.glob("dsb2018_nuclei/images/*")):
        masks = [read(each) > 0 for each in folder.glob(f"dsb2018_nuclei/masks/{path.stem}/*")]
        yield read(path, "RGB")[:256, :256], np.any(masks, axis=0)[:256, :256]


def gabor_kmeans(image):
    energies = []
    for wavelength in (3, 6, 12, 24):
        for angle in np.arange(6) * np.pi / 6:
            size, sigma = (2 * wavelength + 1,) * 2, 0.45 * wavelength
            kernels = [cv2.getGaborKernel(size, sigma, angle, wavelength, 1, p) for p in (0, 1.571)]
            parts = [cv2.filter2D(image, -1, each - each.mean()) for each in kernels]
            energies.append(cv2.GaussianBlur(np.hypot(*parts), (0, 0), 8).ravel())
    features = np.transpose(energies)
    features = (features - features.mean(0)) / features.std(0)
    return (
        KMeans(2, n_init=3, random_state=0)
        .fit(features[::7])
        .predict(features)
        .reshape(image.shape)
    )


def mean_shift(image):
    features = np.dstack([*np.indices(image.shape) / 40, image]).reshape(-1, 3)
    found = MeanShift(bandwidth=1.2, seeds=features[::997]).fit(features[::23])
    return found.predict(features).reshape(image.shape)


def normalised_cuts(image):
    colours = np.dstack([128 + 40 * image] * 3)
    pieces = segmentation.slic(image, 150, compactness=0.3, channel_axis=None)
    return graph.cut_normalized(
        pieces, graph.rag_mean_color(colours, pieces, mode="similarity"), rng=0
    )


def grabcut(image, strokes):
    """OpenCV's, for five iterations from the nearest stroke."""
    nearest = strokes[tuple(ndimage.distance_transform_edt(strokes == 0, None, False, True))]
    labels = np.where(nearest == 1, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    labels[strokes == 1], labels[strokes == 2] = cv2.GC_FGD, cv2.GC_BGD
    cv2.setRNGSeed(0)
    cv2.grabCut(image, labels, None, None, None, 5, cv2.GC_INIT_WITH_MASK)
    return np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))
