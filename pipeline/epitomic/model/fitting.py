"""Reading images in the way that a given epitome needs."""

from epitomic.errors import InputError
from epitomic.model.epitome import Epitome
from epitomic.model.source import ArrayLike, Source, open_sources


def sources_for(
    epitome: Epitome,
    images: ArrayLike,
    channel_axis: int | None,
    spatial_ndim: int | None,
    mask: ArrayLike | None = None,
) -> list[Source]:
    """Open images, taking what is not given from the epitome: its channels are last."""
    if not isinstance(epitome, Epitome):
        raise InputError(
            f"Pass an Epitome, from learn or load, in place of the {type(epitome).__name__}."
        )
    if channel_axis is None and epitome.expects_channel_axis:
        channel_axis = -1
    spatial_ndim = epitome.spatial_ndim if spatial_ndim is None else spatial_ndim
    sources = open_sources(images, mask, channel_axis, spatial_ndim)
    for source in sources:
        require_fit(source, epitome)
    return sources


def require_fit(source: Source, epitome: Epitome) -> None:
    """Refuse an image of another kind than the epitome describes."""
    if (source.axes.spatial_ndim, source.channels) != (
        epitome.spatial_ndim,
        epitome.image_channels,
    ):
        raise InputError(
            f"The epitome is for {epitome.spatial_ndim}-D images with {epitome.image_channels} "
            f"channel(s), but the image of shape {source.array.shape} reads as "
            f"{source.axes.spatial_ndim}-D with {source.channels}; "
            "say which axis holds its channels, or use another epitome."
        )
