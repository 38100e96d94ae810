"""Find the record in any output of ours: a store, a model, a PNG or a TIFF."""

import json
import zipfile
from pathlib import Path

import tifffile
from PIL import Image

from epitomic.datasets.provenance import KEY, Json, read_record
from epitomic.datasets.refs import Location

MODEL_SUFFIX = ".epitome"
_ENTRY = "provenance.json"


def is_model(path: Location) -> bool:
    return Path(path).suffix.lower() == MODEL_SUFFIX


def record_at(path: Path) -> Json | None:
    """Return what made an output, or None if this package did not write it."""
    if path.is_dir():
        return read_record(path)
    try:
        readers = {".png": _in_png, MODEL_SUFFIX: _in_model}
        return dict(json.loads(readers.get(path.suffix.lower(), _in_tiff)(path)))
    except Exception:  # Whatever cannot be read was not written by us.
        return None


def add_model_record(path: Path, record: Json) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(_ENTRY), json.dumps(record))


def _in_model(path: Path) -> str:
    """A model saved from Python or napari is ours too, though it has no record."""
    with zipfile.ZipFile(path) as archive:
        if _ENTRY in archive.namelist():
            return archive.read(_ENTRY).decode()
        return "{}" if json.loads(archive.read("header.json"))["format"] == KEY else ""


def _in_png(path: Path) -> str:
    with Image.open(path) as picture:
        return str(picture.info[KEY])


def _in_tiff(path: Path) -> str:
    with tifffile.TiffFile(path) as file:
        if file.pages.first.software != KEY:
            return ""
        return str(tifffile.xml2dict(file.ome_metadata or "")["OME"]["Image"]["Description"])
