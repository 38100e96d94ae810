"""Which axes of an array are frames, space and channels. Nothing here guesses."""

from dataclasses import dataclass

from epitomic.errors import InputError

Shape = tuple[int, ...]

_LETTERS = "T (time), I (other frames), Z, Y, X and C (channels)"


def by(shape: Shape) -> str:
    return "×".join(map(str, shape))


@dataclass(frozen=True)
class Axes:
    """The reading of an array: leading frames, then `spatial_ndim` axes, channels anywhere."""

    channel_axis: int | None
    spatial_ndim: int

    def split(self, shape: Shape) -> tuple[Shape, Shape, int]:
        """Return the frame shape, the spatial shape and the number of channels."""
        rest = tuple(size for axis, size in enumerate(shape) if axis != self.channel_axis)
        channels = 1 if self.channel_axis is None else shape[self.channel_axis]
        return rest[: -self.spatial_ndim], rest[-self.spatial_ndim :], channels


def resolve_axes(shape: Shape, channel_axis: int | None, spatial_ndim: int | None) -> Axes:
    """Check the two axis arguments against a shape, inferring only what cannot be wrong."""
    if channel_axis is not None and not -len(shape) <= channel_axis < len(shape):
        raise InputError(f"channel_axis={channel_axis} is not an axis of shape {shape}.")
    ndim = len(shape) - (channel_axis is not None)
    if ndim < 1:
        raise InputError(f"An array of shape {shape} has no spatial axis; pass an image.")
    if spatial_ndim is None and ndim > 2:
        channels = "channel_axis=<the axis of its channels>, " if channel_axis is None else ""
        raise InputError(
            f"An array of shape {shape} can be read in several ways: pass {channels}"
            "spatial_ndim=2 for a stack of 2-D frames, or spatial_ndim=3 for a volume."
        )
    spatial_ndim = ndim if spatial_ndim is None else spatial_ndim
    if not 1 <= spatial_ndim <= min(ndim, 3):
        raise InputError(
            f"An array of shape {shape} cannot have {spatial_ndim} spatial axes; "
            f"use between 1 and {min(ndim, 3)}."
        )
    return Axes(None if channel_axis is None else channel_axis % len(shape), spatial_ndim)


@dataclass(frozen=True)
class Lettering:
    """How to turn an array with lettered axes, such as TCZYX, into the library's arguments.

    Drop the axes of length one and put the rest in `order`; `axes` then describes the result.
    """

    order: tuple[int, ...]
    letters: str
    axes: Axes


def read_letters(letters: str, shape: Shape, spatial_ndim: int | None = None) -> Lettering:
    """Read axis letters. Z, Y and X are spatial unless `spatial_ndim` says how many axes are.

    >>> read_letters("TCZYX", (5, 2, 1, 64, 64))
    Lettering(order=(0, 1, 3, 4), letters='TCYX', axes=Axes(channel_axis=1, spatial_ndim=2))
    """
    letters = letters.strip().upper()
    if len(letters) != len(shape):
        raise InputError(f"Axes {letters!r} do not fit shape {shape}; give {len(shape)} letters.")
    if set(letters) - set("TIZYXC") or any(letters.count(name) > 1 for name in "TZYXC"):
        raise InputError(f"Axes {letters!r} must use each of {_LETTERS} at most once.")
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    order = sorted((a for a in kept if letters[a] != "C"), key=lambda a: "TIZYX".index(letters[a]))
    channel_axis = next((at for at, axis in enumerate(kept) if letters[axis] == "C"), None)
    if channel_axis is not None:
        order.insert(channel_axis, kept[channel_axis])
    spatial = sum(letters[axis] in "ZYX" for axis in order)
    if not spatial:
        raise InputError(f"Axes {letters!r} leave shape {shape} no Z, Y or X longer than one.")
    axes = resolve_axes(
        tuple(shape[axis] for axis in order),
        channel_axis,
        spatial if spatial_ndim is None else spatial_ndim,
    )
    return Lettering(tuple(order), "".join(letters[axis] for axis in order), axes)
