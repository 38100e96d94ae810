"""Linear maps from a coarse pixel's neighbours to the fine pixels inside it.

One map makes a first estimate. That is matched to small epitomes of such estimates, and each of
their positions has a map of its own for what the first one misses there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.model.epitome import Epitome
from epitomic.model.groups import members, regions_of
from epitomic.model.learn import learn
from epitomic.model.matcher import QUICK, matcher_of
from epitomic.tasks.upscaling.geometry import Geometry

Pair = tuple[Array, Array]  # coarse and fine (plane, z, y, x)

WIDE = {1: 9, 2: 7, 3: 5}  # the side of the first map's context
NEAR = {1: 7, 2: 5, 3: 3}  # and of the positions' maps
_SPLINE_PIXELS = 200  # how many examples the spline counts as, in the first map
_PRIOR_PIXELS = 100  # and the first map, in each position's
_POSITIONS = 256
_SHARPNESS = 0.1
_KINDS = (False, True)
_ITERATIONS = 6
_SIDES = 2
_EXTRA = 0
_TINY = 1e-6


@dataclass(frozen=True)
class Upscaler:
    geometry: Geometry
    first: Array  # (plane, neighbour, pixel of a block)
    epitomes: Sequence[Epitome]
    maps: Sequence[Array]  # for each epitome, (plane, group, neighbour or one, pixel of a window)

    @classmethod
    def of(cls, geometry: Geometry, pairs: Sequence[Pair]) -> "Upscaler":
        planes = range(len(pairs[0][0]))
        first = np.stack([_first_map(geometry, [(c[p], f[p]) for c, f in pairs]) for p in planes])
        estimates = [_estimate(geometry, first[0], coarse[0]) for coarse, _ in pairs]
        epitomes = [_epitome(geometry, estimates, invariant) for invariant in _KINDS]
        labels = [
            np.concatenate([_groups(geometry, e, each)[0][:, 0] for each in estimates])
            for e in epitomes
        ]
        maps = []
        for plane in planes:
            near = np.concatenate([_near(geometry, coarse[plane]) for coarse, _ in pairs])
            missed = np.concatenate(
                [
                    geometry.windows(f[plane] - _estimate(geometry, first[plane], c[plane]))
                    for c, f in pairs
                ]
            )
            maps.append([_group_maps(near, missed, each) for each in labels])
        return cls(geometry, first, epitomes, [np.stack(each) for each in zip(*maps)])

    def upscaled(self, coarse: Array) -> Array:
        geometry = self.geometry
        estimates = np.stack(
            [_estimate(geometry, m, plane) for m, plane in zip(self.first, coarse)]
        )
        near = np.stack([_near(geometry, plane) for plane in coarse])
        missed = np.zeros((*near.shape[:2], prod(geometry.window)), np.float32)
        for epitome, maps in zip(self.epitomes, self.maps):
            groups, shares = _groups(geometry, epitome, estimates[0])
            for rank in range(groups.shape[1]):
                for group, own in enumerate(members(groups[:, rank])):
                    missed[:, own] += shares[own, rank, None] * near[:, own] @ maps[:, group]
        return estimates + [
            geometry.blended(each / len(self.maps), coarse.shape[1:]) for each in missed
        ]


def _first_map(geometry, pairs):
    side = WIDE[len(geometry.factors)]
    spline = geometry.interpolation(side)
    gram, cross, count = 0, 0, 0
    for coarse, fine in pairs:
        x = geometry.contexts(coarse, side)
        y = geometry.blocks(fine).reshape(len(x), -1) - x @ spline
        x = x - x.mean(1, keepdims=True)
        gram, cross, count = gram + (x.T @ x).astype(float), cross + x.T @ y, count + len(x)
    change = np.linalg.solve(
        gram * (1 + _SPLINE_PIXELS / count) + _TINY * count * np.eye(len(gram)), cross
    )
    return (spline + change - change.mean(0)).astype(np.float32)


def _estimate(geometry, first, coarse):
    blocks = geometry.contexts(coarse, WIDE[len(geometry.factors)]) @ first
    return geometry.joined(blocks.reshape(*coarse.shape, -1))


def _near(geometry, coarse):
    x = geometry.contexts(coarse, NEAR[len(geometry.factors)])
    return np.column_stack([x, np.ones(len(x), np.float32)])


def _epitome(geometry, estimates, invariant):
    ndim = len(geometry.factors)
    patch = tuple(max(3, side) + _EXTRA for side in geometry.window[-ndim:])
    side = round(_POSITIONS ** (1 / ndim))
    images = [each.reshape(each.shape[-ndim:]) for each in estimates[:6]]
    return learn(
        images,
        shape=tuple(max(side, _SIDES * each) for each in patch),
        patch_size=patch,
        n_iter=_ITERATIONS,
        brightness_invariant=invariant,
        spatial_ndim=ndim,
    )


def _groups(geometry, epitome, estimate):
    matcher = matcher_of(epitome, 0)
    margins = [((side - by) // 2,) for side, by in zip(matcher.atlas.patch, geometry.scale)]
    block = matcher.prepare(np.pad(estimate, margins, "symmetric")[..., None])
    matches = matcher.match(block, geometry.scale, QUICK)
    mappings = matches.ranking.mappings.reshape(-1, 4)
    return regions_of(epitome, mappings, _POSITIONS), matches.posterior(_SHARPNESS).reshape(
        mappings.shape
    )


def _group_maps(near, missed, labels):
    prior = _PRIOR_PIXELS * (near.T @ near / len(near) + _TINY * np.eye(near.shape[1]))
    maps = np.zeros((_POSITIONS, near.shape[1], missed.shape[1]), np.float32)
    for group, own in enumerate(members(labels)):
        x = near[own]
        maps[group] = np.linalg.solve(x.T @ x + prior, x.T @ missed[own])
    return maps
