"""Crops of an image as (z, y, x, channel) blocks, for tasks that learn as they go."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.components import main_components
from epitomic.model.epitome import Epitome
from epitomic.model.pages import Pages
from epitomic.model.source import Source
from epitomic.progress import report

_MOST_CHANNELS = 32
_OUTLIERS = 0.05  # percent at each end that do not count towards the spread
_PLENTY = 2**15  # pixels, to find a palette from
_FARTHEST = 1e6  # spreads from the centre; keeps squares finite


def require_intensities(epitome: Epitome) -> None:
    if epitome.measurement.name != "raw" or epitome.density.name == "categorical":
        raise InputError("Only an epitome of raw intensities can restore pixels; pass such a one.")


def require_few_channels(source: Source) -> None:
    if source.channels > _MOST_CHANNELS:
        raise InputError(
            f"Up to {_MOST_CHANNELS} channels can be predicted, not {source.channels}; "
            "check which axis holds the channels."
        )


def draw_crops(sources: Sequence[Source], least: Shape, pixels: int) -> list[Array]:
    """Return random crops with that many known pixels, or all that there are.

    They overlap so that none is under the `least` size, unless its image is.
    """
    pixels //= max(1, sources[0].channels // 3)
    smallest = np.min([least, *(source.space for source in sources)], axis=0)
    pages, crops, known = Pages(sources, tuple(map(int, smallest))), [], 0.0
    for number in np.random.default_rng(0).permutation(len(pages)):
        report("Sampling", known / pixels)
        crop = pages.read(number)
        if count := count_known(crop):
            crops.append(crop)
            known += max(count, crop[..., 0].size / 4)  # bounds the memory of sparse crops
        if known >= pixels:
            break
    if not crops:
        raise InputError("Every pixel is masked, NaN or infinite; leave some to learn from.")
    return crops


def count_known(crop: Array) -> int:
    return int(np.count_nonzero(~np.isnan(crop[..., 0])))


@dataclass(frozen=True)
class Palette:
    """Turns channels into uncorrelated float32 planes, of which the first has a variance of one."""

    centre: Array
    axes: Array  # (channel, plane), orthonormal
    spread: float
    is_positive: bool  # whether no value was under zero

    @classmethod
    def of(cls, crops: Sequence[Array]) -> "Palette":
        values = np.concatenate([crop[~np.isnan(crop[..., 0])] for crop in crops])
        values, is_positive = values[:: 1 + len(values) // _PLENTY], bool(values.min() >= 0)
        low, centre, high = np.percentile(values, [_OUTLIERS, 50, 100 - _OUTLIERS], axis=0)
        variances, axes = main_components(np.where(low < high, values.clip(low, high), values))
        return cls(centre, axes, float(np.sqrt(variances[0])) or 1.0, is_positive)

    def planes(self, values: Array) -> Array:
        """Return (z, y, x, channel) values as (plane, z, y, x)."""
        planes = np.tensordot(self.axes / self.spread, values - self.centre, (0, 3))
        return planes.clip(-_FARTHEST, _FARTHEST).astype(np.float32)

    def change(self, planes: Array) -> Array:
        """Return a change of the planes as one of the values."""
        return np.tensordot(planes, self.axes * self.spread, (0, 1))
