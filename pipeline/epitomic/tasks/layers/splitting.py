"""Finding the mask from which the paper's updates start. From white noise they find none.

Strokes are 1 for the front, -1 for the back and otherwise 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod, sqrt

import numpy as np
from scipy import ndimage

from epitomic.kernels.arrays import Array
from epitomic.progress import report
from epitomic.tasks.layers.cut import cut, usual_contrast
from epitomic.tasks.layers.geodesic import Terrain
from epitomic.tasks.layers.grids import decided, enlarged, shrink_to, shrunk, shrunk_strokes
from epitomic.tasks.layers.guide import Guide
from epitomic.tasks.layers.palette import sharpest_split
from epitomic.tasks.layers.placement import Placement
from epitomic.tasks.layers.textures import Windows

WEAK = "The split is weak; a stroke on the front and one on the back would help."

_ROUNDS = 4
_SHARP, _SHARP_IF_STROKED = 20.0, 15.0  # the least score of a split by colour
_CERTAIN, _LIKELY, _POSSIBLE = (
    0.97,
    0.7,
    0.5,
)  # how much of the affinity a split by texture explains
_CLEAR_LEAD, _SLIGHT_LEAD = 0.22, 0.15
_AGREED = 0.95  # of the strokes
_PIECES = 5  # of one size, which make a mask scattered
_CELLS = 16_000  # on which strokes are spread
_SMOOTHNESS, _FLOOR, _CONTRAST = 0.9, 0.03, 0.7  # of the cut on those
_NEARNESS = 0.4  # the weight of which stroke is nearer, against that of the affinity
_RIM = 1.5  # the price of each cell of the front at the image's border
_RIM_FARTHER = 0.4  # than a stroke, as a share of its usual distance from the front's strokes
_KEEP = 0.3  # the weight of the cells' mask when pixels are cut
_THIN = 0.25  # the smoothness of a split by colour
_CORRECTED = 0.05  # of the image's side: how far over average ground a correction is felt


@dataclass(frozen=True)
class Split:
    mask: Array
    guide: Guide
    note: str = ""

    def swapped(self) -> "Split":
        return Split(~self.mask, self.guide.swapped(), self.note)


class Splitter:
    """Splits one (y, x, channel) image, and calls `show` with each mask on the way."""

    def __init__(
        self, image: Array, placement: Placement, strokes: Array, show: Callable[[Array], object]
    ) -> None:
        self._image, self._placement, self._strokes, self._show = image, placement, strokes, show
        self._windows, self._by = Windows(placement), shrink_to(placement.shape, _CELLS)

    def unaided(self, rng: np.random.Generator) -> Split:
        """Split by texture or by colour. The front is what is smaller and less at the border."""
        mask, lead = self._windows.slowest_split()
        split = self._settled(mask ^ _is_behind(mask), self._windows.guide)
        explained = self._windows.explained(split.guide, split.mask)
        mask, score = sharpest_split(self._image, self._strokes, rng)
        if score > _SHARP and explained < _CERTAIN:
            return self._by_color(mask ^ _is_behind(mask))
        is_weak = explained < _LIKELY or (lead < _SLIGHT_LEAD and explained < _CERTAIN)
        split = replace(split, note=WEAK if is_weak else "")
        return split.swapped() if _is_behind(split.mask) else split

    def stroked(self, rng: np.random.Generator) -> Split:
        """Take a clear unaided split if the strokes bear it out, and else spread the strokes."""
        mask, lead = self._windows.slowest_split()
        if lead > _CLEAR_LEAD and (side := self._agreement(mask)):
            split = self._settled(mask ^ (side < 0), self._windows.guide)
            if self._windows.explained(split.guide, split.mask) > _POSSIBLE:
                return split
        mask, score = sharpest_split(self._image, self._strokes, rng)
        if score > _SHARP_IF_STROKED and _is_scattered(mask):
            return self._by_color(mask)
        return self._spread()

    def corrected(self, earlier: Array) -> Split:
        """Go on from a mask, which gives way around the strokes that contradict it."""
        by, strokes = self._by, self._strokes
        bias, terrain = (earlier - np.float32(0.5)), Terrain(shrunk(self._image, by))
        reach = _CORRECTED * sqrt(prod(earlier.shape)) / by
        for side, wrong in ((1, ~earlier), (-1, earlier)):
            if (seeds := shrunk((strokes == side) & wrong, by) > 0).any():
                nearness = np.exp(-terrain.distance(seeds) / reach)
                bias += 3 * side * wrong * enlarged(nearness, by, earlier.shape)
        start = decided(bias, strokes) > 0
        return self._settled(start, self._fit_for(earlier), bias)

    def _fit_for(self, mask: Array) -> Callable[[Array], Guide]:
        """Return the way of finding guides that suits a mask like this."""
        guide = self._windows.guide(mask)
        rivals = [guide, self._counted(mask)]
        none = np.zeros_like(self._strokes)
        texture, color = (
            (each.split(self._placement, self._image, none) == mask).mean() for each in rivals
        )
        return self._windows.guide if texture > color else self._counted

    def _counted(self, mask: Array, smoothness: float = _THIN) -> Guide:
        affinity = self._placement.counted_affinity(mask, ~mask)
        return Guide(self._placement.epitome, affinity, smoothness, _FLOOR)

    def _settled(
        self, mask: Array, fit: Callable[[Array], Guide], bias: Array | float = 0
    ) -> Split:
        """Alternate between the affinity map and the mask."""
        for done in range(_ROUNDS - 1):
            self._tell(mask, done)
            mask = fit(mask).split(self._placement, self._image, self._strokes, bias)
        return Split(mask, fit(mask))

    def _by_color(self, mask: Array) -> Split:
        guide = self._counted(mask)
        mask = guide.split(self._placement, self._image, self._strokes, mask - 0.5)
        return Split(mask, guide)

    def _agreement(self, mask: Array) -> int:
        """Return 1 if the strokes lie where a mask has them, -1 if the other way round, or 0."""
        sides = [side for side in (1, -1) if (self._strokes == side).any()]
        right = np.mean([(mask[self._strokes == side] == (side > 0)).mean() for side in sides])
        return int(right > _AGREED) - int(right < 1 - _AGREED)

    def _spread(self) -> Split:
        """Start from which stroke is nearer, and let the affinity map move the boundary."""
        by, shape = self._by, self._placement.shape
        image, placement = shrunk(self._image, by), self._placement.pooled(by)
        strokes = shrunk_strokes(self._strokes, by)
        seeds, rim = [shrunk(self._strokes == side, by) > 0 for side in (1, -1)], _rim(strokes)
        nearness = _nearness(Terrain(image), *seeds, rim)
        bias = _NEARNESS * nearness - _RIM * rim
        front, back = nearness.clip(0) ** 2, nearness.clip(None, 0) ** 2
        for done in range(_ROUNDS):
            evidence = placement.read(placement.counted_affinity(front, back)) + bias
            front = _held(_cut_at_edges(decided(evidence, strokes), image), strokes)
            back = ~front
            self._tell(mask := enlarged(front, by, shape) > 0.5, done)
        guide = self._counted(mask, _SMOOTHNESS * by)
        bias = enlarged(_NEARNESS * nearness + _KEEP * (front - 0.5), by, shape)
        evidence = self._placement.read(guide.affinity) + bias
        mask = _cut_at_edges(decided(evidence, self._strokes), self._image)
        return Split(_held(mask, self._strokes), guide)

    def _tell(self, mask: Array, done: int) -> None:
        report("Splitting", done / _ROUNDS)
        self._show(mask)


def _cut_at_edges(evidence: Array, image: Array) -> Array:
    contrast = _CONTRAST * usual_contrast(image)
    return cut(evidence, image, smoothness=_SMOOTHNESS, floor=_FLOOR, contrast=contrast)


def _nearness(terrain: Terrain, front: Array, back: Array, rim: Array) -> Array:
    """Return from 1 on the front's strokes to -1 on the back's.

    A layer without strokes is taken to hold what lies farthest from the other's.
    """
    if not front.any():
        return -_nearness(terrain, back, front, rim & False)
    to_front = terrain.distance(front)
    if not back.any():
        back = to_front >= np.quantile(to_front, 0.7)
    to_back = terrain.distance(back)
    if rim.any():
        to_back = np.minimum(
            to_back, terrain.distance(rim) + _RIM_FARTHER * np.median(to_front[rim])
        )
    return np.asarray((to_back - to_front) / (to_back + to_front + 1e-9))


def _border(shape: tuple[int, ...]) -> Array:
    border = np.ones(shape, bool)
    border[1:-1, 1:-1] = False
    return border


def _rim(strokes: Array) -> Array:
    """Return the image's border, which is likely behind unless the front's strokes are outer."""
    depth = ndimage.distance_transform_cdt(~_border(strokes.shape))
    front, back = (depth[strokes == side].mean() if side in strokes else 0 for side in (1, -1))
    return _border(strokes.shape) & (front >= back)


def _held(mask: Array, strokes: Array) -> Array:
    """Return the pieces of the front that hold a stroke, if any do."""
    pieces = ndimage.label(mask, np.ones((3, 3)))[0]
    held = np.isin(pieces, pieces[strokes > 0]) & mask
    return held if held.any() else mask


def _is_scattered(mask: Array) -> bool:
    """Whether a mask is a fence or many grains, which a stroke could not be spread over."""
    pieces = [np.bincount(ndimage.label(side)[0].ravel())[1:] for side in (mask, ~mask)]
    return any(sizes.sum() ** 2 > _PIECES * np.square(sizes).sum() for sizes in pieces)


def _is_behind(mask: Array) -> bool:
    return bool(mask.mean() + mask[_border(mask.shape)].mean() > 1)
