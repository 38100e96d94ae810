"""Opening any saved model."""

import pkgutil
from functools import partial
from os import PathLike
from typing import Any

from epitomic.kernels.arrays import Array
from epitomic.model.archive import read_archive

_CLASSES = {
    "epitome": "epitomic.model.epitome:Epitome",
    "labels": "epitomic.tasks.segmentation.model:LabelModel",
    "layers": "epitomic.tasks.layers.model:LayerModel",
    "index": "epitomic.tasks.retrieval.index:Index",
}


def load(path: str | PathLike[str]) -> Any:
    """Return the epitome, model or index that `save` wrote. Nothing in the file is executed."""
    return read_archive(path, {kind: partial(_build, name) for kind, name in _CLASSES.items()})


def _build(name: str, header: dict[str, Any], arrays: dict[str, Array]) -> Any:
    return pkgutil.resolve_name(name).from_archive(header, arrays)
