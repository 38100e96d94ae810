"""Keeping BLAS to one thread: the pool has the cores, and sums would vary with their number."""

import functools
import sys
import threading
from contextlib import ContextDecorator, ExitStack

from threadpoolctl import ThreadpoolController


class _OneThread(ContextDecorator):
    """The limit is process-wide, so it holds from the first to enter until the last leaves."""

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_libraries(len(sys.modules)).limit(limits=1))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


@functools.lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _OneThread()
