"""The exact E-step of one block, over the sheet of every transform."""

import functools
import operator
from dataclasses import replace
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, corners, unrolled
from epitomic.kernels.evidence import Evidence
from epitomic.kernels.simd import NOTHING
from epitomic.kernels.slider import Slider
from epitomic.kernels.table import BITS_PER_NAT, Table


class _Sheet:
    """One transform's sheet as a torus. Where it does not wrap, no window crosses its ends."""

    def __init__(self, table: Table, transform: int) -> None:
        atlas, count = table.atlas, prod(table.atlas.shape)
        self.mappings = slice(transform * count, (transform + 1) * count)
        whole = atlas.pixels.reshape(atlas.n_transforms, -1, *atlas.pixels.shape[1:])[transform]
        self.pixels = whole[tuple(map(slice, atlas.sizes[transform]))]
        once = self.pixels[tuple(map(slice, corners(self.pixels.shape, atlas.patch)))]
        if np.array_equal(unrolled(once, atlas.patch), self.pixels):
            self.pixels = once
        firsts = np.unravel_index(atlas.corners[self.mappings] % whole.size, whole.shape)
        self.windows = np.asarray(np.ravel_multi_index(firsts, self.pixels.shape))
        # A coarse sheet has several mappings on one window, which then has the sum of their odds.
        own, bias = table.bias[self.mappings], np.full(self.pixels.size, NOTHING)
        np.logaddexp.at(bias, self.windows, own)
        self.shares = np.exp(own - bias[self.windows])
        natural = table.natural.reshape(count, -1).take(self.pixels, axis=0)
        self.planes = (
            np.concatenate([natural, bias.reshape(*self.pixels.shape, 1)], 3) * BITS_PER_NAT
        )

    def by_mapping(self, evidence: Evidence) -> Evidence:
        """Name each best window by its likeliest mapping."""
        likeliest, order = np.zeros(self.pixels.size, np.int32), self.shares.argsort()
        likeliest[self.windows[order]] = order + self.mappings.start
        return replace(evidence, best=likeliest.take(evidence.best))


class SlidingPass:
    """Scores every patch of a (z, y, x, feature) block under every mapping.

    `best` and `log_sum`, the log of the sum of exp(score), have the shape (1, z, y, x).
    Without `find_best`, which takes longer, `best` is only a good mapping.
    """

    def __init__(self, table: Table, features: Array, *, find_best: bool) -> None:
        self._table, patch = table, table.atlas.patch
        self._sheets = [_Sheet(table, transform) for transform in range(table.atlas.n_transforms)]
        self._sliders = [Slider(features, sheet.planes, patch) for sheet in self._sheets]
        each = (slider.evidence(find_best=find_best) for slider in self._sliders)
        evidence = functools.reduce(operator.add, map(_Sheet.by_mapping, self._sheets, each))
        self._bits = evidence.peak + np.log2(evidence.mass, dtype=float)
        self._evidence, shape = evidence, (1, *corners(features.shape[:3], patch))
        self.best: Array = evidence.best.reshape(shape)
        self.log_sum: Array = self._bits.reshape(shape) / BITS_PER_NAT

    def sums(self, weight: Array) -> tuple[Array, Array]:
        """Return the features that land on each pixel of the torus, and each mapping's usage.

        A patch counts `weight` times, shared among mappings by its posterior.
        """
        table, near = self._table, self._bits.astype(np.float32)
        rest = np.exp2(near - self._evidence.peak.astype(float)) / self._evidence.mass
        scale = (weight.ravel() * rest).astype(np.float32)  # makes up for rounding the log-sum
        sums, usage = np.zeros(table.natural.shape), np.zeros(table.bias.shape)
        for sheet, slider in zip(self._sheets, self._sliders, strict=True):
            found = slider.sums(near, scale)
            sums += table.atlas.fold(found[..., :-1], sheet.pixels)
            usage[sheet.mappings] = found[..., -1].ravel()[sheet.windows] * sheet.shares
        return sums, usage
