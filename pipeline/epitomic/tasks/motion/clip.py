"""One series of frames at a small size, read as it is needed, and a mask for each of them."""

import functools
import zlib
from dataclasses import replace
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.model.resampling import shrunk
from epitomic.model.source import Source
from epitomic.tasks.layers.grids import shrink_to, shrunk_strokes
from epitomic.tasks.layers.overview import Overview, read_strokes
from epitomic.tasks.motion.frames import Palette, frame_region, is_marked

_PIXELS = 2**17
_CACHED_FRAMES = 64


class Clip:
    """The 2-D frames along the first axis, at one index `series` of any other frame axes."""

    def __init__(self, source: Source, series: tuple[int, ...], palette: Palette) -> None:
        self._source, self._series, self._palette = source, series, palette
        self.shrink = shrink_to(source.space, _PIXELS)
        self.shape = triple(tuple(-(-size // self.shrink) for size in source.space))
        self.frame = functools.lru_cache(_CACHED_FRAMES)(self._read)

    def __len__(self) -> int:
        return self._source.frames[0]

    def strokes(self, time: int) -> Array:
        return shrunk_strokes(strokes_on(self._source, (time, *self._series)), self.shrink)[None]

    def overview(self, time: int) -> Overview:
        """Return a frame as a still image is split."""
        still = Overview.read(replace(self._source, marks=None), self.shrink, (time, *self._series))
        return replace(still, strokes=self.strokes(time)[0])

    def _read(self, time: int) -> Array:
        values = self._source.read(frame_region(self._source, (time, *self._series)))
        return shrunk(self._palette(values)[0], self.shrink)[None]


def strokes_on(source: Source, index: tuple[int, ...]) -> Array:
    """Return 1 where a frame is painted as front, -1 as back, and otherwise 0."""
    if not is_marked(source, index):
        return np.zeros(source.space, np.int8)
    return read_strokes(source, frame_region(source, index))


class Masks:
    """Boolean frames, compressed to about a kilobyte each. All start empty."""

    def __init__(self, shape: Triple) -> None:
        self.shape = shape
        self._packed: dict[int, bytes] = {}

    @property
    def times(self) -> list[int]:
        """The frames whose mask is not empty."""
        return sorted(self._packed)

    def __setitem__(self, time: int, mask: Array) -> None:
        self._packed.pop(time, None)
        if mask.any():
            self._packed[time] = zlib.compress(np.packbits(mask).tobytes())

    def __getitem__(self, time: int) -> Array:
        if time not in self._packed:
            return np.zeros(self.shape, bool)
        bits = np.frombuffer(zlib.decompress(self._packed[time]), np.uint8)
        return np.unpackbits(bits, count=prod(self.shape)).view(bool).reshape(self.shape)
