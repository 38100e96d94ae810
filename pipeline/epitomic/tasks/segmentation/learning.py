"""`learn_labels`: a model from strokes."""

from collections.abc import Sequence
from typing import Any

from epitomic.model.options import Size
from epitomic.model.source import ArrayLike, Source, open_sources, with_marks
from epitomic.tasks.segmentation.model import LabelModel, Names, read_names
from epitomic.tasks.segmentation.options import MeasurementName, ViewOptions
from epitomic.tasks.segmentation.strokes import Strokes, find_strokes
from epitomic.tasks.segmentation.study import Seed, Study
from epitomic.tasks.segmentation.teaching import teach


def learn_labels(
    images: ArrayLike,
    labels: ArrayLike,
    *,
    names: Names = None,
    measurement: MeasurementName = "auto",
    scales: Size | None = None,
    smoothing: float | None = None,
    drift: bool = True,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
    rng: Seed = 0,
) -> LabelModel:
    """Learn to segment from strokes on one or several images, slices or volumes.

    Small epitomes of several measurements and scales are learned, and the strokes are carried to
    them through the matches. Each gets a say by how well it predicts strokes that it was not given.

    Parameters
    ----------
    images, labels
        An array and whole numbers of its shape without channels, 0 where nothing is painted;
        or a list of each, with None for an image without strokes.
    names
        A name for some of the labels, such as `{1: "cell"}`.
    measurement, scales
        Match only "raw", "high-pass", "contrast" or "gradient" pixels, or only the image shrunk by
        some of 1, 2, 4 and 8. With either, nothing but epitomes votes.
    smoothing
        Average the votes over about this many pixels, up to 32. By default the strokes decide.
    drift
        Whether to fit each slice's brightness and contrast to those of the painted one. Turn it
        off where only its absolute level tells one whole image's class from another's.
    channel_axis, spatial_ndim, rng
        As in `learn`.

    Examples
    --------
    >>> import numpy as np
    >>> from skimage import data
    >>> image = np.hstack([data.brick()[:96, :96], data.grass()[:96, :96]])
    >>> strokes = np.zeros(image.shape, int)
    >>> strokes[40:43, 20:70], strokes[40:43, 120:170] = 1, 5
    >>> learn_labels(image, strokes, names={1: "brick"})
    LabelModel(classes=(1, 5), names={1: 'brick'})
    """
    sources = with_marks(open_sources(images, None, channel_axis, spatial_ndim), labels)
    return Teacher(ViewOptions(measurement, scales, smoothing, drift), rng).teach(sources, names)


class Teacher:
    """Learns from the changing strokes on the same images. Epitomes and matches are made once."""

    def __init__(self, options: ViewOptions | None = None, rng: Seed = 0) -> None:
        self._options, self._rng = options or ViewOptions(), rng
        self.study: Study | None = None

    def teach(self, sources: Sequence[Source], names: Names = None) -> LabelModel:
        """Return the model for the sources' marks."""
        names, strokes = read_names(names), find_strokes(sources)
        if self.study is None:
            self.study = Study(sources, strokes.richest_first, self._options, self._rng)
        return model_from(self.study, strokes, names)


def model_from(study: Study, strokes: Strokes, names: Names) -> LabelModel:
    return LabelModel(teach(study, strokes), strokes.values.tolist(), names)


def from_sources(model: None, sources: Sequence[Source], **options: Any) -> LabelModel:
    """The step of a job, whose sources carry their strokes."""
    return learn_labels(sources, None, **options)
