"""An optional Labels layer that says which pixels count."""

from typing import Any

import numpy as np
from napari.layers import Labels

from napari_epitome.controls import button
from napari_epitome.layer_choice import ImageList, LayerChoice
from napari_epitome.results import placement


class MaskPicker(LayerChoice):
    """It can also make a layer that fits the image, which napari's own button may not."""

    def __init__(self, viewer: Any, images: ImageList, tooltip: str) -> None:
        def labels() -> list[Labels]:
            return [layer for layer in viewer.layers if isinstance(layer, Labels)]

        super().__init__(viewer, labels, "Every pixel", tooltip)
        self._viewer, self._images = viewer, images
        self.new_button = button("New", "Add a mask that fits the image, to paint.", self._add_mask)
        self.add("Mask", self.box, self.new_button)

    def _add_mask(self) -> None:
        for image in self._images.ticked[:1]:
            blank = np.zeros(image.level_shapes[0][: image.ndim], np.uint8)
            mask = self._viewer.add_labels(blank, name=f"{image.name} mask", **placement(image))
            mask.mode = "paint"
            self.choose(mask)
