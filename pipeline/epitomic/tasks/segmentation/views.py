"""Small epitomes of one measurement at one scale each, and the matches of a block to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter

from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.transfer import Reader
from epitomic.model.epitome import Epitome
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, matcher_of
from epitomic.tasks.segmentation.geometry import geometry_of
from epitomic.tasks.segmentation.pyramid import blur, expand, reduce, shrunk, soften

_STRIDE = 2  # so the patches of a level lie on the cells of the next
_SHARPNESS = 0.4  # neighbouring pixels are not independent, so posteriors are softened
_ITERATIONS = 5
_PIXELS_PER_POSITION = 128  # with fewer, an epitome learns its images by heart
_SURROUND = 2  # the level that a high pass subtracts
_FAINT = 0.02  # a local variance under this is not amplified


def _high_pass(maps: Array) -> Array:
    return np.asarray(maps[:1] - blur(soften(maps[:1]), _SURROUND))


def _contrast(maps: Array) -> Array:
    detail = _high_pass(maps)
    return np.asarray(detail / np.sqrt(blur(detail * detail, _SURROUND + 1) + _FAINT))


def _gradient(maps: Array) -> Array:
    slopes = [np.gradient(maps, axis=axis) for axis in (1, 2, 3) if maps.shape[axis] > 1]
    return np.asarray(np.sqrt(sum((each * each for each in slopes), 0 * maps).sum(0))[None])


MEASUREMENTS: dict[str, Callable[[Array], Array]] = {
    "raw": np.asarray,
    "high-pass": _high_pass,
    "contrast": _contrast,
    "gradient": _gradient,
}
_TURNING = ("raw", "gradient")  # the others keep their direction, which tells textures apart


@dataclass(frozen=True, eq=False)
class View:
    """An epitome of a measurement of the image, shrunk `level` times by half."""

    measurement: str
    level: int
    epitome: Epitome

    @classmethod
    def learn(
        cls, measurement: str, level: int, blocks: Sequence[Array], ndim: int, seed: int
    ) -> "View":
        """Learn from (channel, z, y, x) blocks in standard units."""
        geometry = geometry_of(ndim)
        measured = [
            _measured(each, measurement, level, (geometry.patch,) * ndim) for each in blocks
        ]
        side = (sum(each[..., 0].size for each in measured) / _PIXELS_PER_POSITION) ** (1 / ndim)
        epitome = learn(
            [each if ndim == 3 else each[0] for each in measured],
            shape=int(np.clip(side, 2 * geometry.patch, geometry.epitome)),
            patch_size=geometry.patch,
            n_iter=_ITERATIONS,
            prior="flat",
            transforms="dihedral" if ndim == 2 and measurement in _TURNING else None,
            channel_axis=-1,
            spatial_ndim=ndim,
            rng=seed,
        )
        return cls(measurement, level, epitome)

    @property
    def positions(self) -> int:
        return prod(self.epitome.shape)


def _measured(maps: Array, measurement: str, level: int, patch: tuple[int, ...]) -> Array:
    """Return (z, y, x, channel), padded to centre a patch on each cell of the next level."""
    values = np.moveaxis(MEASUREMENTS[measurement](reduce(maps, level)), 0, 3)
    sides = zip(_margins(patch), values.shape, triple(patch), strict=False)
    margins = [(margin, margin + (size % 2 if side > 1 else 0)) for margin, size, side in sides]
    return np.pad(values, [*margins, (0, 0)], "symmetric")


def _margins(patch: tuple[int, ...]) -> list[int]:
    return [max(0, side - _STRIDE) // 2 for side in triple(patch)]


class Landing:
    """Where the patches of a block land on one view's epitome."""

    def __init__(self, view: View, maps: Array) -> None:
        patch, matcher = view.epitome.patch_size, matcher_of(view.epitome, 0)
        self.view, self._atlas, self._shape = view, matcher.atlas, maps.shape[1:]
        self._stride, self._margins = triple((_STRIDE,) * len(patch)), _margins(patch)
        self._overlap = prod(patch) // prod(self._stride)
        block = matcher.prepare(_measured(maps, view.measurement, view.level, patch))
        self._matches = matcher.match(block, self._stride, QUICK)
        self._matches.tiles.values = np.empty(0, np.float32)  # reading needs no pixels
        self._grid = self._matches.tiles.shape[1:]
        self._posterior = self._matches.posterior(_SHARPNESS)
        self.cells = shrunk(self._grid, 1)

    @cached_property
    def shares(self) -> sparse.csr_array:
        """How much each of `cells`, two levels above the view's, uses each position.

        Every transform of a position covers the same window, so they count as one.
        """
        sides = [min(2, size) for size in self._grid]
        patches = np.arange(prod(self._grid)).reshape(self._grid)
        patches = np.pad(
            patches, [(0, size % by) for size, by in zip(self._grid, sides, strict=True)], "edge"
        )
        patches = patches.reshape(np.ravel([self.cells, sides], "F")).transpose(0, 2, 4, 1, 3, 5)
        shares, mappings = self._ranked(patches.reshape(prod(self.cells), -1))
        return _rows(shares / prod(sides), mappings % self.view.positions, self.view)

    def _ranked(self, patches: Array) -> tuple[Array, Array]:
        """Return the shares and mappings of some patches, with a last axis of ranks."""
        both = (self._posterior, self._matches.ranking.mappings)
        shares, mappings = (each.reshape(-1, each.shape[4]).take(patches, axis=0) for each in both)
        return shares, mappings

    def read_pixels(self, tags: Array) -> Array:
        """Return (pixel of the epitome, value) tags as maps at the view's level."""
        reader = Reader(self._atlas, [tags.reshape(*self._atlas.shape, -1) / self._overlap])
        votes = reader.read(self._matches, np.ones(self._grid, np.float32), _SHARPNESS)
        sizes = shrunk(self._shape, self.view.level)
        inner = tuple(slice(at, at + size) for at, size in zip(self._margins, sizes, strict=True))
        return np.ascontiguousarray(np.moveaxis(votes[inner], 3, 0))

    def carriers(self, points: Array) -> sparse.csr_array:
        """Return `read_pixels` at (axis, point) pixels as a matrix: its transpose writes."""
        stride, patch = np.array(self._stride)[:, None, None], np.array(self._atlas.patch)
        at = ((points >> self.view.level) + np.array(self._margins)[:, None])[..., None]
        cells = at // stride - np.indices(-(-patch // self._stride)).reshape(3, 1, -1)
        inside = ((cells >= 0) & (cells < np.array(self._grid)[:, None, None])).all(0)
        patches = np.ravel_multi_index(tuple(cells), self._grid, "clip")
        offsets = np.ravel_multi_index(tuple(at - cells * stride), self._atlas.pixels.shape)
        shares, mappings = self._ranked(patches)
        shares *= (inside / np.float32(self._overlap))[..., None]
        pixels = self._atlas.pixels.take(self._atlas.corners.take(mappings) + offsets[..., None])
        return _rows(shares, pixels, self.view)


def _rows(values: Array, columns: Array, view: View) -> sparse.csr_array:
    """Return a matrix with a row for each index of the values' first axis."""
    ends = np.arange(len(values) + 1, dtype=np.int32) * prod(values.shape[1:])
    entries = (values.ravel(), columns.astype(np.int32, copy=False).ravel(), ends)
    return sparse.csr_array(entries, shape=(len(values), view.positions))


def collapse(by_level: dict[int, Array], shape: tuple[int, ...]) -> Array:
    """Add maps of several levels onto the pixels."""
    total = by_level[max(by_level)]
    for level in reversed(range(max(by_level))):
        total = expand(total, shrunk(shape, level))
        if level in by_level:
            total += by_level[level]
    return total


def window_means(view: View, values: Array, *, covering: bool = False) -> Array:
    """Average (pixel, value) over each position's window, or over those `covering` a pixel."""
    shape, patch = triple(view.epitome.shape), triple(view.epitome.patch_size)
    origin = [(side - 1) // 2 if covering else -(side // 2) for side in patch]
    means = uniform_filter(
        values.reshape(*shape, -1), (*patch, 1), mode="wrap", origin=[*origin, 0]
    )
    return np.asarray(means.reshape(values.shape))


def pooled(landing: Landing, tags: Array, levels: Sequence[int]) -> dict[int, Array]:
    """Return (position, value) tags as maps at those of some ascending levels that can be made."""
    maps = np.ascontiguousarray((landing.shares @ tags).T).reshape(-1, *landing.cells)
    at, found = landing.view.level + 2, {}
    for level in levels:
        if level >= at:
            found[level] = maps = reduce(maps, level - at)
            at = level
    return found
