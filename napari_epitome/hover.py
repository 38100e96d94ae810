"""Marking, on the epitome, where the patch under the cursor lands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QTimer

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from napari_epitome.applying import Applied
from napari_epitome.gradual import Chunks, Sketch
from napari_epitome.panels import MODEL, flat
from napari_epitome.reading import Layer
from napari_epitome.results import Result, placement, show

_GROUP = "hover"
_EDGE, _INSIDE = (0, 255, 255, 255), (0, 255, 255, 90)
_RETRY_MS = 100


def footprint(shape: Shape, patch: Shape, corner: Sequence[int]) -> Array:
    """Return an RGBA plane with a patch outlined, wrapping round a torus of `shape`."""
    marks = np.zeros((*shape, 4), np.uint8)
    box: Any = marks[tuple(map(slice, patch))]
    box[...] = _EDGE
    box[(..., *[slice(1, -1)] * min(len(patch), 2), slice(None))] = _INSIDE
    return flat(np.roll(marks, corner, tuple(range(len(shape)))), len(shape))


class Hover:
    """Follows the cursor over the images that an epitome was last applied to."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._targets: list[tuple[Layer, Shape, Any]] = []
        self._corner: Shape | None = None
        self._retry = QTimer()  # while the chunk under a resting cursor is computed
        self._retry.setSingleShot(True)
        self._retry.timeout.connect(self._follow)
        viewer.cursor.events.position.connect(self._follow)
        viewer.layers.events.removed.connect(self._forget)

    def start(self, panel: Layer, results: Sequence[Applied]) -> None:
        """Mark patches on `panel`, a layer of the epitome."""
        self._panel, self._shape, self._corner = panel, panel.metadata[MODEL].shape, None
        self._blank = np.zeros((*panel.data.shape[:2], 4), np.uint8)
        settings = placement(panel) | {"name": "patch under cursor", "rgb": True}
        (self._marker,) = show(self._viewer, _GROUP, [Result("marker", self._blank, settings)])
        layers = self._viewer.layers
        layers.move(layers.index(self._marker), len(layers))
        self._targets = [(a.reading.layers[0], a.patch, _readable(a.position)) for a in results]

    def stop(self) -> None:
        self._targets = []
        show(self._viewer, _GROUP, [])

    def _forget(self, event: Any) -> None:
        if self._targets and event.value in (self._panel, self._marker):
            self._targets, self._marker.data = [], self._blank
        self._targets = [target for target in self._targets if target[0] is not event.value]

    def _follow(self) -> None:
        if not self._targets:
            return
        patch, corner = self._under_cursor()
        if corner != self._corner:
            self._corner = corner
            self._marker.data = footprint(self._shape, patch, corner) if corner else self._blank

    def _under_cursor(self) -> tuple[Shape, Shape | None]:
        viewer = self._viewer
        ranked = sorted(self._targets, key=lambda t: (t[0].visible, viewer.layers.index(t[0])))
        for image, patch, positions in reversed(ranked if viewer.dims.ndisplay == 2 else []):
            point = list(viewer.dims.point)  # the cursor's other axes lag behind the sliders
            for axis in viewer.dims.displayed:
                point[axis] = viewer.cursor.position[axis - len(point)]
            pixel = np.floor(np.add(image.world_to_data(point), 0.5)).astype(int)
            if ((pixel >= 0) & (pixel < image.level_shapes[0][: image.ndim])).all():
                return patch, self._look_up(positions, tuple(pixel))
        return (), None

    def _look_up(self, positions: Any, pixel: Shape) -> Shape | None:
        if not isinstance(positions, Chunks):
            return tuple(positions[pixel])
        try:
            positions.collect()
        except Exception:  # the layers over the image report a chunk that cannot be computed
            return None
        sketch = Sketch(positions, (*(range(at, at + 1) for at in pixel), range(len(self._shape))))
        if not sketch.missing:
            return tuple(sketch.values.ravel())
        positions.fetch(sketch.missing[0])
        self._retry.start(_RETRY_MS)
        return None


def _readable(positions: Any) -> Any:
    return positions if isinstance(positions, np.ndarray) else Chunks(positions)
