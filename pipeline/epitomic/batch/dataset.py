"""A job's inputs, opened once so that every step reads them in the same way."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from epitomic.batch.report import Report
from epitomic.datasets.find import Found, find_images
from epitomic.datasets.read import Image, open_image
from epitomic.datasets.refs import ImageRef, Location
from epitomic.datasets.stamps import fingerprint
from epitomic.errors import InputError
from epitomic.progress import report as progress

_MOST_NOTES = 8


@dataclass(frozen=True)
class Dataset:
    """All that was found, those images that could be opened, and a fingerprint of each."""

    found: Found
    images: Sequence[Image]
    fingerprints: dict[ImageRef, str]

    @property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(self.fingerprints.values()).encode()).hexdigest()[:32]


@contextlib.contextmanager
def naming(name: object) -> Iterator[None]:
    """Among thousands of files, an error is of no use without a name."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{name}: "):
            raise
        raise InputError(f"{name}: {error}") from error


def open_dataset(
    inputs: Iterable[Location],
    report: Report,
    *,
    exclude: Iterable[Location] = (),
    axes: str | None = None,
    spatial_ndim: int | None = None,
    labels: bool = False,
) -> Dataset:
    """Read every header. An image that fails is reported, unless it is the only one."""
    found = find_images(inputs, exclude=exclude)
    images, fingerprints = [], {}
    for done, ref in enumerate(found.images):
        progress("Checking inputs", done / len(found.images))
        try:
            image = open_image(ref, axes=axes, spatial_ndim=spatial_ndim, labels=labels)
            fingerprints[ref] = fingerprint(image)
            images.append(image)
        except InputError as error:
            if len(found.images) == 1:
                raise
            report.fail(ref, error)
    progress("Checking inputs", 1.0)
    _tell([*found.notes, *_shared_notes(images)], report)
    if not images:
        raise InputError(f"None of the {len(found.images)} images can be read.")
    return Dataset(found, images, fingerprints)


def _shared_notes(images: Sequence[Image]) -> list[str]:
    """Say each thing once, however many images it is true of."""
    about: dict[str, list[str]] = defaultdict(list)
    for image in images:
        for note in image.notes:
            about[note].append(image.ref.name)
    return [
        f"{first}{f' and {len(others)} more' if others else ''}: {note}"
        for note, (first, *others) in about.items()
    ]


def _tell(notes: list[str], report: Report) -> None:
    for note in notes[:_MOST_NOTES]:
        report.note(note)
    if len(notes) > _MOST_NOTES:
        report.note(f"There are {len(notes) - _MOST_NOTES} more notes; epitomic info shows them.")
