"""The pieces of an unfinished index, kept beside it so that a stopped run resumes."""

import struct
import zlib
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from epitomic.kernels.arrays import Array

Key = tuple[str, int]  # an image's checksum, and the number of one of its pieces

_HEAD = struct.Struct("<32sQQI")  # a key, how many patches follow, and their checksum


class Journal:
    """Records are only ever appended. Whatever follows a damaged one is done again."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.offsets = file, dict[Key, int]()
        size, end = file.seek(0, 2), file.seek(0)
        while end + _HEAD.size <= size:
            name, number, count, checksum = _HEAD.unpack(file.read(_HEAD.size))
            if file.tell() + 3 * count > size or zlib.crc32(file.read(3 * count)) != checksum:
                break
            self.offsets[name.decode("ascii", "replace"), number], end = end, file.tell()
        file.truncate(end)

    def clear(self) -> None:
        self.offsets.clear()
        self._file.truncate(0)

    def add(self, key: Key, codes: Iterable[Array]) -> None:
        body = b"".join(each.tobytes() for each in codes)
        self.offsets[key] = self._file.seek(0, 2)
        self._file.write(
            _HEAD.pack(key[0].encode(), key[1], len(body) // 3, zlib.crc32(body)) + body
        )
        self._file.flush()

    def read(self, key: Key) -> tuple[Array, Array]:
        self._file.seek(self.offsets[key])
        count = _HEAD.unpack(self._file.read(_HEAD.size))[2]
        body = self._file.read(3 * count)
        return np.frombuffer(body, np.uint16, count), np.frombuffer(body[2 * count :], np.uint8)
