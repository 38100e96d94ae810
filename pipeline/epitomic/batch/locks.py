"""One job at a time for each output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from epitomic.datasets.guard import STATE_PREFIX
from epitomic.errors import InputError


def beside(path: Path, purpose: str) -> Path:
    """Return where a job keeps hidden state for an output."""
    return path.with_name(f"{STATE_PREFIX}-{purpose}-{path.name}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an output's lock, which the system frees however the process ends."""
    lock = filelock.FileLock(beside(path.resolve(), "lock"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another job is writing {path}; wait, or choose another output."
        ) from None
    try:
        yield
    finally:
        lock.release()
