"""Where learning starts."""

from itertools import product

import numpy as np

from epitomic.kernels.arrays import Array, Triple
from epitomic.kernels.threads import split
from epitomic.model.densities import Density
from epitomic.model.scoring import Block

_NOISE = 0.02  # of a random pixel goes into each of the epitome's
_BLEND = 0.1  # of the data's overall moments go into a crop, which widens its variance
_CHOICE = 8  # tiles to choose among for each piece of a quilt
_MOST_RIVALS = 64  # pieces that are compared for one place
_VISIBLE = 1e-3  # the squared step between neighbours that counts as detail
_DETAIL_POWER = 0.7


def faint_noise(density: Density, block: Block, shape: Triple, rng: np.random.Generator) -> Array:
    """Return the papers' start: the data's moments everywhere, with faint noise."""
    noise = rng.choice(block.features[block.there], shape)
    return density.floored((1 - _NOISE) * _average(block) + _NOISE * noise)


def quilt(density: Density, block: Block, shape: Triple, rng: np.random.Generator) -> Array:
    """Return crops of the sampled tiles, each laid where it best fits its neighbours.

    Structures start whole, which saves the slow iterations in which they grow out of noise.
    """
    features, there, average = block.features, block.there, _average(block)
    regions = _pieces(shape, there.shape[1:])
    most = _CHOICE * len(regions)
    chosen = rng.permutation(_varied(density.centres(features[:most]), there[:most], len(regions)))
    blended = (1 - _BLEND) * features[chosen] + _BLEND * average
    crops = list(np.where(there[chosen, ..., None], blended, average))
    moments = np.full((*shape, len(average)), np.nan)
    for region in regions:
        corner = tuple(slice(part.stop - part.start) for part in region)
        rivals = np.stack([crop[corner] for crop in crops[:_MOST_RIVALS]])
        best = int(_seams(density.centres(rivals), density.centres(moments), region).argmin())
        moments[region] = crops.pop(best)[corner]
    return density.floored(moments)


def _average(block: Block) -> Array:
    return np.asarray(np.einsum("tzyxf->f", block.features, dtype=float) / block.there.sum())


def _pieces(shape: Triple, largest: tuple[int, ...]) -> list[tuple[slice, ...]]:
    cuts = (split(size, -(-size // side)) for size, side in zip(shape, largest, strict=True))
    return list(product(*cuts))


def _varied(tiles: Array, there: Array, count: int) -> Array:
    """Choose tiles from across the range of brightness, favouring whole and detailed ones."""
    within = (1, 2, 3, 4)
    steps = [np.diff(tiles, axis=axis) for axis in (1, 2, 3) if tiles.shape[axis] > 1]
    detail = sum(np.log1p(step**2 / _VISIBLE).mean(within, dtype=float) for step in steps)
    weight = (detail + _VISIBLE) ** _DETAIL_POWER * there.mean((1, 2, 3)) ** 4
    order = tiles.mean(within).argsort(kind="stable")
    ends = np.cumsum(weight[order])
    return np.asarray(order[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])])


def _seams(rivals: Array, laid: Array, region: tuple[slice, ...]) -> Array:
    """Return each rival's squared difference from what already lies around a region."""
    cost = np.zeros(len(rivals))
    for axis, part in enumerate(region):
        for outside, edge in ((part.start - 1, 0), (part.stop % laid.shape[axis], -1)):
            border = laid[(*region[:axis], outside, *region[axis + 1 :])]
            cost += np.nansum((rivals.take(edge, axis + 1) - border) ** 2, axis=(1, 2, 3))
    return cost
