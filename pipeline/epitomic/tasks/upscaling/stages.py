"""The maps from a coarse pixel's neighbours to the fine pixels inside it.

Arrays are (plane, z, y, x), and the first plane decides which map a pixel gets.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from epitomic.kernels.arrays import Array, triple
from epitomic.kernels.threads import parallel_map, split
from epitomic.model.axes import Shape
from epitomic.model.epitome import Epitome
from epitomic.model.groups import regions_of
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, Matcher, matcher_of
from epitomic.tasks.upscaling.geometry import Geometry
from epitomic.tasks.upscaling.maps import mapped, moments_of

_WIDE = {1: 9, 2: 7, 3: 5}  # the side of the first map's context
_NEAR = {1: 7, 2: 5, 3: 3}  # that of the maps of an epitome's regions
_CLOSE = {1: 5, 2: 3, 3: 1}  # and that in which they also see the estimate so far
_BRIGHTEST = 3  # spreads from the centre, beyond which powers of a value stop growing
_FAINT = 0.01  # the variance of detail that levelling no longer brings up
_PRIOR_PIXELS = 300  # examples that hold the first map to a spline
_REGIONS = 64
_SHARPNESS = 0.05  # of the posterior, since a patch's pixels are not really independent
_ITERATIONS = 3
_SOME = 8  # examples that stand for all, to learn an epitome from
_SOME_SIDE = {1: 4096, 2: 64, 3: 24}  # and the side of the crops taken from them
_SPARSELY = 3
_BATCHES = 8
_TINY = 1e-6


class Pair(NamedTuple):
    """An example. Only the fine image may have gaps."""

    coarse: Array
    fine: Array
    half: Array  # in which half of its crop each coarse x lies, however the crop is turned


@dataclass(frozen=True)
class FirstMap:
    """One map for all pixels: a cubic spline, corrected by a polynomial of least squares."""

    geometry: Geometry
    matrices: Array  # (plane, term, pixel of a block)

    @classmethod
    def of(
        cls, geometry: Geometry, pairs: Sequence[Pair], planes: int, caution: float
    ) -> "FirstMap":
        spline = geometry.interpolation(_WIDE[len(geometry.factors)])
        count = _terms(geometry, np.zeros((1, 1, 1), np.float32)).shape[1]
        matrices = np.zeros((planes, count, spline.shape[1]), np.float32)

        def moments(plane: int, pair: Pair) -> Array:
            x = _terms(geometry, pair.coarse[plane])
            detail = geometry.blocks(pair.fine[plane]) - pair.coarse[plane, ..., None]
            y = detail.reshape(len(x), -1) - x[:, : len(spline)] @ spline
            return _products(x, y)

        used = len(spline) if caution else count  # powers do not carry over to another scale
        rows = sum(pair.coarse[0].size for pair in pairs)
        for plane in range(planes if pairs else 0):
            sums = np.asarray(sum(parallel_map(partial(moments, plane), pairs)))
            gram, cross = np.split(sums, [count], axis=1)
            gram = gram * (1 + _PRIOR_PIXELS / rows) + _TINY * (1 + gram.trace()) * np.eye(count)
            if caution:
                gram += caution * rows * _fine_moments(geometry, pairs, plane)
            matrices[plane, :used] = np.linalg.solve(gram[:used, :used], cross[:used])
        matrices[:, : len(spline)] += spline
        return cls(geometry, matrices)

    def estimate(self, coarse: Array) -> Array:
        planes = []
        for plane, matrix in zip(coarse, self.matrices, strict=True):
            detail = (_terms(self.geometry, plane) @ matrix).reshape(*plane.shape, -1)
            planes.append(self.geometry.joined(detail + plane[..., None]))
        return np.stack(planes)


@dataclass(frozen=True)
class View:
    """An epitome of estimates, which sorts blocks by what surrounds them."""

    geometry: Geometry
    epitome: Epitome
    matcher: Matcher
    levelled: bool

    @classmethod
    def of(
        cls, geometry: Geometry, estimates: Sequence[Array], patch: Shape, levelled: bool, seed: int
    ) -> "View":
        some = _some([each[0] for each in estimates], patch, seed)
        some = [_levelled(geometry, each) for each in some] if levelled else some
        side = round(_REGIONS ** (1 / len(patch)))
        epitome = learn(
            [each.reshape(each.shape[-len(patch) :]) for each in some],
            shape=tuple(max(side, each * 3 // 2) for each in patch),
            patch_size=patch,
            n_iter=_ITERATIONS,
            spatial_ndim=len(patch),
            rng=seed,
        )
        return cls(geometry, epitome, matcher_of(epitome, 0), levelled)

    def regions(self, estimate: Array) -> tuple[Array, Array]:
        """Return (pixel, rank): where the patch around each block lands, and how probably."""
        seen = _levelled(self.geometry, estimate[0]) if self.levelled else estimate[0]
        margins = np.subtract(self.matcher.atlas.patch, self.geometry.scale)[:, None] // 2
        block = self.matcher.prepare(np.pad(seen, margins, "symmetric")[..., None])
        matches = self.matcher.match(block, self.geometry.scale, QUICK)
        mappings = matches.ranking.mappings.reshape(matches.best.size, -1)
        shares = matches.posterior(_SHARPNESS).reshape(mappings.shape)
        table = regions_of(self.epitome, np.arange(self.epitome.mean.size), _REGIONS)
        return table.astype(np.uint8)[mappings], shares


@dataclass(frozen=True)
class Correction:
    """A map at each region of an epitome, for what estimates miss there."""

    view: View
    matrices: Array  # (plane, region, feature, pixel of a window)

    @classmethod
    def fitted(
        cls,
        view: View,
        pairs: Sequence[Pair],
        estimates: Sequence[Array],
        fit: Callable[[Array], Array],
    ) -> "Correction":
        """Fit the maps, and correct the examples' own estimates in place."""
        labels = [regions[:, 0] for regions, _ in parallel_map(view.regions, estimates)]
        matrices = [
            _fit_and_correct(
                view.geometry, pairs, [e[plane] for e in estimates], labels, plane, fit
            )
            for plane in range(len(estimates[0]))
        ]
        return cls(view, np.stack(matrices))

    def correct(self, coarse: Array, estimate: Array) -> None:
        """Improve an estimate in place, with each pixel's maps weighed by its posterior."""
        geometry, (regions, shares) = self.view.geometry, self.view.regions(estimate)
        for plane, fine, matrices in zip(coarse, estimate, self.matrices, strict=True):
            features = _features(geometry, plane, fine)
            ranks = zip(regions.T, shares.T, strict=True)
            change = sum(mapped(features * share[:, None], matrices, at) for at, share in ranks)
            fine += geometry.blended(np.asarray(change), plane.shape)


def _fit_and_correct(
    geometry: Geometry,
    pairs: Sequence[Pair],
    estimates: Sequence[Array],
    labels: Sequence[Array],
    plane: int,
    fit: Callable[[Array], Array],
) -> Array:
    """Return one plane's maps. Pairs go in fixed batches, so that sums ignore the cores."""
    batches = [range(len(pairs))[batch] for batch in split(len(pairs), _BATCHES)]

    def measure(batch: range) -> tuple[Array, Array]:
        x = [_features(geometry, pairs[at].coarse[plane], estimates[at]) for at in batch]
        y = [geometry.windows(pairs[at].fine[plane] - estimates[at]) for at in batch]
        halves = [np.resize(pairs[at].half, len(labels[at])) for at in batch]
        keys = [labels[at] + _REGIONS * half for at, half in zip(batch, halves, strict=True)]
        features = np.concatenate(x)
        sums = moments_of(features, np.concatenate(y), np.concatenate(keys), 2 * _REGIONS)
        return features, sums.reshape(2, _REGIONS, *sums.shape[1:])

    def correct(batch_and_features: tuple[range, Array]) -> None:
        batch, features = batch_and_features
        changes = mapped(features, matrices, np.concatenate([labels[at] for at in batch]))
        for at in batch:
            own, changes = np.split(changes, [len(labels[at])])
            estimates[at][...] += geometry.blended(own, pairs[at].coarse.shape[1:])

    features, moments = zip(*parallel_map(measure, batches), strict=True)
    matrices = fit(np.asarray(sum(moments)))
    list(parallel_map(correct, zip(batches, features, strict=True)))
    return matrices


def _terms(geometry: Geometry, coarse: Array) -> Array:
    """Return (pixel, term): steps to neighbours, and their powers; all zero where it is flat."""
    wide = geometry.contexts(coarse, _WIDE[len(geometry.factors)]).T - coarse.ravel()
    close = geometry.contexts(coarse.clip(-_BRIGHTEST, _BRIGHTEST), 3).T
    own = close[len(close) // 2]
    steps = np.delete(close, len(close) // 2, 0) - own
    squares = steps * steps
    powers = [steps * own, steps * (own * own), squares, squares * own, squares * steps]
    return np.concatenate([wide, *powers]).T


def _features(geometry: Geometry, coarse: Array, estimate: Array) -> Array:
    """Return (pixel, feature): neighbours, their squares, the estimate's slopes, and a one."""
    ndim = len(geometry.factors)
    parts = [
        geometry.contexts(coarse, _NEAR[ndim]),
        geometry.contexts(coarse.clip(-_BRIGHTEST, _BRIGHTEST) ** 2 / 4, _CLOSE[ndim]),
        *(geometry.contexts(slope, _CLOSE[ndim]) for slope in geometry.slopes(estimate)),
        np.ones((coarse.size, 1), np.float32),
    ]
    return np.ascontiguousarray(np.concatenate(parts, axis=1))


def _levelled(geometry: Geometry, fine: Array) -> Array:
    """Return the detail at an even strength, so that faint and strong edges match alike."""
    sides = [triple(tuple(max(by, 2) // 2 * 2 * n + 1 for by in geometry.factors)) for n in (1, 2)]
    detail = fine - ndimage.uniform_filter(fine, sides[0])
    power = ndimage.uniform_filter(detail * detail, sides[1])
    return np.asarray(detail / np.sqrt(np.abs(power) + _FAINT))


def _some(images: Sequence[Array], least: Shape, seed: int) -> list[Array]:
    """Return small crops of a few (z, y, x) images, and others for each seed."""
    rng, crops = np.random.default_rng(seed), []
    sides = triple(tuple(max(_SOME_SIDE[len(least)], 2 * side) for side in least))
    for at in rng.permutation(len(images))[:_SOME]:
        first = rng.integers(np.subtract(images[at].shape, sides).clip(0) + 1)
        crops.append(images[at][tuple(map(slice, first, first + sides))])
    return crops


def _products(x: Array, y: Array) -> Array:
    """Return (term, term or value) sums over the rows without gaps."""
    known = ~np.isnan(y.sum(1))
    x, y = (x, y) if known.all() else (x[known], y[known])
    return np.hstack([x.T @ x, x.T @ y], dtype=np.float64)


def _fine_moments(geometry: Geometry, pairs: Sequence[Pair], plane: int) -> Array:
    """Return those of the first map's terms in the examples' fine images."""
    x = np.concatenate([_terms(geometry, pair.fine[plane])[::_SPARSELY] for pair in pairs[:2]])
    x = x[~np.isnan(x.sum(1))]
    return np.asarray((x.T @ x).astype(np.float64) / max(len(x), 1))
