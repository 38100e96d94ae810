"""Crops of an image as (z, y, x, channel) blocks, for tasks that learn as they go."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array, Triple, corners, triple
from epitomic.kernels.search import Matches
from epitomic.kernels.sweep import Effort
from epitomic.model.axes import Shape
from epitomic.model.epitome import Epitome
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, Matcher, matcher_of
from epitomic.model.pages import Pages
from epitomic.model.source import Source
from epitomic.progress import report

_MOST_CHANNELS = 32
_PIXELS_PER_POSITION = 6
_MOST_POSITIONS = 64**2
_ITERATIONS = 5  # more would blend the crops that an epitome starts from, for no gain here
_PER_SIDE = 4  # patches that are matched within a patch's side
_OUTLIERS = 0.05  # percent at each end that do not count towards the spread
_PLENTY = 2**15  # pixels, to find a palette from
_FARTHEST = 1e6  # spreads from the centre; keeps squares finite


def require_intensities(epitome: Epitome | None, channels: int) -> None:
    """Refuse pixels that cannot be predicted as real numbers, one plane at a time."""
    if epitome and (epitome.measurement.name != "raw" or epitome.density.name == "categorical"):
        raise InputError(
            "Pixels are predicted by an epitome of raw intensities; pass one, or none."
        )
    if channels > _MOST_CHANNELS:
        raise InputError(
            f"Up to {_MOST_CHANNELS} channels can be predicted, not {channels}; "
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


def draw_firsts(crops: Sequence[Array], patch: Triple, count: int) -> list[Array]:
    """Return for each crop the first corners of its share of about `count` random patches."""
    grids, rng = [corners(crop.shape[:3], patch) for crop in crops], np.random.default_rng(0)
    share = count / sum(map(prod, grids))
    return [np.argwhere(rng.random(grid) < share) for grid in grids]


def learn_quickly(crops: Sequence[Array], patch: Shape) -> Epitome:
    """Return a small epitome of some crops."""
    images = [crop.reshape(crop.shape[3 - len(patch) :]) for crop in crops]
    positions = min(sum(map(count_known, crops)) / _PIXELS_PER_POSITION, _MOST_POSITIONS)
    sides = max(2, (positions / prod(patch)) ** (1 / len(patch)))
    return learn(
        images,
        shape=tuple(round(sides * side) for side in patch),
        patch_size=patch,
        n_iter=_ITERATIONS,
        channel_axis=-1,
        spatial_ndim=len(patch),
    )


def finest_matcher(epitome: Epitome) -> Matcher:
    return matcher_of(epitome, len(epitome.patch_sizes) - 1)


def match_sparsely(
    matcher: Matcher, crop: Array, sweeps: Sequence[Effort] = QUICK
) -> tuple[Array, Matches]:
    """Return the crop, mirrored as far as a coarse grid of patches needs, and their matches."""
    patch = matcher.atlas.patch
    stride = triple(tuple(max(1, side // _PER_SIDE) for side in patch))
    size = np.maximum(crop.shape[:3], patch)
    extra = size + (patch - size) % stride - crop.shape[:3]
    block = np.pad(crop, [*((0, each) for each in extra), (0, 0)], "symmetric")
    return block, matcher.match(matcher.prepare(block), stride, sweeps)


def landings(epitome: Epitome, crop: Array, patch: Triple, firsts: Array) -> Array:
    """Return (patch, rank): the best mappings at the middle of some patches of any size."""
    matcher = finest_matcher(epitome)
    _, matches = match_sparsely(matcher, crop)
    mappings = matches.ranking.mappings[0]
    places = (firsts + np.subtract(patch, matcher.atlas.patch) // 2) // matches.tiles.stride
    return np.asarray(mappings[*places.clip(0, np.subtract(mappings.shape[:3], 1)).T])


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
        values = np.where(low < high, values.clip(low, high), values) - centre
        values -= values.mean(0)
        _, variances, axes = np.linalg.svd(values.T @ values / len(values))
        return cls(centre, axes.T, float(np.sqrt(variances[0])) or 1.0, is_positive)

    def planes(self, values: Array) -> Array:
        """Return (z, y, x, channel) values as (plane, z, y, x)."""
        planes = np.tensordot(self.axes / self.spread, values - self.centre, (0, 3))
        return planes.clip(-_FARTHEST, _FARTHEST).astype(np.float32)

    def change(self, planes: Array) -> Array:
        """Return a change of the planes as one of the values."""
        return np.tensordot(planes, self.axes * self.spread, (0, 1))
