"""What a header may claim but no image is. It is refused before any pixel is read."""

from collections.abc import Iterable
from itertools import accumulate
from math import prod
from pathlib import Path

from epitomic.datasets.formats.stored import Stored
from epitomic.model.axes import by

_MOST_BYTES, _MOST_CHUNK_BYTES, _MOST_CHANNELS = 2**46, 2**32, 4096
_MOST_COMPRESSION = 2**16
_CHUNK_COST = 4096  # bytes: fetching a chunk takes time and memory, however small it is

# What may be claimed with nothing on disk. A store leaves out empty chunks, as most strokes' are.
FREE_IN_FILE, FREE_IN_STORE, FREE_IN_LABELS = 2**28, 2**34, 2**40


def check_limits(stored: Stored) -> None:
    if stored.dtype.kind not in "buif":
        raise ValueError(f"its values are {stored.dtype}, not real numbers")
    if not stored.shape or not all(stored.shape):
        raise ValueError(f"its shape {stored.shape} holds no image")
    if prod(stored.shape) * stored.dtype.itemsize > _MOST_BYTES:
        raise ValueError(f"its shape {stored.shape} is over the limit of {_MOST_BYTES >> 40} TiB")
    if prod(stored.chunks or ()) * stored.dtype.itemsize > _MOST_CHUNK_BYTES:
        raise ValueError(f"it would need over {_MOST_CHUNK_BYTES >> 30} GiB decoded in one piece")


def check_channels(channels: int) -> None:
    if channels > _MOST_CHANNELS:
        raise ValueError(f"it has {channels} channels, over the limit of {_MOST_CHANNELS}")


def check_backing(stored: Stored, files: Iterable[str], free: int) -> None:
    """Refuse an image that its files are far too small to hold."""
    chunks = prod(stored.shape) // prod(stored.chunks or stored.shape)
    claimed = max(prod(stored.shape) * stored.dtype.itemsize, chunks * _CHUNK_COST)
    sizes = accumulate((Path(file).stat().st_size for file in files), initial=0)
    if not any(claimed <= most_held(size, free) for size in sizes):
        raise ValueError(f"it holds far too little data for its shape, {by(stored.shape)}")


def most_held(size: int, free: int = FREE_IN_FILE) -> int:
    """Return the most bytes of pixels that are believed of `size` bytes on disk."""
    return free + size * _MOST_COMPRESSION
