"""The files behind an index: recording them, and opening them again only if they are unchanged."""

import os
from collections.abc import Iterator
from pathlib import Path

from epitomic.datasets.formats.stored import reading, stamp
from epitomic.datasets.read import Image, open_image
from epitomic.datasets.refs import ImageRef, is_url
from epitomic.datasets.stamps import fingerprint
from epitomic.errors import InputError
from epitomic.tasks.retrieval.index import Index
from epitomic.tasks.retrieval.items import Item


def origin_of(ref: ImageRef, fingerprint: str, axes: str | None) -> dict[str, str]:
    origin = {"location": ref.location, "series": ref.series, "axes": axes or ""}
    origin |= {"fingerprint": fingerprint, "stamp": _stamp(ref.location)}
    return {name: value for name, value in origin.items() if value}


def ref_of(item: Item) -> ImageRef:
    return ImageRef(item.name, item.file, item.origin.get("series", ""))


def reopen(item: Item) -> Image:
    """Return an item's image as it was read, or say what has become of it."""
    if not item.file:
        raise InputError(f"{item.name} was indexed from an array, so it has no file to show.")
    if problem := _problem(item):
        raise InputError(problem)
    image = open_image(ref_of(item), axes=item.origin.get("axes"), spatial_ndim=len(item.space))
    with reading(image.ref):
        is_same = fingerprint(image) == item.origin.get("fingerprint")
    if not is_same or image.axes.split(image.data.shape)[:2] != (item.frames, item.space):
        raise InputError(_changed(item))
    return image


def stale(index: Index) -> Iterator[str]:
    """Yield a sentence for each file or local store that has moved or changed."""
    for item in index.items:
        try:
            if item.file and (problem := _problem(item)):
                yield problem
            elif item.file and not is_url(item.file) and "stamp" not in item.origin:
                reopen(item)  # a store has no one size and time
        except InputError as error:
            yield str(error)


def _problem(item: Item) -> str | None:
    if not (is_url(item.file) or _exists(item.file)):
        return f"{item.file} has been moved or deleted since it was indexed."
    return None if _stamp(item.file) == item.origin.get("stamp", "") else _changed(item)


def _exists(location: str) -> bool:
    return os.path.exists(location)  # noqa: PTH110 (Path's raises on a name that is too long)


def _changed(item: Item) -> str:
    return f"{item.file} has changed since it was indexed; run epitomic index again."


def _stamp(location: str) -> str:
    return " ".join(map(str, stamp(location))) if Path(location).is_file() else ""
