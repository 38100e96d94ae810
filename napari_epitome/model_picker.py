"""Choosing among the epitomes in the viewer, and opening and saving them."""

from pathlib import Path
from typing import Any

import epitomic as ep
from epitomic.errors import InputError
from napari_epitome.dialogs import ask_to_open, ask_to_save
from napari_epitome.files import SUFFIX
from napari_epitome.layer_choice import LayerChoice
from napari_epitome.panels import MODEL, file_panels
from napari_epitome.reading import Layer
from napari_epitome.results import TAG, group_of, show
from napari_epitome.run_bar import RunBar


class ModelPicker(LayerChoice):
    """An epitome lives in the metadata of its layers, so every widget offers the same ones."""

    def __init__(self, viewer: Any, bar: RunBar, none: str = "None") -> None:
        self._viewer, self._bar = viewer, bar
        tooltip = "An epitome that was learned here or opened from a file."
        super().__init__(viewer, self._first_panels, none, tooltip)
        self.open_button = bar.button("Open", f"Open a {SUFFIX} file.", self._ask_to_open)
        self.save_button = bar.button("Save", f"Save it as a {SUFFIX} file.", self._ask_to_save)
        self.add("Epitome", self.box, self.open_button, self.save_button)

    def require(self) -> ep.Epitome:
        """Return the chosen epitome."""
        if self.layer is None:
            raise InputError("Choose an epitome first: learn one, or press Open.")
        epitome: ep.Epitome = self.layer.metadata[MODEL]
        return epitome

    def open(self, path: Path) -> None:
        """Show a file's epitome, and choose it."""
        with self._bar.explaining():
            self.choose(show(self._viewer, *file_panels(path))[0])
            self._bar.conclude(f"Opened {path.name}.")

    def _first_panels(self) -> list[Layer]:
        first: dict[str | None, Layer] = {}
        shown = [layer for layer in self._viewer.layers if {MODEL, TAG} <= layer.metadata.keys()]
        for layer in sorted(shown, key=lambda layer: "mean" not in layer.metadata[TAG][1]):
            first.setdefault(group_of(layer), layer)
        return list(first.values())

    def _ask_to_open(self) -> None:
        if path := ask_to_open(self, "Open an epitome", SUFFIX):
            self.open(path)

    def _ask_to_save(self) -> None:
        epitome = self.require()
        if path := ask_to_save(self, "Save the epitome", SUFFIX):
            epitome.save(path)
            self._bar.conclude(f"Saved {path.name}.")
