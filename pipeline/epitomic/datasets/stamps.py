"""Notice that an input has changed, without reading its pixels."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from epitomic.datasets.formats.stored import stamp
from epitomic.datasets.read import Image
from epitomic.datasets.refs import is_url


def fingerprint(image: Image) -> str:
    """Digest where an image is, how it is read, and the size and time of each of its files."""
    reading = (str(image.ref), image.data.shape, image.data.order, image.layout, image.axes)
    digest = hashlib.sha256(ascii((reading, image.data.dtype.name)).encode())
    for path in _files(image):
        digest.update(ascii((path, stamp(path))).encode())
    return digest.hexdigest()[:32]


def _files(image: Image) -> Iterator[str]:
    location = image.ref.location
    if is_url(location):
        return
    if not Path(location).is_dir():
        yield from image.data.stored.files or (location,)
        return
    for folder, folders, files in os.walk(Path(location, image.ref.series), followlinks=True):
        folders.sort()
        yield from (f"{folder}/{name}" for name in sorted(files) if name != ".DS_Store")
