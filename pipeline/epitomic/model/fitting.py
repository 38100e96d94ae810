"""Reading images in the way that a given model needs."""

from collections.abc import Collection
from os import PathLike
from typing import Any, Protocol

from epitomic.errors import InputError
from epitomic.model.source import ArrayLike, Source, open_sources

_NAMES = {
    "epitome": "an Epitome, from learn or load",
    "labels": "a label model, from learn-labels",
    "layers": "a layer model, from learn-layers",
    "index": "an index",
}


class Model(Protocol):
    """Anything that is saved as an .epitome file and applied to images."""

    @property
    def kind(self) -> str: ...

    @property
    def spatial_ndim(self) -> int: ...

    @property
    def image_channels(self) -> int: ...

    @property
    def expects_channel_axis(self) -> bool: ...

    def save(self, path: str | PathLike[str]) -> None: ...

    def describe(self) -> list[str]:
        """Return a few lines about it, for `epitomic info`."""


def require_kind(model: Any, kinds: Collection[str]) -> None:
    """Refuse another kind of model, or what is none."""
    kind = getattr(model, "kind", None)
    if kind not in kinds:
        given = _NAMES[kind].split(",")[0] if kind in _NAMES else f"the {type(model).__name__}"
        wanted = ", or ".join(_NAMES[each] for each in kinds) or "no model"
        raise InputError(f"Pass {wanted}, in place of {given}.")


def sources_for(
    model: Model | None,
    images: ArrayLike,
    channel_axis: int | None,
    spatial_ndim: int | None,
    mask: ArrayLike | None = None,
    *,
    kind: str = "epitome",
    optional: bool = False,
) -> list[Source]:
    """Open images, taking what is not given from the model: its channels are last."""
    if model is None and optional:
        return open_sources(images, mask, channel_axis, spatial_ndim)
    require_kind(model, [kind])
    assert model is not None
    if channel_axis is None and model.expects_channel_axis:
        channel_axis = -1
    spatial_ndim = model.spatial_ndim if spatial_ndim is None else spatial_ndim
    sources = open_sources(images, mask, channel_axis, spatial_ndim)
    for source in sources:
        require_fit(source, model)
    return sources


def require_fit(source: Source, model: Model) -> None:
    """Refuse an image of another kind than the model describes."""
    if (source.axes.spatial_ndim, source.channels) != (model.spatial_ndim, model.image_channels):
        name = "epitome" if model.kind == "epitome" else "model"
        raise InputError(
            f"The {name} is for {model.spatial_ndim}-D images with {model.image_channels} "
            f"channel(s), but the image of shape {source.array.shape} reads as "
            f"{source.axes.spatial_ndim}-D with {source.channels}; "
            f"say which axis holds its channels, or use another {name}."
        )
