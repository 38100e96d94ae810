"""Segmentation from strokes, against a random forest on scikit-image's multiscale features."""

import time
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
from skimage import data
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import epitomic as ep
from common import parser_for, row, table, timed
from epitomic.model.source import open_sources, with_marks
from epitomic.tasks.segmentation import views
from epitomic.tasks.segmentation.geometry import places_in
from epitomic.tasks.segmentation.learning import Teacher
from epitomic.tasks.segmentation.segment import likeliest
from segmentation_sets import PROTOCOLS, SETS, mean_iou, mosaics, paint, trial

SEEDS = (10, 11, 12)
TUNING_SEEDS = (0, 1, 2)  # the defaults were chosen on these
VARIANTS = {
    "Default": {},
    "No transforms": {"transforms": None},
    "All dihedral": {"transforms": "dihedral"},
    "Brightness invariant": {"brightness_invariant": True},
    "Tessellation": {"patch_size": None, "tessellation": [12, 6]},
    "4×4 patches": {"patch_size": 4},
    "8×8 patches": {"patch_size": 8},
}
SMOOTHING = (0, 2, 8)  # of the forest's probabilities


def axis_of(image):
    return -1 if image.ndim == 3 else None


def blurred(maps, sigma):
    return cv2.GaussianBlur(maps, (0, 0), sigma) if sigma else maps


def features_of(image):
    return multiscale_basic_features(
        image.astype(np.float32), sigma_min=0.7, sigma_max=16, channel_axis=axis_of(image)
    )


def with_energy(features):
    return np.dstack([features, blurred(np.abs(features - blurred(features, 8)), 8)])


def grow_forest(features, strokes):
    inputs = np.vstack([each[marks > 0] for each, marks in zip(features, strokes, strict=True)])
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    return forest.fit(inputs, np.concatenate([marks[marks > 0] for marks in strokes]))


def predict(forest, features):
    shares = forest.predict_proba(features.reshape(-1, features.shape[2]))
    return shares.reshape(*features.shape[:2], -1)


def forest_scores(images, strokes, test):
    """Return the mean IoU of each variant: (features, smoothing)."""
    variants, painted = (np.asarray, with_energy), [features_of(image) for image in images]
    forests = [grow_forest(list(map(extend, painted)), strokes) for extend in variants]
    scores = np.zeros((len(variants), len(SMOOTHING)))
    for image, truth in test:
        features = features_of(image)
        for line, extend, forest in zip(scores, variants, forests, strict=True):
            shares = predict(forest, extend(features))
            found = [forest.classes_[blurred(shares, sigma).argmax(2)] for sigma in SMOOTHING]
            line += [mean_iou(each, truth) / len(test) for each in found]
    return scores


def our_score(images, strokes, test, **options):
    model = ep.learn_labels(images, strokes, channel_axis=axis_of(images[0]), **options)
    return np.mean([mean_iou(ep.segment(image, model), truth) for image, truth in test])


def accuracy(folder):
    for protocol in PROTOCOLS:
        table(protocol.title(), "Forest", "epitomic", "Gain", "In each trial", "Epitomes alone")
        for name in SETS if folder else ["mosaics"]:
            _compare(name, [trial(name, folder, seed, protocol) for seed in SEEDS])


def _compare(name, trials):
    forests = np.array([forest_scores(*each).ravel() for each in trials])
    peer = forests[:, forests.mean(0).argmax()]
    ours = np.array([our_score(*each) for each in trials])
    alone = np.mean([our_score(*each, scales=(1, 2, 4)) for each in trials])
    gains = ", ".join(f"{gain:+.2f}" for gain in ours - peer)
    means = f"{peer.mean():.2f}", f"{ours.mean():.2f}", f"{(ours - peer).mean():+.2f}"
    row(f"`{name}`", *means, gains, f"{alone:.2f}")


def variants(folder):
    """Other ways to learn the epitomes. The time is the processor's, for learning and scoring."""
    names = list(SETS) if folder else ["mosaics"]
    sets = [[trial(name, folder, seed, "scribbles") for seed in TUNING_SEEDS] for name in names]
    table("Epitomes", *names, "Mean", "Time")
    for title, options in VARIANTS.items():
        with patch.object(views, "learn", partial(_learn_with, options)):
            our_score(*sets[0][0])  # compiles
            began = time.process_time()
            scores = [np.mean([our_score(*each) for each in trials]) for trials in sets]
            took = time.process_time() - began
        row(title, *(f"{each:.3f}" for each in [*scores, np.mean(scores)]), f"{took:.0f} s")


def _learn_with(options, images, **usual):
    return ep.learn(images, **usual | options)


def speed(folder):
    """The forest is its fastest variant, and after a stroke it has its features at hand."""
    table("Image", "New image: forest", "epitomic", "Ratio", "Stroke: forest", "epitomic", "Ratio")
    for name, (image, truth) in _timed_images(folder).items():
        cells = [(f"{a:.2f} s", f"{b:.2f} s", f"{a / b:.1f}×") for a, b in _times(image, truth)]
        row(name, *cells[0], *cells[1])


def _times(image, truth):
    strokes, more = (paint(truth, count, np.random.default_rng(count)) for count in (12, 1))
    features, teacher = features_of(image), Teacher()
    forest, model = grow_forest([features], [strokes]), _update(teacher, image, strokes)
    yield (
        timed(lambda: predict(forest, features_of(image)).argmax(2), 5)[0],
        timed(lambda: ep.segment(image, model), 5)[0],
    )
    added = [np.where(more == value, value, strokes) for value in (1, 2) * 3]
    yield (
        min(timed(partial(_refit, features, each))[0] for each in added),
        min(timed(partial(_update, teacher, image, each))[0] for each in added),
    )


def _timed_images(folder):
    tissue, cell = data.immunohistochemistry() / 255, data.cell()[200:456, 250:506] / 255
    mosaic, classes = mosaics(folder, np.random.default_rng(0))[0][0]
    stained = 1 + (blurred(tissue[..., 0] - tissue[..., 2], 2) > 0.1)
    return {
        f"512×512 mosaic, {classes.max()} classes": (mosaic, classes),
        "512×512 grey, 2 classes": (tissue.mean(2), stained),
        "512×512 colour, 2 classes": (tissue, stained),
        "256×256 grey, 2 classes": (cell, 1 + (cell > cell.mean())),
    }


def _refit(features, strokes):
    return predict(grow_forest([features], [strokes]), features).argmax(2)


def _update(teacher, image, strokes):
    """Do what the widget does after a stroke."""
    sources = with_marks(open_sources(image, None, axis_of(image), 2), strokes)
    model = teacher.teach(sources)
    for place in places_in(sources[0], 0):
        likeliest(model, teacher.study.sights.probabilities(model.labeller, place))
    return model


if __name__ == "__main__":
    items = {each.__name__: each for each in (accuracy, variants, speed)}
    arguments = parser_for(items, __doc__).parse_args()
    for item in arguments.items:
        items[item](arguments.data)
