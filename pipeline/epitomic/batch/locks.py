"""One job at a time for each output."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    file = beside(path.resolve(), "lock")
    file.parent.mkdir(parents=True, exist_ok=True)
    busy = InputError(f"Another job is writing {path}; wait, or choose another output.")
    try:
        with file.open("ab") as seen, filelock.FileLock(file, blocking=False):
            # A job that was just ending may have removed the file, and a third made a new one.
            if not os.fstat(seen.fileno()).st_nlink:
                raise busy
            try:
                yield
            finally:
                with suppress(OSError):  # Windows keeps files that are open
                    file.unlink()
    except filelock.Timeout:
        raise busy from None
