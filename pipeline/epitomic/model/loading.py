"""Opening any saved model."""

from os import PathLike

from epitomic.model.archive import read_archive
from epitomic.model.epitome import Epitome


def load(path: str | PathLike[str]) -> Epitome:
    """Return what `save` wrote to a file. Nothing in the file is executed."""
    return read_archive(path, {"epitome": Epitome.from_archive})
