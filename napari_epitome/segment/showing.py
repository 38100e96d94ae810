"""A segmentation as arrays, made in a worker, and then as layers."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from epitomic.blocks.executor import run
from epitomic.kernels.arrays import Array
from epitomic.model.fitting import require_fit
from epitomic.model.source import ArrayLike, Region
from epitomic.tasks.segmentation.detection import Detections
from epitomic.tasks.segmentation.model import LabelModel
from epitomic.tasks.segmentation.segment import SegmentTask, doubt, likeliest
from napari_epitome.job import Steps
from napari_epitome.overlays import labels_over, over
from napari_epitome.reading import Reading, lazy
from napari_epitome.results import Result, placement, show

_MOST_CLASSES = 12  # that get a layer of probabilities each
_MOST_HELD = 2**28  # values of a whole result in memory; a larger one is lazy
_MOST_BLANK = 2**29  # pixels of an image whose preview has more than labels
_POINT_SIZE = 10


@dataclass(frozen=True)
class Segmented:
    """Arrays with the axes of the image's layer."""

    reading: Reading
    model: LabelModel
    labels: ArrayLike
    maps: list[ArrayLike]  # the uncertainty, then each class's probability; or none


def in_parts(
    reading: Reading, model: LabelModel, parts: Iterable[tuple[Region, Array]]
) -> Segmented:
    """Return arrays that are blank, and take no memory, but for some parts' probabilities."""
    shape = reading.arrays[0].shape[: len(reading.letters) - reading.rgb]
    count = _count_maps(model) if prod(shape) <= _MOST_BLANK else 0
    labels, maps = np.zeros(shape, model.dtype), [np.zeros(shape, "f4") for _ in range(count)]
    others = [axis for axis in range(len(shape)) if axis not in reading.pixel_axes]
    for region, shares in parts:
        made = [likeliest(model, shares), doubt(shares), *shares]
        for array, values in zip([labels, *maps], made, strict=False):
            place = array.transpose(*others, *reading.pixel_axes)[
                (slice(None),) * len(others) + region
            ]
            place[...] = values.reshape(place.shape[len(others) :])
    return Segmented(reading, model, labels, maps)


def whole(reading: Reading, model: LabelModel) -> Segmented:
    """Return all of it; lazily, if the image is lazy or the result large."""
    source, count = reading.source(), _count_maps(model)
    require_fit(source, model)
    if prod(source.shape) * count > _MOST_HELD:
        source = lazy(source)
    made = run(SegmentTask(model, probabilities=count > 1, uncertainty=True), source)
    shares = [made["probabilities"][..., index] for index in range(count - 1)]
    labels, *maps = map(reading.per_pixel, [made["labels"], made["uncertainty"], *shares])
    editable = labels.copy() if isinstance(labels, np.ndarray) else labels
    return Segmented(reading, model, editable, maps)


def _count_maps(model: LabelModel) -> int:
    return 1 + len(model.classes) * (len(model.classes) <= _MOST_CLASSES)


def show_segmented(viewer: Any, made: Segmented) -> Steps:
    """Lay the labels over the image, with the probabilities and the uncertainty hidden above."""
    image, model = made.reading.layers[0], made.model
    roles = ["uncertainty", *(f"probability of {_called(model, at)}" for at in model.classes)]
    look = {"contrast_limits": (0, 1), "colormap": "inferno", "opacity": 0.7, "visible": False}
    maps = [over(image, role, data, **look) for role, data in zip(roles, made.maps, strict=False)]
    labels = labels_over(image, "labels", made.labels, opacity=0.4)
    return show(viewer, f"segmentation of {image.unique_id}", [labels, *maps])


def _called(model: LabelModel, value: int) -> str:
    return f"{value} {model.names.get(value, '')}".strip()


def show_detections(viewer: Any, reading: Reading, found: Detections) -> Steps:
    image = reading.layers[0]
    points = np.zeros((len(found), image.ndim))
    points[:, reading.pixel_axes] = found.points
    look = {"size": _POINT_SIZE, "face_color": "transparent", "border_color": "yellow"}
    settings = placement(image) | look | {"features": {"score": found.scores}}
    result = Result("detections", points, settings, kind="points").named(image.name)
    return show(viewer, f"detections of {image.unique_id}", [result])
