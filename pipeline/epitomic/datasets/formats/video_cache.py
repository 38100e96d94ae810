"""The folder of decoded videos, which is kept small.

Any process may remove an entry at any time, so a reader checks afterwards that it is still there.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from epitomic.datasets.formats.stored import stamp

KEPT_BYTES = 2**32
_IDLE_SECONDS = 3600
_VERSION = 2  # of what an entry holds
_LOCKS: dict[Path, threading.Lock] = {}


def cache_folder() -> Path:
    """Where decoded videos are kept. The environment variable EPITOMIC_CACHE moves it."""
    root = os.environ.get("EPITOMIC_CACHE") or platformdirs.user_cache_dir("epitomic")
    return Path(root, "video").absolute()


def entry_for(video: str, decode: Callable[[str, Path], None]) -> Path:
    """Return a video's entry, which `decode` writes if there is none, and mark it as used."""
    key = ascii((_VERSION, os.path.realpath(video), stamp(video)))
    entry = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.zarr"
    with _LOCKS.setdefault(entry, threading.Lock()):
        if not entry.exists():
            _fill(entry, lambda partial: decode(video, partial))
    with suppress(OSError):  # another user's entry in a shared folder
        os.utime(entry)
    return entry


@atexit.register
def prune(idle_seconds: float = 0) -> None:
    """Remove the least recently used entries past the budget, and what killed decoders left."""
    now, total, folder = time.time(), 0, cache_folder()
    with suppress(OSError):  # another process is pruning
        for partial in folder.glob("*.partial"):
            written = max((each.stat().st_mtime for each in partial.glob("**")), default=now)
            if now - written > _IDLE_SECONDS:
                shutil.rmtree(partial, ignore_errors=True)
        entries = [(each.stat().st_mtime, each) for each in folder.glob(f"{'[0-9a-f]' * 32}.zarr")]
        for used, entry in sorted(entries, reverse=True):
            total += sum(file.stat().st_size for file in entry.rglob("*"))
            if total > KEPT_BYTES and now - used >= idle_seconds:
                # In one step, since zarr reads a chunk that has gone as zeros.
                gone = entry.rename(folder / f"{uuid.uuid4().hex}.partial")
                shutil.rmtree(gone, ignore_errors=True)


def _fill(entry: Path, write: Callable[[Path], None]) -> None:
    prune(_IDLE_SECONDS)  # a job that is running keeps all its videos
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(suffix=".partial", dir=entry.parent) as folder:
        write(partial := Path(folder, entry.name))
        try:
            partial.rename(entry)
        except OSError:
            if not entry.exists():  # Otherwise another process got there first.
                raise
