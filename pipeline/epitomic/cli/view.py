"""`epitomic view`. napari is imported by name, since the library does not depend on it."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from epitomic.batch.dataset import open_dataset
from epitomic.batch.report import Report
from epitomic.cli.console import showing_progress
from epitomic.datasets.chunking import default_block
from epitomic.datasets.read import Image
from epitomic.datasets.records import is_model
from epitomic.errors import InputError
from epitomic.model.loading import load

_PLUGIN = "napari-epitome"
_MOST_IMAGES = 64
_IN_MEMORY = 2**24  # values


def open_viewer(paths: Sequence[str], axes: str | None) -> None:
    models = list(filter(is_model, paths))
    for path in models:
        load(path)  # a fault is told in one line here, and not in a window
    layers = [_layer(image) for image in _images([p for p in paths if not is_model(p)], axes)]
    napari = _napari()
    viewer = napari.Viewer()
    for kind, data, settings in layers:
        getattr(viewer, f"add_{kind}")(data, **settings)
    for path in models:
        viewer.open(path, plugin=_PLUGIN)
    viewer.window.add_plugin_dock_widget(_PLUGIN, "Learn")
    napari.run()


def _napari() -> Any:
    """Without a display Qt would abort the process."""
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise InputError("There is no display to open napari on; use a desktop, or ssh -X.")
    try:
        importlib.import_module("napari.qt")
    except ImportError as error:
        raise InputError(f"napari cannot start ({error}); install napari-epitome[gui].") from None
    return importlib.import_module("napari")


def _images(paths: Sequence[str], axes: str | None) -> Sequence[Image]:
    if not paths:
        return []
    report = Report()
    with showing_progress():
        images = open_dataset(paths, report, axes=axes).images
        if len(images) > _MOST_IMAGES:
            report.note(f"Opening the first {_MOST_IMAGES} of {len(images)} images.")
    return images[:_MOST_IMAGES]


def _layer(image: Image) -> tuple[str, Any, dict[str, Any]]:
    """Return the layer's kind, data and settings. Channels that are not colours become layers."""
    layout, axis, lazy = image.layout, image.axes.channel_axis, image.data
    if lazy.size <= _IN_MEMORY:
        data = np.asarray(lazy)
    else:
        chunks = default_block(layout.letters, lazy.shape)
        data = da.from_array(lazy, chunks, name=False, fancy=False, meta=np.empty(0, lazy.dtype))
    plain = layout.without_channels()
    settings = {
        "name": image.ref.name,
        "scale": plain.scale,
        "translate": plain.translation,
        "units": tuple(unit or "pixel" for unit in plain.units),
        "axis_labels": tuple(plain.letters),
    }
    if layout.labels:
        return "labels", data, settings
    if axis is None or not layout.rgb:
        return "image", data, settings | {"rgb": False, "channel_axis": axis}
    if lazy.dtype != np.uint8:  # napari takes floating-point colours to end at 1
        corner = lazy[tuple(map(slice, default_block(layout.letters, lazy.shape)))]
        settings["contrast_limits"] = (0, float(np.nanmax(corner, initial=0)) or 1)
    return "image", np.moveaxis(data, axis, -1), settings | {"rgb": True}
