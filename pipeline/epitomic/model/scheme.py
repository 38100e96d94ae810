"""The set of mappings: which patches are taken, and how they may lie on the epitome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import Any

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.kernels.atlas import Atlas, atlas_of, sheet_bounds
from epitomic.model.axes import Shape
from epitomic.model.checks import sizes
from epitomic.model.transforms import kernel_matrices, resolve_transforms

MOST_VALUES = 2**23  # over all sheets; learning an epitome that large takes about 3 GB
MOST_PATCH_VALUES = 2**20
MOST_SIZES = 8
OVERLAP = 64  # patches over each pixel are enough; those larger than 8×8 take a coarser grid


def stride_for(sizes: Sequence[Shape]) -> Triple:
    """Return the spacing of patches, on which every piece of a tessellation falls too."""
    overlap, strides = OVERLAP ** (1 / len(sizes[0])), []
    for sides in zip(*sizes, strict=True):
        wanted = max(1, round(sides[0] / overlap))
        common = gcd(*sides) if len(sizes) > 1 else wanted
        strides.append(max(by for by in range(1, wanted + 1) if common % by == 0))
    return triple(tuple(strides))


@dataclass(frozen=True, eq=False)
class Scheme:
    patch_sizes: tuple[Shape, ...]  # largest first
    competing: bool  # whether the smaller sizes tessellate the largest, or stand alone
    transforms: Array
    brightness_invariant: bool

    @classmethod
    def of(
        cls,
        ndim: int,
        patch_size: Any,
        patch_sizes: Any,
        tessellation: Any,
        transforms: Any,
        brightness_invariant: bool,
    ) -> "Scheme":
        """Check the arguments that `learn` and `Epitome` share."""
        lists = {
            "patch_size": None if patch_size is None else [patch_size],
            "patch_sizes": patch_sizes,
            "tessellation": tessellation,
        }
        given = [(name, value) for name, value in lists.items() if value is not None]
        if len(given) != 1:
            raise InputError("Give one of patch_size, patch_sizes and tessellation.")
        name, listed = given[0]
        listed = listed if isinstance(listed, Iterable) else [listed]
        found = {sizes(name, size, ndim) for size in listed}
        if not 1 <= len(found) <= MOST_SIZES:
            raise InputError(f"{name} takes from 1 to {MOST_SIZES} sizes, not {len(found)}.")
        ordered = tuple(sorted(found, key=lambda size: (prod(size), size), reverse=True))
        if name == "tessellation" and np.mod(ordered[0], ordered).any():
            raise InputError(f"Each size of a tessellation must divide the largest, {ordered[0]}.")
        competing = name == "tessellation" and len(ordered) > 1
        return cls(
            ordered, competing, resolve_transforms(transforms, ndim), bool(brightness_invariant)
        )

    @property
    def patches(self) -> list[Triple]:
        return [triple(size) for size in self.patch_sizes]

    @property
    def largest(self) -> Shape:
        """The box that holds a patch of any size."""
        return tuple(map(max, zip(*self.patch_sizes, strict=True)))

    @property
    def groups(self) -> list[slice]:
        """The runs of sizes that explain one set of patches between them."""
        count = len(self.patch_sizes)
        return [slice(0, count)] if self.competing else [slice(i, i + 1) for i in range(count)]

    def atlases(self, shape: Shape) -> list[Atlas]:
        matrices = kernel_matrices(self.transforms)
        return [atlas_of(triple(shape), patch, matrices) for patch in self.patches]

    def index_of(self, patch_size: Any) -> int:
        """Return the number of one of the sizes, by default the smallest."""
        if patch_size is None:
            return len(self.patch_sizes) - 1
        size = sizes("patch_size", patch_size, len(self.patch_sizes[0]))
        if size not in self.patch_sizes:
            raise InputError(f"The epitome's patch sizes are {self.patch_sizes}, not {size}.")
        return self.patch_sizes.index(size)

    def require_practical(self, shape: Shape, channels: int) -> None:
        """Refuse an epitome that cannot hold a patch, or that memory cannot hold."""
        largest = self.largest
        if any(size < side for size, side in zip(shape, largest, strict=True)):
            raise InputError(
                f"An epitome of size {shape} is smaller than a patch, {largest}; enlarge it."
            )
        too_large = (
            channels * prod(shape) > MOST_VALUES or channels * prod(largest) > MOST_PATCH_VALUES
        )
        if too_large or channels * self._sheet_pixels(shape, largest) > MOST_VALUES:
            raise InputError(
                f"An epitome of size {shape} with patches of {largest}, {channels} channel(s) and "
                f"{len(self.transforms)} transform(s) is too large for memory; keep their product "
                f"under {MOST_VALUES:,} values, and a patch under {MOST_PATCH_VALUES:,}."
            )

    def _sheet_pixels(self, shape: Shape, patch: Shape) -> int:
        matrices = kernel_matrices(self.transforms)
        sheets = [sheet_bounds(triple(shape), triple(patch), matrix)[1] for matrix in matrices]
        return len(sheets) * prod(np.max(sheets, axis=0).tolist())
