"""Competing tessellations (first paper, section 2.1).

A block of one size is either copied whole, or cut into blocks of a size that divides it, each of
which has the same choice. Sizes are numbered from the largest. A prior is a matrix whose row for a
size holds the probability of staying whole on the diagonal, and of each cut elsewhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple

_NEGLIGIBLE = 1e-9


def choices(sizes: Sequence[Triple]) -> Array:
    """Return which entries of a prior may be above zero: a cut skips no size in between."""
    sides = np.array(sizes)
    divides = (sides[:, None] % sides[None] == 0).all(2) & ~np.eye(len(sides), dtype=bool)
    return np.asarray(np.eye(len(sides), dtype=bool) | divides & ~(divides @ divides))


def fixed_prior(sizes: Sequence[Triple], nats_per_block: float) -> Array:
    """Return the prior under which a tessellation's log odds are minus the cost of its blocks."""
    allowed, log_total = choices(sizes), np.zeros(len(sizes))
    log_odds = np.full(allowed.shape, -np.inf)
    for size in reversed(range(len(sizes))):
        for part in np.flatnonzero(allowed[size]).tolist():
            pieces = prod(sizes[size]) // prod(sizes[part])
            log_odds[size, part] = -nats_per_block if part == size else pieces * log_total[part]
        log_total[size] = np.logaddexp.reduce(log_odds[size])
    return np.asarray(np.exp(log_odds - log_total[:, None]))


@dataclass(frozen=True)
class Weighing:
    log_evidence: Array  # of each largest patch, over all its tessellations
    weights: list[Array]  # for each size, how often each of its patches is copied whole
    counts: Array  # how often each choice is made, laid out like a prior


def weigh(
    sizes: Sequence[Triple], stride: Triple, prior: Array, whole: Sequence[Array], weight: Array
) -> Weighing:
    """Return the posterior over tessellations, by one pass up the sizes and one down.

    `whole` has for each size the (tile, z, y, x) log evidence of copying each of its patches in
    one piece. Each of the largest patches counts `weight` times.
    """
    if len(sizes) == 1:
        return Weighing(whole[0], [weight], np.array([[weight.sum(dtype=float)]]))

    def pieces(size: int, part: int) -> list[tuple[slice, ...]]:
        axes = zip(sizes[size], sizes[part], stride, whole[size].shape[1:], strict=True)
        cuts = [[slice(at // by, at // by + n) for at in range(0, a, b)] for a, b, by, n in axes]
        return list(product([slice(None)], *cuts))

    inside: dict[int, Array] = {}
    odds: dict[tuple[int, int], Array] = {}
    for size in reversed(range(len(sizes))):
        parts = np.flatnonzero(prior[size]).tolist()
        for part in parts:
            found = (
                whole[size] if part == size else sum(inside[part][at] for at in pieces(size, part))
            )
            odds[size, part] = found + np.log(prior[size, part])
        inside[size] = np.logaddexp.reduce([odds[size, part] for part in parts])

    reached = [weight, *(np.zeros(each.shape) for each in whole[1:])]
    weights, counts = [np.zeros(each.shape) for each in whole], np.zeros(prior.shape)
    for size, part in sorted(odds):
        share = reached[size] * np.exp(odds[size, part] - inside[size])
        counts[size, part] = share.sum()
        if part == size:
            weights[size] = np.where(share > _NEGLIGIBLE, share, 0)
        else:
            for at in pieces(size, part):
                reached[part][at] += share
    return Weighing(inside[0], weights, counts)
