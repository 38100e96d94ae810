"""The one thread pool. Kernels are serial and release the GIL; this spreads them over cores."""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from numba.core import config

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS: int = vars(config)["NUMBA_NUM_THREADS"]
_NAME = "epitomic-pool"


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's pool: a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(_THREADS, _NAME)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, keeping only a few results ahead. Calls may nest."""
    remaining = iter(items)
    first = list(itertools.islice(remaining, 2))
    if len(first) < 2:  # not worth handing over
        return map(function, first)
    return _pooled(function, itertools.chain(first, remaining))


def _pooled(function: Callable[[Item], Result], remaining: Iterator[Item]) -> Iterator[Result]:
    pool = _pool(os.getpid())
    nested = threading.current_thread().name.startswith(_NAME)
    pending: deque[tuple[_Call[Result], Future[Result]]] = deque()
    try:
        while True:
            for item in itertools.islice(remaining, 4 * _THREADS - len(pending)):
                call = _Call(functools.partial(function, item))
                pending.append((call, pool.submit(call)))
            if not pending:
                return
            if nested:
                _help_out(pending)
            yield pending.popleft()[1].result()
    finally:
        for _, future in pending:
            future.cancel()


class _Call(Generic[Result]):
    """Lets go of its arrays once made, since a cancelled future stays in the pool's queue."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = [work]

    def __call__(self) -> Result:
        return self._work.pop()()


def _help_out(pending: deque[tuple[_Call[Result], Future[Result]]]) -> None:
    """Do queued items until the first is done: a pool thread must not wait on its own queue."""
    for place in range(len(pending)):
        call, future = pending[place]
        if pending[0][1].done():
            return
        if future.cancel():
            pending[place] = call, Future()
            pending[place][1].set_result(call())


def split(count: int, parts: int) -> list[slice]:
    """Cut `range(count)` into at most `parts` even slices."""
    parts = max(1, min(parts, count))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
