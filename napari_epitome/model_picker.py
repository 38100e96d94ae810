"""Choosing among the models in the viewer, and opening and saving them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from epitomic.errors import InputError
from epitomic.model.fitting import require_kind
from napari_epitome.dialogs import ask_to_open, ask_to_save
from napari_epitome.files import SUFFIX
from napari_epitome.layer_choice import LayerChoice
from napari_epitome.panels import MODEL, beside, file_panels, panels
from napari_epitome.reading import Layer, Reading
from napari_epitome.results import TAG, group_of, show
from napari_epitome.run_bar import RunBar


class ModelPicker(LayerChoice):
    """A model lives in the metadata of its layers, so every widget offers the same ones.

    One of another kind than an epitome is shown by its `epitome` attribute.
    """

    def __init__(
        self,
        viewer: Any,
        bar: RunBar,
        none: str = "None",
        *,
        kinds: Collection[str] = ("epitome",),
        label: str = "Epitome",
    ) -> None:
        self._viewer, self._bar, self._kinds, self._noun = viewer, bar, kinds, label.lower()
        tooltip = "One that was made here or opened from a file."
        super().__init__(viewer, self._first_panels, none, tooltip)
        self.open_button = bar.button("Open", f"Open a {SUFFIX} file.", self._ask_to_open)
        self.save_button = bar.button("Save", f"Save it as a {SUFFIX} file.", self._ask_to_save)
        self.add(label, self.box, self.open_button, self.save_button)

    @property
    def model(self) -> Any:
        """The chosen model, or None."""
        return None if self.layer is None else self.layer.metadata[MODEL]

    @property
    def separate(self) -> list[Layer]:
        """The layer of the chosen epitome's mean, for a `StrokePicker` to paint over."""
        return [] if self.layer is None else [self.layer]

    def require(self) -> Any:
        if self.model is None:
            raise InputError(f"Choose the {self._noun} first: make one here, or press Open.")
        return self.model

    def keep(self, model: Any, reading: Reading) -> Layer:
        """Show a model beside the image that it was made from, in place of the last, and choose it.

        Return the layer of its epitome's mean.
        """
        image = reading.layers[0]
        group, title = f"{model.kind} of {image.unique_id}", f"{image.name} {self._noun}"
        mean = beside(self._viewer, group, panels(model, title)[:1], image)
        self.choose(first := show(self._viewer, group, mean)[0])
        return first

    def open(self, path: Path) -> None:
        """Show a file's epitome, and choose it."""
        with self._bar.explaining():
            group, results = file_panels(path)
            require_kind(results[0].metadata[MODEL], self._kinds)
            self.choose(show(self._viewer, group, results)[0])
            self._bar.conclude(f"Opened {path.name}.")

    def _first_panels(self) -> list[Layer]:
        first: dict[str | None, Layer] = {}
        shown = [layer for layer in self._viewer.layers if {MODEL, TAG} <= layer.metadata.keys()]
        shown = [layer for layer in shown if layer.metadata[MODEL].kind in self._kinds]
        for layer in sorted(shown, key=lambda layer: "mean" not in layer.metadata[TAG][1]):
            first.setdefault(group_of(layer), layer)
        return list(first.values())

    def _ask_to_open(self) -> None:
        if path := ask_to_open(self, f"Open the {self._noun}", SUFFIX):
            self.open(path)

    def _ask_to_save(self) -> None:
        model = self.require()
        if path := ask_to_save(self, f"Save the {self._noun}", SUFFIX):
            model.save(path)
            self._bar.conclude(f"Saved {path.name}.")
