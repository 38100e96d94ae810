"""Write a whole array in one call, in the format that the path's suffix names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from epitomic.datasets import formats
from epitomic.datasets.export_png import write_png
from epitomic.datasets.export_tiff import write_tiff
from epitomic.datasets.guard import Inputs, check_file, local_path
from epitomic.datasets.image_writer import ImageWriter
from epitomic.datasets.layout import Layout
from epitomic.datasets.refs import suffix_of
from epitomic.errors import InputError


def is_single_file(path: str | Path) -> bool:
    """Whether an output is a PNG or TIFF file. Otherwise it is OME-Zarr."""
    suffix = suffix_of(str(path))
    names_a_format = re.fullmatch(r"\.[a-z][a-z0-9]+", suffix)  # unlike the end of sigma0.5
    if names_a_format and suffix not in {".zarr", ".png", *formats.TIFF_SUFFIXES}:
        raise InputError(f"Cannot write {path}; end the name in .zarr, .tif or .png.")
    return suffix in formats.SUFFIXES


def write_image(
    path: str | Path,
    data: Any,
    layout: Layout,
    *,
    provenance: Mapping[str, Any] | None = None,
    source_dtype: DTypeLike | None = None,
    inputs: Inputs = (),
    overwrite: bool = False,
) -> list[str]:
    """Write a NumPy, dask, zarr or lazy array, and return any notes for the user.

    Give `source_dtype` for results in the units of their source: a PNG of floating-point values
    is rounded to it, and refused without it. `inputs` are protected from being replaced.
    """
    if len(layout.letters) != data.ndim:
        raise InputError(f"Cannot write {path}: axes {layout.letters!r} do not fit {data.shape}.")
    if not is_single_file(path):
        writer = ImageWriter(path, data.shape, data.dtype, layout, provenance=provenance)
        writer.create(inputs=inputs, overwrite=overwrite)
        writer.write(data)
        return []
    check_file(path, inputs=inputs, overwrite=overwrite)
    if suffix_of(str(path)) == ".png":
        return write_png(local_path(path), data, layout, provenance, source_dtype)
    write_tiff(local_path(path), data, layout, provenance)
    return []
