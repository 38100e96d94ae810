"""What the axes and values of an array mean. Readers fill this in and writers store it."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

Color = tuple[int, int, int, int]
Region = tuple[slice, ...]


@dataclass(frozen=True)
class Layout:
    """One letter, pixel size, offset and unit per axis; those left out are 1, 0 and None.

    Units are OME-Zarr's names, such as "micrometer". `colors` maps labels to RGBA bytes.
    `discrete` values, such as coordinates, are not labels but cannot be averaged either.

    >>> Layout("CYX", scale=(1, 0.5, 0.5)).without_channels().scale
    (0.5, 0.5)
    """

    letters: str
    scale: tuple[float, ...] = ()
    translation: tuple[float, ...] = ()
    units: tuple[str | None, ...] = ()
    rgb: bool = False
    labels: bool = False
    colors: Mapping[int, Color] = field(default_factory=dict)
    discrete: bool = False

    def __post_init__(self) -> None:
        for name, default in (("scale", 1.0), ("translation", 0.0), ("units", None)):
            values = tuple(getattr(self, name)) or (default,) * len(self.letters)
            if len(values) != len(self.letters):
                raise ValueError(f"{name} {values} does not fit axes {self.letters}")
            object.__setattr__(self, name, values)

    @property
    def averages(self) -> bool:
        """Whether a pyramid may take means."""
        return not (self.labels or self.discrete)

    def take(self, axes: Sequence[int | None], letters: str | None = None) -> Self:
        """Keep `axes` in that order, renamed to `letters` if given. None is a new axis."""
        if letters is None:
            letters = "".join("I" if axis is None else self.letters[axis] for axis in axes)
        return replace(
            self,
            letters=letters,
            scale=tuple(1.0 if axis is None else self.scale[axis] for axis in axes),
            translation=tuple(0.0 if axis is None else self.translation[axis] for axis in axes),
            units=tuple(None if axis is None else self.units[axis] for axis in axes),
            rgb=self.rgb and ("C", "C") in _renamings(self.letters, axes, letters),
        )

    def color_of(self, label: int) -> Color:
        """A label's own colour, or else a hue far from its neighbours'. Zero is transparent."""
        red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.7, 1))
        return self.colors.get(label, (red, green, blue, 255) if label else (0, 0, 0, 0))

    def without_channels(self) -> Self:
        """The layout of a result with one value per pixel, such as labels."""
        return self.take([axis for axis, letter in enumerate(self.letters) if letter != "C"])

    def with_new_channels(self) -> Self:
        """The layout of a result with channels of its own on the last axis."""
        plain = self.without_channels()
        return plain.take([*range(len(plain.letters)), None], plain.letters + "C")


def _renamings(old: str, axes: Sequence[int | None], new: str) -> list[tuple[str, str]]:
    return [(old[axis], to) for axis, to in zip(axes, new, strict=True) if axis is not None]
