"""TIFF, read a region at a time and reopened by path in whichever process needs it."""

import weakref
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import tifffile
import zarr
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC
from zarr.storage import WrapperStore

from epitomic.datasets.formats.stored import ALPHA_NOTE, Pixels, Stored, stamp
from epitomic.datasets.formats.tiff_metadata import read_layout
from epitomic.datasets.layout import Region
from epitomic.model.axes import Shape

# Strips are often a few rows each, and far slower to fetch one by one than as a page.
_WHOLE_PAGE_BYTES = 2**23


@dataclass(frozen=True)
class RawPixels:
    """Uncompressed pixels in a file, mapped afresh each time so that memory use stays flat."""

    path: str
    offset: int
    shape: Shape
    dtype: np.dtype[Any]

    def __getitem__(self, region: Region) -> NDArray[Any]:
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[region])

    def __setitem__(self, region: Region, values: NDArray[Any]) -> None:
        np.memmap(self.path, self.dtype, "r+", self.offset, self.shape)[region] = values


@dataclass(frozen=True)
class _Encoded:
    path: str
    stamp: tuple[int, int]
    index: int
    by_page: bool

    def __getitem__(self, region: Region) -> Any:
        return _as_zarr(self)[region]


@dataclass(frozen=True)
class _Colors:
    indices: Pixels
    table: NDArray[np.uint8]

    def __getitem__(self, region: Region) -> Any:
        return self.table[:, region[-1]].take(self.indices[region[:-1]], axis=0)


@dataclass(frozen=True)
class _Inverted:
    pixels: Pixels
    white: int

    def __getitem__(self, region: Region) -> Any:
        return self.white - self.pixels[region]


class _WithRanges(WrapperStore[Any]):
    """Newer zarr asks for byte ranges of decoded tiles, which tifffile's store refuses."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        whole = await super().get(key, prototype)
        if whole is None or byte_range is None:
            return whole
        return prototype.buffer.from_bytes(whole.to_bytes()[byte_range.start : byte_range.end])


def list_series(path: str) -> dict[int, str]:
    """Each image in the file, with a key that is the same from every file of an OME-TIFF set."""
    with tifffile.TiffFile(path) as file:
        if not file.pages.is_multipage and not file.is_ome:
            return {0: path}
        every: list[Any] = file.series
        return {
            index: _identity(series)
            for index, series in enumerate(every)
            if not series.keyframe.is_reduced
        }


def _identity(series: Any) -> str:
    first = next(page for page in series if page is not None)
    return f"{first.parent.filehandle.path}@{first.offset}"


def describe(path: str, index: int, labels: bool) -> Stored:
    with tifffile.TiffFile(path) as file:
        if index >= len(file.series) or _has_lost_pages(file):
            raise ValueError("the file is damaged or cut short")
        series: Any = file.series[index]
        page = series.keyframe
        pixels, chunks = _pixels(path, index, series)
        stored = Stored(pixels, series.shape, series.dtype, chunks, read_layout(file, index))
        if series.is_multifile:
            files = {each.parent.filehandle.path for each in series if each is not None}
            stored = replace(stored, files=tuple(sorted(files)))
        if page.tags.valueof("Orientation", 1) != 1:
            stored = replace(stored, notes=("The TIFF orientation tag is ignored.",))
        if "S" in series.axes:
            stored = _without_alpha(stored, series.axes.index("S"), page.extrasamples)
        # ImageJ and OME use a palette only to tint measured values.
        if labels or (series.kind in ("imagej", "ome") and page.samplesperpixel == 1):
            return stored
        return _as_seen(stored, page)


def _has_lost_pages(file: Any) -> bool:
    """tifffile only logs a link to a page past the end, and returns a shorter stack."""
    file.filehandle.seek(file.pages.next_page_offset)
    link = file.filehandle.read(file.tiff.offsetsize)
    order: Literal["little", "big"] = "little" if file.byteorder == "<" else "big"
    return bool(int.from_bytes(link, order) >= file.filehandle.size)


def _pixels(path: str, index: int, series: Any) -> tuple[Pixels, Shape | None]:
    page = series.keyframe
    if series.dataoffset is not None and not series.is_multifile:
        handle = page.parent.filehandle
        if series.dataoffset + series.nbytes > handle.size:
            raise ValueError("the file is damaged or cut short")
        dtype = series.dtype.newbyteorder(page.parent.byteorder)
        return RawPixels(handle.path, series.dataoffset, series.shape, dtype), None
    if series.kind == "ome" and any(each is None for each in series):
        raise ValueError("some of its planes are missing; keep all its files in one folder")
    by_page = not page.is_tiled and page.nbytes <= _WHOLE_PAGE_BYTES
    encoded = _Encoded(path, stamp(path), index, by_page)
    return encoded, _as_zarr(encoded).chunks


# Few, so that holding a whole collection open does not use up the file handles.
@lru_cache(maxsize=16)
def _as_zarr(encoded: _Encoded) -> zarr.Array[Any]:
    with tifffile.TiffFile(encoded.path) as file:
        mode = "page" if encoded.by_page else None
        store = file.series[encoded.index].aszarr(level=0, chunkmode=mode)
    array = zarr.open_array(_WithRanges(store), mode="r")
    weakref.finalize(array, store.close)
    return array


def _without_alpha(stored: Stored, axis: int, extra: tuple[int, ...]) -> Stored:
    if extra not in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)):
        return stored
    shape = tuple(size - (at == axis) for at, size in enumerate(stored.shape))
    return replace(stored, shape=shape, notes=(*stored.notes, ALPHA_NOTE))


def _as_seen(stored: Stored, page: Any) -> Stored:
    """Turn stored values into the colours or greys that they stand for."""
    layout = stored.layout
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _with_palette(stored, page.colormap.T)
    if page.photometric == PHOTOMETRIC.MINISWHITE and stored.dtype.kind in "ub":
        return replace(stored, pixels=_Inverted(stored.pixels, 2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return replace(stored, notes=(*stored.notes, "CMYK inks are read as four channels."))
    three = "C" in layout.letters and stored.shape[layout.letters.index("C")] == 3
    rgb = three and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    return replace(stored, layout=replace(layout, rgb=rgb))


def _with_palette(stored: Stored, table: NDArray[np.uint16]) -> Stored:
    # The standard asks for 16-bit entries, but some programs write 8-bit ones.
    table8 = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    channels = 1 if (table8 == table8[:, :1]).all() else 3
    return Stored(
        _Colors(stored.pixels, table8),
        (*stored.shape, channels),
        table8.dtype,
        stored.chunks and (*stored.chunks, channels),
        replace(stored.layout.with_new_channels(), rgb=True),
        stored.notes,
    )
