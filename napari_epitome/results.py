"""Our layers in the viewer. Each belongs to a group, which a new run updates as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import napari.layers
import numpy as np

from epitomic.model.source import ArrayLike
from napari_epitome.filling import keep_filled
from napari_epitome.gradual import gradual_levels
from napari_epitome.reading import Layer

TAG = "epitomic"  # the key, in a layer's metadata, of its group and role
_MOST_SAMPLED = 2**18
_KEPT = {"name", "visible", "opacity", "blending", "colormap"}  # as the user left them


@dataclass(frozen=True)
class Result:
    """A layer to be. `role` tells it from the others of its group; `settings` are napari's."""

    role: str
    data: ArrayLike
    settings: dict[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)
    kind: str = "image"

    def named(self, title: str) -> "Result":
        return replace(self, settings=self.settings | {"name": f"{title} {self.role}"})

    def keywords(self, group: str) -> dict[str, Any]:
        return self.settings | {"metadata": self.metadata | {TAG: (group, self.role)}}


def group_of(layer: Layer) -> str | None:
    """Return the group of one of our layers, and None for any other."""
    group: str | None = layer.metadata.get(TAG, (None,))[0]
    return group


def members(viewer: Any, group: str) -> dict[str, Layer]:
    """Return a group's layers by role. A copy that the user made comes later, and is left alone."""
    ours = [layer for layer in reversed(viewer.layers) if group_of(layer) == group]
    return {layer.metadata[TAG][1]: layer for layer in ours}


def placement(layer: Layer) -> dict[str, Any]:
    """Return the settings that put an array of a layer's shape exactly over it."""
    names = ("scale", "translate", "rotate", "shear", "units", "axis_labels")
    return {name: getattr(layer, name) for name in names} | {"affine": layer.affine.affine_matrix}


def value_range(values: ArrayLike, clip: float = 0) -> tuple[float, float]:
    """Return contrast limits that leave out `clip` percent at each end."""
    low, high = map(float, np.percentile(values, (clip, 100 - clip)))
    return (low, high) if high > low else (low, low + max(1.0, abs(low)))


def sampled(values: ArrayLike) -> ArrayLike:
    """Return enough finite values to set the contrast by: of a lazy array, its middle chunk."""
    if not isinstance(values, np.ndarray):
        values = np.asarray(values.blocks[tuple(count // 2 for count in values.numblocks)])
    some = values.ravel()[:: values.size // _MOST_SAMPLED | 1].astype(float)
    return some[np.isfinite(some)] if np.isfinite(some).any() else np.zeros(1)


def show(viewer: Any, group: str, results: Sequence[Result]) -> list[Layer]:
    """Make `results` the layers of a group, leaving the user's selection as it is."""
    selected, old = list(viewer.layers.selection), members(viewer, group)
    layers = [_put(viewer, group, result, old.pop(result.role, None)) for result in results]
    for stale in old.values():
        _remove(viewer, stale)
    selected = [layer for layer in selected if layer in viewer.layers]
    if selected and set(selected) != set(viewer.layers.selection):
        viewer.layers.selection = selected
    return layers


def _put(viewer: Any, group: str, result: Result, old: Layer | None) -> Layer:
    keywords = result.keywords(group)
    if old is None:
        return _add(viewer, result, keywords, len(viewer.layers))
    if _can_hold(old, result):
        _update(old, result.data, keywords)
        return old
    index = viewer.layers.index(old)
    _remove(viewer, old)
    return _add(viewer, result, keywords | {"name": old.name, "visible": old.visible}, index)


def _remove(viewer: Any, layer: Layer) -> None:
    # napari frees a layer's buffers in whichever OpenGL context is current. If that is not the
    # canvas's, and a new layer is the first to be drawn next, the driver crashes. napari has no
    # public way to its canvas, and Qt's list of widgets cannot tell one viewer's from another's.
    if isinstance(viewer, napari.Viewer):
        viewer.window._qt_viewer.canvas.native.makeCurrent()
    viewer.layers.remove(layer)


def _can_hold(layer: Layer, result: Result) -> bool:
    return (
        isinstance(layer.data, np.ndarray)
        and isinstance(result.data, np.ndarray)
        and (layer.data.ndim, layer.data.dtype) == (result.data.ndim, result.data.dtype)
        and getattr(layer, "rgb", False) == result.settings.get("rgb", False)
    )


def _update(layer: Layer, data: ArrayLike, keywords: dict[str, Any]) -> None:
    layer.data = data
    if "contrast_limits" in keywords:
        layer.contrast_limits_range = keywords["contrast_limits"]
    layer.metadata = keywords.pop("metadata")
    keywords.pop("rgb", None)  # which cannot change
    for name, value in keywords.items():
        now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if name not in _KEPT and not np.array_equal(now, value):  # each change redraws
            setattr(layer, name, value)


def _add(viewer: Any, result: Result, keywords: dict[str, Any], index: int) -> Layer:
    data, levels = result.data, []
    if not isinstance(data, np.ndarray):
        levels = gradual_levels(data, data.ndim - keywords.get("rgb", False))
        data, keywords["multiscale"] = (levels, True) if levels[1:] else (levels[0], False)
    layer = napari.layers.Layer.create(data, keywords, result.kind)
    layer.editable = layer.editable and not levels  # a lazy result cannot be painted on
    viewer.layers.insert(index, layer)
    if levels:
        keep_filled(viewer, layer, levels)
    return layer
