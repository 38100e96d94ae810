"""The linear maps from a coarse pixel's neighbours to the fine pixels inside it.

Arrays are (plane, z, y, x), and the first plane decides which map a pixel gets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.axes import Shape
from epitomic.model.epitome import Epitome
from epitomic.model.groups import centred, members, regions_of
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, matcher_of
from epitomic.tasks.upscaling.geometry import Geometry

_WIDE = {1: 9, 2: 7, 3: 5}  # the side of the first map's context
_NEAR = {1: 7, 2: 5, 3: 3}  # and that of the maps of an epitome's positions
_PRIOR_PIXELS = 300  # examples that hold each map to the one before it
_POSITIONS = 256
_SHARPNESS = 0.1  # of the posterior, since a patch's pixels are not really independent
_ITERATIONS = 5
_ESTIMATES = 8  # to learn an epitome from
_SPARSELY = 7
_TINY = 1e-6


class Pair(NamedTuple):
    """An example. Only the fine image may have gaps."""

    coarse: Array
    fine: Array


@dataclass(frozen=True)
class FirstMap:
    """One map for all pixels: a cubic spline, corrected by least squares."""

    geometry: Geometry
    matrices: Array  # (plane, neighbour, pixel of a block)

    @classmethod
    def of(
        cls, geometry: Geometry, pairs: Sequence[Pair], planes: int, caution: float
    ) -> "FirstMap":
        side = _WIDE[len(geometry.factors)]
        matrices = np.stack([geometry.interpolation(side)] * planes)
        for plane, matrix in enumerate(matrices if pairs else ()):
            x = np.concatenate([geometry.contexts(each.coarse[plane], side) for each in pairs])
            y = np.concatenate([geometry.blocks(each.fine[plane]) for each in pairs], None)
            y = y.reshape(len(x), -1) - x @ matrix
            x, y = centred(x[~np.isnan(y.sum(1))]), y[~np.isnan(y.sum(1))]
            gram = x.T @ x + _prior(x)
            if caution:
                gram += caution * len(x) * _fine_moments(geometry, pairs, plane)
            change = np.linalg.solve(gram, x.T @ y)
            matrix += change - change.mean(0)  # so that a constant stays as it is
        return cls(geometry, matrices)

    def estimate(self, coarse: Array) -> Array:
        side = _WIDE[len(self.geometry.factors)]
        pairs = zip(coarse, self.matrices, strict=True)
        blocks = [self.geometry.contexts(plane, side) @ matrix for plane, matrix in pairs]
        return np.stack([self.geometry.joined(b.reshape(*coarse.shape[1:], -1)) for b in blocks])


@dataclass(frozen=True)
class Correction:
    """An epitome of estimates, with a map at each position for what estimates miss there."""

    geometry: Geometry
    epitome: Epitome
    matrices: Array  # (plane, position, neighbour or constant, pixel of a window)

    @classmethod
    def fitted(
        cls, geometry: Geometry, epitome: Epitome, pairs: Sequence[Pair], estimates: Sequence[Array]
    ) -> "Correction":
        """Fit the maps, and correct the examples' own estimates in place."""
        labels = np.concatenate([_positions(geometry, epitome, e)[0][:, 0] for e in estimates])
        ends, matrices = np.cumsum([pair.coarse[0].size for pair in pairs]), []
        for plane in range(len(estimates[0])):
            near = np.concatenate([_near(geometry, pair.coarse[plane]) for pair in pairs])
            errors = [p.fine[plane] - e[plane] for p, e in zip(pairs, estimates, strict=True)]
            missed = np.concatenate(list(map(geometry.windows, errors)))
            matrices.append(_maps(near, missed, labels))
            changes = np.split(_mapped(near, matrices[-1], labels), ends[:-1])
            for pair, estimate, change in zip(pairs, estimates, changes, strict=True):
                estimate[plane] += geometry.blended(change, pair.coarse.shape[1:])
        return cls(geometry, epitome, np.stack(matrices))

    def correct(self, coarse: Array, estimate: Array) -> None:
        """Improve an estimate in place, with each pixel's maps weighed by its posterior."""
        positions, shares = _positions(self.geometry, self.epitome, estimate)
        for plane, fine, matrices in zip(coarse, estimate, self.matrices, strict=True):
            near = _near(self.geometry, plane)
            ranks = zip(positions.T, shares.T, strict=True)
            change = sum(_mapped(near * share[:, None], matrices, at) for at, share in ranks)
            fine += self.geometry.blended(np.asarray(change), plane.shape)


def epitome_of(estimates: Sequence[Array], patch: Shape, *, invariant: bool) -> Epitome:
    """Return an epitome of the first plane of some estimates, with few enough positions."""
    side = round(_POSITIONS ** (1 / len(patch)))
    return learn(
        [each[0].reshape(each.shape[-len(patch) :]) for each in estimates[:_ESTIMATES]],
        shape=tuple(max(side, each * 3 // 2) for each in patch),
        patch_size=patch,
        n_iter=_ITERATIONS,
        brightness_invariant=invariant,
        spatial_ndim=len(patch),
    )


def _positions(geometry: Geometry, epitome: Epitome, estimate: Array) -> tuple[Array, Array]:
    """Return (pixel, rank): where the patch around each block lands, and how probably."""
    matcher = matcher_of(epitome, 0)
    margins = np.subtract(matcher.atlas.patch, geometry.scale)[:, None] // 2
    block = matcher.prepare(np.pad(estimate[0], margins, "symmetric")[..., None])
    matches = matcher.match(block, geometry.scale, QUICK)
    mappings = matches.ranking.mappings.reshape(matches.best.size, -1)
    shares = matches.posterior(_SHARPNESS).reshape(mappings.shape)
    return regions_of(epitome, mappings, _POSITIONS), shares


def _near(geometry: Geometry, coarse: Array) -> Array:
    contexts = geometry.contexts(coarse, _NEAR[len(geometry.factors)])
    return np.column_stack([contexts, np.ones(len(contexts), np.float32)])


def _fine_moments(geometry: Geometry, pairs: Sequence[Pair], plane: int) -> Array:
    """Return those of the first map's contexts in the examples' fine images."""
    side = _WIDE[len(geometry.factors)]
    some = [geometry.contexts(pair.fine[plane], side)[::_SPARSELY] for pair in pairs[:_ESTIMATES]]
    return _moments(centred(np.concatenate([each[~np.isnan(each.sum(1))] for each in some])))


def _moments(x: Array) -> Array:
    return np.asarray((x.T @ x).astype(np.float64) / max(len(x), 1))


def _prior(x: Array) -> Array:
    second_moments = _moments(x)
    ridge = _TINY * (1 + np.trace(second_moments)) * (1 + len(x) / _PRIOR_PIXELS / _POSITIONS)
    return np.asarray(_PRIOR_PIXELS * (second_moments + ridge * np.eye(x.shape[1])))


def _maps(near: Array, missed: Array, labels: Array) -> Array:
    prior, known = _prior(near), ~np.isnan(missed.sum(1))
    matrices = np.zeros((_POSITIONS, near.shape[1], missed.shape[1]), np.float32)
    for position, own in enumerate(members(labels)):
        x, y = near[own[known[own]]], missed[own[known[own]]]
        matrices[position] = np.linalg.solve(x.T @ x + prior, x.T @ y)
    return matrices


def _mapped(near: Array, matrices: Array, labels: Array) -> Array:
    mapped = np.empty((len(near), matrices.shape[2]), np.float32)
    for matrix, own in zip(matrices, members(labels), strict=False):
        mapped[own] = near[own] @ matrix
    return mapped
