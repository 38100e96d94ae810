"""`LabelModel`: what `segment` needs, in one file."""

import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.model.archive import write_archive
from epitomic.model.epitome import Epitome
from epitomic.tasks.segmentation import storing
from epitomic.tasks.segmentation.committee import Committee
from epitomic.tasks.segmentation.strokes import LARGEST_LABEL, MOST_CLASSES
from epitomic.tasks.segmentation.tagged import Tagged

Names = Mapping[int, str] | str | None


class LabelModel:
    """Class tags on epitomes, from `learn_labels`, `tag_epitome` and the like.

    Attributes
    ----------
    classes
        The label values, ascending: the order of `segment_proba`'s last axis.
    names
        The name of each class that was given one.
    """

    kind = "labels"

    def __init__(self, labeller: Committee | Tagged, classes: Sequence[int], names: Names) -> None:
        self.labeller, self.classes = labeller, tuple(int(value) for value in classes)
        self.names = {at: name for at, name in read_names(names).items() if at in self.classes}

    @property
    def epitome(self) -> Epitome:
        """The epitome that stands for the model in a viewer."""
        return self.labeller.epitome

    @property
    def spatial_ndim(self) -> int:
        return self.epitome.spatial_ndim

    @property
    def image_channels(self) -> int:
        if isinstance(self.labeller, Tagged):
            return self.epitome.image_channels
        return int(self.labeller.eyes.mixing.shape[1])

    @property
    def expects_channel_axis(self) -> bool:
        if isinstance(self.labeller, Tagged):
            return self.epitome.expects_channel_axis
        return self.labeller.has_channel_axis

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its label images: the smallest that holds every class."""
        return np.min_scalar_type(self.classes[-1])

    def named(self, names: Names) -> "LabelModel":
        """Return the same model with other names for its classes."""
        return LabelModel(self.labeller, self.classes, names)

    def describe(self) -> list[str]:
        listed = ", ".join(f"{at} {self.names.get(at, '')}".strip() for at in self.classes)
        return [
            f"label model for {self.spatial_ndim}-D images with {self.image_channels} channel(s)",
            f"classes {listed}",
            *self.labeller.describe(),
        ]

    def save(self, path: str | PathLike[str]) -> None:
        """Write one self-contained file, atomically. `epitomic.load` reads it."""
        header, arrays = storing.store(self.labeller)
        about = {"classes": self.classes, "names": list(self.names.items())}
        write_archive(path, self.kind, about | header, arrays)

    @classmethod
    def from_archive(cls, header: dict[str, Any], arrays: dict[str, Array]) -> "LabelModel":
        classes = header["classes"]
        whole = all(type(value) is int and 0 <= value <= LARGEST_LABEL for value in classes)
        if not (whole and 0 < len(classes) <= MOST_CLASSES + 1 and classes == sorted({*classes})):
            raise InputError("Its classes are not ascending whole numbers.")
        return cls(storing.restore(header, arrays, len(classes)), classes, dict(header["names"]))

    def __repr__(self) -> str:
        return f"LabelModel(classes={self.classes}, names={self.names})"


def read_names(names: Names) -> dict[int, str]:
    """Check names, which a command or a form gives as text.

    >>> read_names("1=cell, 2 = dead, or dying")
    {1: 'cell', 2: 'dead, or dying'}
    """
    if isinstance(names, str):
        before, *parts = re.split(r"(?:^|[,;])\s*([0-9]{1,10})\s*=", names)
        if not before.strip():
            pairs = zip(parts[::2], parts[1::2], strict=True)
            return {int(value): name.strip(" ,;") for value, name in pairs}
    elif names is None:
        return {}
    elif isinstance(names, Mapping) and all(
        isinstance(value, Integral) and isinstance(name, str) for value, name in names.items()
    ):
        return {int(value): name for value, name in names.items()}
    raise InputError(f"names must pair labels with text, as in 1=cell,2=background, not {names!r}.")
