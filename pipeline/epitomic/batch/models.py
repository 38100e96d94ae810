"""Model files, as jobs read and write them."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from epitomic.datasets.provenance import Json
from epitomic.datasets.records import add_model_record
from epitomic.datasets.refs import Location
from epitomic.files import replacing
from epitomic.model.epitome import Epitome
from epitomic.tasks.loading import load


@dataclass(frozen=True)
class Model:
    """An epitome, and the digest of its file, by which results name it."""

    epitome: Epitome
    id: str

    @classmethod
    def open(cls, path: Location) -> Self:
        with Path(path).open("rb") as file:
            return cls(load(path), f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}")


def save_model(epitome: Epitome, path: Path, record: Json) -> None:
    """Save atomically, with a record of what made the model."""
    with replacing(path) as partial:
        epitome.save(partial)
        add_model_record(partial, record)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
