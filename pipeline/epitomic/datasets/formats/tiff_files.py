"""Opening TIFF files. The last few stay parsed, since one may list thousands of series."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import tifffile

from epitomic.datasets.formats.stored import stamp


@contextmanager
def open_tiff(path: str) -> Iterator[Any]:
    """Yield the file to one thread at a time. It holds no handle in between."""
    # The folder's time changes when another file of an OME-TIFF set comes or goes.
    file, lock = _parsed(path, stamp(path), stamp(str(Path(path).parent)))
    with lock, file:
        file.filehandle.open()
        yield file


@lru_cache(maxsize=4)
def _parsed(path: str, *stamps: object) -> tuple[Any, threading.Lock]:
    with tifffile.TiffFile(path) as file:
        return file, threading.Lock()
