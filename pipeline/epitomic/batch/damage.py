"""Going on without those images whose pixels turn out to be damaged."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from epitomic.batch.report import Report
from epitomic.datasets.chunking import default_block, list_regions
from epitomic.datasets.formats.stored import UnreadableError
from epitomic.datasets.read import Image
from epitomic.kernels.threads import parallel_map
from epitomic.model.source import Source
from epitomic.progress import report as progress

Made = TypeVar("Made")
Sources = dict[str, Source]  # by location; a damaged one is reported, and removed


def from_readable(sources: Sources, make: Callable[[list[Source]], Made], report: Report) -> Made:
    """Damage shows while a sample is drawn, so little is lost by starting again."""
    while True:
        try:
            return make(list(sources.values()))
        except UnreadableError as error:
            _drop(error, sources, report)


def drop_damaged(images: Sequence[Image], sources: Sources, report: Report) -> None:
    """Read everything once, which costs little beside an exact iteration."""
    for done, error in enumerate(parallel_map(_damage, images), 1):
        progress("Checking pixels", done / len(images))
        if error:
            _drop(error, sources, report)


def _drop(error: UnreadableError, sources: Sources, report: Report) -> None:
    if error.source not in sources or len(sources) == 1:
        raise error
    del sources[error.source]
    report.fail(error.source, error)


def _damage(image: Image) -> UnreadableError | None:
    shape = image.data.shape
    try:
        for region in list_regions(shape, default_block(image.layout.letters, shape)):
            image.data[region]
    except UnreadableError as error:
        return error
    return None
