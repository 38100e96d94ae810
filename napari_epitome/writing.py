"""A task's result for the whole of a layer, written block by block as OME-Zarr."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from epitomic import batch
from epitomic.datasets.layout import Layout
from epitomic.datasets.provenance import read_record
from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.model.fitting import require_fit
from epitomic.model.options import describe
from epitomic.tasks.catalog import TASKS
from napari_epitome.reading import Layer, Reading


class WholeResult:
    """Make it on the main thread, which may look at layers, and `write` it on any."""

    def __init__(self, verb: str, model: Any, options: Mapping[str, Any], reading: Reading) -> None:
        self._verb, self._model, self._options, self._reading = verb, model, options, reading
        layer = reading.layers[0]
        read = {each.name for each in describe(TASKS[verb].options) if each.reads}
        plain = {name: value for name, value in options.items() if name not in read}
        self._provenance = {"task": verb, "options": plain, "layer": layer.name}
        self._files = [each.source.path for each in reading.layers if each.source.path]
        steps = _steps(layer)
        self._is_turned = not np.allclose(steps, np.diag(steps.diagonal()))
        scale = np.linalg.norm(steps, axis=1) if self._is_turned else steps.diagonal()
        self._layout = _layout(reading, scale.tolist())

    def write(self, path: Path) -> str:
        """Return what to tell the user. Nothing is replaced, and nothing half done is left."""
        if path.exists():
            raise InputError(f"{path} already exists; choose another name.")
        source = self._reading.source()
        if self._model:
            require_fit(source, self._model)
        task = TASKS[self._verb].make(self._model, self._options)
        notes = ["OME-Zarr cannot hold the layer's rotation or shear."] * self._is_turned
        try:
            written = batch.write_task(
                task,
                source,
                self._layout,
                path,
                provenance=self._provenance,
                inputs=self._files,
                on_note=lambda note: notes.append(note.removeprefix("The array: ")),
            )
        except Exception:
            if "layer" in (read_record(path) or {}).get("provenance", {}):  # and not a job's
                shutil.rmtree(path)  # since it cannot be resumed
            raise
        inside = " and ".join(each.name for each in [*written.values()][1:])
        wrote = f"Wrote {path.name}{f', with {inside} inside' if inside else ''}."
        return " ".join([wrote, *notes])


def _steps(layer: Layer) -> Array:
    """Return how far one pixel along each axis goes in the world, with any affine included."""
    origin = layer.data_to_world(np.zeros(layer.ndim))
    return np.array([np.subtract(layer.data_to_world(at), origin) for at in np.eye(layer.ndim)])


def _layout(reading: Reading, scale: list[float]) -> Layout:
    """Describe the array that `reading.source` gives."""
    layer = reading.layers[0]
    origin = tuple(map(float, layer.data_to_world(np.zeros(layer.ndim))))
    units = tuple(None if str(unit) == "pixel" else str(unit) for unit in layer.units)
    placed = Layout(reading.letters[: layer.ndim], tuple(scale), origin, units)
    axes = [None if reading.letters[at] == "C" else at for at in reading.lettering.order]
    layout = replace(placed.take(axes, reading.lettering.letters), rgb=reading.rgb)
    return layout.with_new_channels() if reading.arrays[1:] else layout
