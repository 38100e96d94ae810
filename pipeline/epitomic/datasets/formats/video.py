"""Video, decoded once from start to end into a zarr cache, because seeking is unreliable."""

import hashlib
import itertools
import os
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import zarr
from numpy.typing import NDArray

from epitomic.datasets.chunking import COMPRESSOR, default_block
from epitomic.datasets.formats.stored import Stored, stamp
from epitomic.datasets.layout import Layout, Region

_LOCKS: dict[Path, threading.Lock] = {}
# The decoder's output format, by (has colour, has more than 8 bits).
_FORMATS = {
    (False, False): "gray",
    (False, True): "gray16le",
    (True, False): "rgb24",
    (True, True): "rgb48le",
}


@dataclass(frozen=True)
class _Frames:
    path: str

    def __getitem__(self, region: Region) -> Any:
        # Looked up every time: this may be another machine, or the cache may have been emptied.
        return _cached(self.path)[region]


def cache_folder() -> Path:
    """Where decoded videos are kept. The environment variable EPITOMIC_CACHE moves it."""
    return Path(
        os.environ.get("EPITOMIC_CACHE") or platformdirs.user_cache_dir("epitomic"), "video"
    )


def describe(path: str) -> Stored:
    array = _cached(path)
    interval: Any = array.attrs["seconds_per_frame"]
    layout = Layout(
        "TYXC",
        scale=(interval or 1.0, 1.0, 1.0, 1.0),
        units=("second" if interval else None, None, None, None),
        rgb=True,
    )
    promised: Any = array.attrs["promised_frames"]
    short = f"Only {array.shape[0]} of the {promised} frames in the header could be decoded."
    notes = (short,) if array.shape[0] < promised else ()
    return Stored(_Frames(path), array.shape, array.dtype, array.chunks, layout, notes)


def _cached(path: str) -> zarr.Array[Any]:
    key = hashlib.sha256(repr((os.path.realpath(path), stamp(path))).encode()).hexdigest()
    target = cache_folder() / f"{key[:32]}.zarr"
    with _LOCKS.setdefault(target, threading.Lock()):
        if not target.exists():
            _fill_cache(path, target)
    return zarr.open_array(target, mode="r", zarr_format=3)


def _fill_cache(path: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(suffix=".partial", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        _decode(path, partial)
        try:
            partial.rename(target)
        except OSError:
            if not target.exists():  # Otherwise another process got there first.
                raise


def _decode(path: str, target: Path) -> None:
    try:
        import av
    except ImportError:
        raise ValueError("video needs PyAV: pip install 'napari-epitome[video]'") from None
    with av.open(path) as container:
        if not container.streams.video:
            raise ValueError("it has no video stream")
        stream = container.streams.video[0]
        rate = stream.average_rate or stream.guessed_rate
        facts = {
            "seconds_per_frame": float(1 / rate) if rate else None,
            "promised_frames": stream.frames,
        }
        _store(_upright(container.decode(stream)), target, facts)


def _upright(frames: Iterator[Any]) -> Iterator[NDArray[Any]]:
    """Every frame at the size, depth and rotation of the first."""
    first = next(frames, None)
    if first is None:
        raise ValueError("it has no frames")
    parts = first.format.components
    name = _FORMATS[len(parts) > 2 or first.format.has_palette, parts[0].bits > 8]
    for frame in itertools.chain([first], frames):
        pixels = frame.to_ndarray(format=name, width=first.width, height=first.height)
        yield np.rot90(np.atleast_3d(pixels), round(first.rotation / 90))


def _store(frames: Iterator[NDArray[Any]], target: Path, facts: dict[str, Any]) -> None:
    first = next(frames)
    # Headers do not give a frame count that can be trusted, so the array grows.
    chunks = default_block("TYXC", (2**20, *first.shape))
    array = zarr.create_array(
        target,
        shape=(0, *first.shape),
        dtype=first.dtype,
        chunks=chunks,
        compressors=COMPRESSOR,
        attributes=facts,
    )
    frames = itertools.chain([first], frames)
    while batch := list(itertools.islice(frames, chunks[0])):
        array.append(np.stack(batch))
