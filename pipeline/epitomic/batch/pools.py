"""Where the pieces of a job run. Threads are the default; `cluster` has the alternative."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

import numba

from epitomic.blocks.task import Task
from epitomic.errors import InputError
from epitomic.model.checks import count
from epitomic.progress import watching

Piece = Callable[[Task | None], object]
Submit = Callable[[Piece], Future[Any]]


class Pool(Protocol):
    def room(self) -> int:
        """Return how many pieces to have under way."""

    def serving(self, task: Task | None) -> AbstractContextManager[Submit]:
        """Hand the workers a task, which each submitted piece is then called with."""

    def as_scheduler(self) -> AbstractContextManager[object]:
        """Have dask compute here."""


class Threads:
    """These threads only read and write: tiles go to the kernels' pool, which has the cores."""

    def __init__(self) -> None:
        self._count: int = vars(numba.config)["NUMBA_NUM_THREADS"]

    def room(self) -> int:
        return 2 * self._count

    @contextmanager
    def serving(self, task: Task | None) -> Iterator[Submit]:
        stopped = threading.Event()

        def stop_if_asked(activity: str, fraction: float) -> None:
            if stopped.is_set():
                raise CancelledError

        def run(piece: Piece) -> object:
            with watching(stop_if_asked):
                return piece(task)

        threads = ThreadPoolExecutor(self._count, "epitomic-job")
        try:
            yield lambda piece: threads.submit(run, piece)
        finally:
            stopped.set()
            threads.shutdown(cancel_futures=True)

    def as_scheduler(self) -> AbstractContextManager[object]:
        return nullcontext()


def open_pool(workers: int | None, scheduler: str | None) -> AbstractContextManager[Pool]:
    """Return threads, `workers` processes or a scheduler's workers, to enter."""
    if workers is None and not scheduler:
        return nullcontext(Threads())
    if workers is not None and scheduler:
        raise InputError("Give either a number of workers or a scheduler, not both.")
    try:
        from epitomic.batch.cluster import open_cluster
    except ImportError:
        raise InputError("Workers need dask: pip install 'napari-epitome[cluster]'.") from None
    return open_cluster(None if scheduler else count("workers", workers, 1), scheduler)
