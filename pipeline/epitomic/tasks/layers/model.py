"""What is learned of two layers, and saved to be applied to other images."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.model.archive import write_archive
from epitomic.model.axes import by
from epitomic.model.epitome import Epitome

_MOST_POSITIONS = 128 * 128
_LARGEST_PATCH = 32
_MOST_CHANNELS = 64
_MOST_SHRINK = 4096.0
_FARTHEST = 1e30


@dataclass(frozen=True, eq=False)
class LayerModel:
    """The epitomes of the first paper's Figure 5.

    Attributes
    ----------
    front, back
        The 2-D appearance epitomes, with the same patch sizes. Where the layers share an epitome,
        these differ only in their priors, from which `affinity` follows.
    shape
        The epitome of the alpha, if one was learned.
    colors
        If given, a (channels + 1, epitome channels) matrix: the epitomes describe
        `pixel @ colors[:-1] + colors[-1]`. Otherwise they are in the images' own units.
    shrink
        How many pixels of an image make one of the appearance epitomes', along each axis.
    """

    kind: ClassVar[str] = "layers"
    spatial_ndim: ClassVar[int] = 2

    front: Epitome
    back: Epitome
    shape: Epitome | None = None
    colors: Array | None = None
    shrink: float = 1.0

    def __post_init__(self) -> None:
        for epitome in self._epitomes().values():
            _require_plain(epitome)
        front, back, colors = self.front, self.back, self.colors
        if (front.patch_sizes, front.channels) != (back.patch_sizes, back.channels):
            raise InputError("Both layers' epitomes must have the same patch sizes and channels.")
        if self.shape is not None and self.shape.channels != 1:
            raise InputError("A shape epitome must have one channel.")
        if colors is not None and not (
            colors.dtype.kind == "f"
            and colors.shape[1:] == (front.channels,)
            and len(colors) > 1
            and (np.abs(colors) < _FARTHEST).all()
        ):
            raise InputError("colors must be a finite matrix with a column for each channel.")
        if not 1 <= self.shrink <= _MOST_SHRINK:
            raise InputError(f"shrink must be from 1 to {_MOST_SHRINK:g}, not {self.shrink}.")

    @property
    def image_channels(self) -> int:
        return self.front.channels if self.colors is None else len(self.colors) - 1

    @property
    def expects_channel_axis(self) -> bool:
        return self.image_channels > 1

    def save(self, path: str | PathLike[str]) -> None:
        """Write one self-contained file, atomically. `epitomic.load` reads it."""
        header: dict[str, Any] = {"shrink": float(self.shrink)}
        arrays = {} if self.colors is None else {"colors": self.colors}
        for name, epitome in self._epitomes().items():
            settings, own = epitome.to_archive(f"{name}_")
            header, arrays = header | settings, arrays | own
        write_archive(path, self.kind, header, arrays)

    @classmethod
    def from_archive(cls, header: dict[str, Any], arrays: dict[str, Array]) -> "LayerModel":
        """Undo `save`."""
        front, back = (Epitome.from_archive(header, arrays, name) for name in ("front_", "back_"))
        has_shape = "shape_settings" in header
        shape = Epitome.from_archive(header, arrays, "shape_") if has_shape else None
        return cls(front, back, shape, arrays.get("colors"), float(header["shrink"]))

    def describe(self) -> list[str]:
        """Return a few lines about it."""
        return [f"layer model for 2-D images with {self.image_channels} channel(s)"] + [
            f"{name}: epitome of {by(each.shape)}, patches of {by(each.patch_sizes[0])}"
            for name, each in self._epitomes().items()
        ]

    def _epitomes(self) -> dict[str, Epitome]:
        named = {"front": self.front, "back": self.back, "shape": self.shape}
        return {name: epitome for name, epitome in named.items() if epitome is not None}


def _require_plain(epitome: Epitome) -> None:
    plain = (epitome.spatial_ndim, epitome.density.name, epitome.measurement.name)
    if plain != (2, "gaussian", "raw") or epitome.brightness_invariant or epitome.tessellation:
        raise InputError("A layer model holds plain 2-D epitomes of Gaussian pixels.")
    if (
        epitome.prior.size * len(epitome.transforms) > _MOST_POSITIONS
        or max(epitome.scheme.largest) > _LARGEST_PATCH
        or epitome.channels > _MOST_CHANNELS
    ):
        raise InputError(
            f"A layer model's epitomes have at most {_MOST_POSITIONS:,} positions, "
            f"{_MOST_CHANNELS} channels and patches {_LARGEST_PATCH} wide."
        )
