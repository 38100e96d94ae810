"""References to images: small, picklable, and made without reading any pixels."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Plate:
    """The grid of a plate, which its result keeps."""

    rows: tuple[str, ...]
    columns: tuple[str, ...]
    acquisitions: tuple[int, ...] = ()


@dataclass(frozen=True)
class Member:
    """One image within a file or a store; the empty path is that itself."""

    path: str
    plate: Plate | None = None
    acquisition: int | None = None


@dataclass(frozen=True)
class ImageRef:
    """Where one image is.

    `name` is unique in its collection and safe as a relative path; on a plate it ends in
    row/column/field. `location` is an absolute path or a URL, and `series` is the number of
    a TIFF series or the path inside a zarr store.
    """

    name: str
    location: str
    series: str = ""
    plate: Plate | None = None
    acquisition: int | None = None

    def __str__(self) -> str:
        return f"{self.location} [{self.series}]" if self.series else self.location


def check_relative(path: str) -> str:
    """Return a path that a dataset gave us, unless it could lead out of its folder."""
    parts = path.split("/")
    if any(part.strip(". ") == "" for part in parts) or any(sign in path for sign in "\\:\0"):
        raise ValueError(f"the name {path!r} is not a plain relative path")
    return path


def listed(inputs: Location | Iterable[Location]) -> tuple[Location, ...]:
    return (inputs,) if isinstance(inputs, str | os.PathLike) else tuple(inputs)


def is_url(location: str) -> bool:
    return "://" in location


def expanded(location: Location) -> Path:
    """Return a path with its ~ spelled out. pathlib would refuse a name such as ~scan.tif."""
    return Path(os.path.expanduser(location))  # noqa: PTH111


def absolute(location: Location) -> str:
    """Links are not followed, because their names are the ones that the user knows."""
    text = os.fspath(location)
    return text.rstrip("/") if is_url(text) else os.path.normpath(expanded(text).absolute())


def is_store(location: str) -> bool:
    return is_url(location) or Path(location).is_dir()


def suffix_of(location: str) -> str:
    return PurePosixPath(location).suffix.lower()


def is_zarr(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
