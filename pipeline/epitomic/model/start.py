"""Where learning starts."""

from itertools import product

import numpy as np

from epitomic.kernels.arrays import Array, Triple, fading, triple
from epitomic.model.densities import Density
from epitomic.model.scoring import Block

_NOISE = 0.02  # of a random pixel goes into each of the epitome's
_BLEND = 0.1  # of the data's overall moments go into a crop, which widens its variance
_SPACING = 0.75  # between crops, as a share of their side
_CHOICE = 8  # tiles to choose among for each piece of a quilt
_MOST_RIVALS = 64  # pieces that are compared for one place
_VISIBLE = 1e-3  # the squared step between neighbours that counts as detail
_DETAIL_POWER = 0.7


def faint_noise(density: Density, block: Block, shape: Triple, rng: np.random.Generator) -> Array:
    """Return the papers' start: the data's moments everywhere, with faint noise."""
    chosen = rng.choice(np.flatnonzero(block.there), shape)
    noise = block.features.reshape(block.there.size, -1)[chosen]
    return density.floored((1 - _NOISE) * _average(block) + _NOISE * noise)


def quilt(density: Density, block: Block, shape: Triple, rng: np.random.Generator) -> Array:
    """Return overlapping crops of the sampled tiles, each laid where it fits best.

    Structures start whole, which saves the slow iterations in which they grow out of noise.
    """
    size = triple(tuple(np.minimum(block.there.shape[1:], shape)))
    places, average = _places(shape, size), _average(block)
    first = (slice(_CHOICE * len(places)), *map(slice, size))
    features, there = block.features[first], block.there[first]
    chosen = rng.permutation(_varied(density.centres(features), there, len(places)))
    blended = (1 - _BLEND) * features[chosen] + _BLEND * average
    crops = list(np.where(there[chosen, ..., None], blended, average))
    fade = fading(size)[..., None]
    moments, weight = np.zeros((*shape, len(average))), np.zeros((*shape, 1))
    for place in places:
        misfit = density.centres(crops[:_MOST_RIVALS] - moments[place]) * (weight[place] > 0)
        best = crops.pop(int((misfit**2).sum((1, 2, 3, 4)).argmin()))
        weight[place] += fade
        moments[place] += (best - moments[place]) * fade / weight[place]
    return density.floored(moments)


def _average(block: Block) -> Array:
    return np.asarray(np.einsum("tzyxf->f", block.features, dtype=float) / block.there.sum())


def _places(shape: Triple, size: Triple) -> list[tuple[Array, ...]]:
    """Return the index on the torus of each of some evenly spaced crops that cover it."""
    runs = []
    for length, side in zip(shape, size, strict=True):
        count = -(-length // max(1, round(side * _SPACING)))
        runs.append([(length * i // count + np.arange(side)) % length for i in range(count)])
    return [np.ix_(*run) for run in product(*runs)]


def _varied(tiles: Array, there: Array, count: int) -> Array:
    """Choose tiles from across the range of brightness, favouring whole and detailed ones."""
    within = (1, 2, 3, 4)
    steps = [np.diff(tiles, axis=axis) for axis in (1, 2, 3) if tiles.shape[axis] > 1]
    detail = sum(np.log1p(step**2 / _VISIBLE).mean(within, dtype=float) for step in steps)
    weight = (detail + _VISIBLE) ** _DETAIL_POWER * there.mean((1, 2, 3)) ** 4
    order = tiles.mean(within).argsort(kind="stable")
    ends = np.cumsum(weight[order])
    return np.asarray(order[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])])
