"""Small files and shortcuts shared by the dataset tests."""

import numpy as np
import zarr

from epitomic.datasets.find import find_images
from epitomic.datasets.read import open_image


def noise(*shape, dtype="uint8"):
    values = np.random.default_rng(sum(shape)).integers(0, 2**16, shape)
    return values.astype(dtype)


def read(path, **options):
    (ref,) = find_images(path).images
    return open_image(ref, **options)


def names(*args, **options):
    return [ref.name for ref in find_images(*args, **options).images]


def ome_group(path, version, attributes):
    if version == "0.5":
        attributes = {"ome": {"version": version, **attributes}}
    return zarr.create_group(path, zarr_format=2 if version == "0.4" else 3, attributes=attributes)


def ome_image(path, data, letters, version="0.5", scale=None, **extra):
    types = {"t": "time", "c": "channel"}
    transforms = [{"type": "scale", "scale": scale or [1] * data.ndim}]
    multiscale = {
        "axes": [{"name": name, "type": types.get(name, "space")} for name in letters],
        "datasets": [{"path": "full", "coordinateTransformations": transforms}],
        **extra,
    }
    group = ome_group(path, version, {"multiscales": [multiscale]})
    group.create_array("full", data=data)


def ome_plate(path, wells, version="0.5"):
    """`wells` maps paths such as "A/1" to the pixels of their one field."""
    plate = {
        "rows": [{"name": "A"}, {"name": "B"}],
        "columns": [{"name": "1"}, {"name": "2"}],
        "acquisitions": [{"id": 7}],
        "wells": [{"path": well} for well in wells],
    }
    ome_group(path, version, {"plate": plate})
    for well, data in wells.items():
        ome_group(path / well, version, {"well": {"images": [{"path": "0", "acquisition": 7}]}})
        ome_image(path / well / "0", data, "yx", version)
