"""Everything that is learned without labels, and what it makes of one block of an image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.source import Region, Source, region_at
from epitomic.tasks.segmentation import shades
from epitomic.tasks.segmentation.geometry import geometry_of
from epitomic.tasks.segmentation.levels import Leveller, standardised
from epitomic.tasks.segmentation.pyramid import filled
from epitomic.tasks.segmentation.views import Landing, View

MOST_COMPONENTS = 8
_NEGLIGIBLE = 1e-4  # of the main component's variance
_PLENTY = 2**14  # pixels of a block, to find the components from


@dataclass(frozen=True, eq=False)
class Optics:
    leveller: Leveller
    mixing: Array  # (component, channel): the first is the grey that most measurements use
    views: tuple[View, ...]
    spatial_ndim: int

    def levels(self, source: Source, frame: Shape) -> Array:
        return self.leveller.levels(source, region_at(frame))

    def look(self, values: Array, levels: Array, region: Region) -> "Sight":
        return Sight(self.maps(values, levels, region), self.spatial_ndim)

    def maps(self, values: Array, levels: Array, region: Region) -> Array:
        """Return a block as (component, z, y, x), given the levels of its whole frame."""
        planes = region[-3] if self.spatial_ndim == 3 else slice(None)
        channels = np.moveaxis(standardised(values, levels[planes]), 3, 0)
        return filled(np.einsum("kc,czyx->kzyx", self.mixing, channels.astype("f4", order="C")))


def main_components(blocks: Sequence[Array]) -> Array:
    """Return the `mixing` for some (channel, z, y, x) blocks: grey kept as RGB needs one row."""
    pixels = [block.reshape(len(block), -1)[:, :: 1 + block[0].size // _PLENTY] for block in blocks]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(np.hstack(pixels), bias=True)))
    count = np.clip((variances > _NEGLIGIBLE * variances[-1]).sum(), 1, MOST_COMPONENTS)
    kept = axes.T[::-1][:count] * np.where(axes[:, -1].sum() < 0, -1, 1)
    return np.asarray(kept / np.abs(kept[0]).sum(), np.float32)


class Sight:
    """A block's matches and measurements, each made when first needed. No stroke changes them."""

    def __init__(self, maps: Array, ndim: int) -> None:
        self.maps, self._levels = maps, geometry_of(ndim).shades
        self.described: dict[int, Array] = {}  # by level, once a study has asked
        self._landings: dict[View, Landing] = {}

    def anywhere(self, count: int) -> Array:
        """Return (axis, point) pixels from all over the block."""
        shape = np.array(self.maps.shape[1:])[:, None]
        return np.asarray(np.random.default_rng(0).integers(shape, size=(3, count)))

    def landing(self, view: View) -> Landing:
        if view not in self._landings:
            self._landings[view] = Landing(view, self.maps)
        return self._landings[view]

    @cached_property
    def _tones(self) -> Array:
        return shades.tones(self.maps, self._levels)

    @cached_property
    def _details(self) -> Array:
        return shades.details(self.maps, self._levels)

    def shades(self, level: int) -> Array:
        """Return the inputs of the network that works at level 0 or 1."""
        return self._details if level else self._tones
