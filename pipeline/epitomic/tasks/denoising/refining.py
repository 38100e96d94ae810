"""Rounds of Wiener filtering on groups of alike patches, which bring back what the pilot lost."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn, idctn
from scipy.ndimage import uniform_filter

from epitomic.kernels.arrays import Array
from epitomic.kernels.denoise_filter import filter_groups
from epitomic.kernels.denoise_groups import Quad, find_groups
from epitomic.progress import report
from epitomic.tasks.denoising.pilot import GUIDES

_FEEDBACK = 0.6  # the share of what was removed that is put back; it falls to none by the end
_FIRST_LOOK = 0.3  # likewise, for finding the first groups
_LEAST_LEFT = 0.05  # of the noise's standard deviation
_COARSE_SAY = 0.7  # at the coarsest scale, fading to none at the half resolution's finest
_SHIFTS = (1, 1, 1, 2)  # of the grid of leaders, from round to round
_SIZES = (32, 48)  # of a group, in even and odd rounds


@dataclass(frozen=True)
class Rounds:
    """Sizes are (frame, z, y, x). Rounds take the patches in turn."""

    patches: tuple[Quad, ...]
    stride: Quad
    radius: Quad
    count: int = 6


# By the number of spatial axes, and whether there are neighbouring frames.
_ROUNDS = {
    (1, False): Rounds(((1, 1, 1, 32), (1, 1, 1, 16)), (1, 1, 1, 7), (0, 0, 0, 512)),
    (1, True): Rounds(((1, 1, 1, 32), (2, 1, 1, 16)), (1, 1, 1, 7), (4, 0, 0, 128)),
    (2, False): Rounds(((1, 1, 6, 5), (1, 1, 5, 6)), (1, 1, 5, 5), (0, 0, 24, 24)),
    (2, True): Rounds(
        ((1, 1, 8, 6), (2, 1, 4, 6), (1, 1, 6, 8), (2, 1, 6, 4)), (2, 1, 6, 6), (6, 0, 5, 8)
    ),
    (3, False): Rounds(((1, 4, 4, 4), (1, 3, 4, 4)), (1, 4, 4, 4), (0, 5, 5, 8)),
    (3, True): Rounds(((1, 4, 4, 4), (1, 3, 4, 4)), (1, 4, 4, 4), (2, 2, 3, 8)),
}


def refine(noisy: Array, pilot: Array, ndim: int) -> Array:
    """Return a better estimate of stabilised (frame, z, y, x, component) values.

    The same rounds at half the resolution see larger shapes, and have a say in the coarse scales.
    """
    fine = _run_rounds(noisy, pilot, ndim)
    axes, full = (2, 3), noisy.shape[2:4]
    half = tuple(-(-size // 2) for size in full)

    def halved(values: Array) -> Array:
        return np.asarray(
            idctn(dctn(values, axes=axes, norm="ortho"), s=half, axes=axes, norm="ortho")
        )

    change = _run_rounds(halved(noisy), halved(pilot), ndim) - halved(fine)
    say = np.outer(*(np.cos(np.arange(size, dtype="f4") / size * np.pi / 2) for size in half))
    terms = dctn(change, axes=axes, norm="ortho") * (_COARSE_SAY * say[..., None])
    return np.asarray(fine + idctn(terms, s=full, axes=axes, norm="ortho"))


def _run_rounds(noisy: Array, pilot: Array, ndim: int) -> Array:
    noisy, estimate = np.moveaxis(noisy, -1, 0), np.moveaxis(pilot, -1, 0)
    shape, rounds = noisy.shape[1:], _ROUNDS[ndim, len(pilot) > 1]
    for number in range(rounds.count):
        report("Denoising", number / rounds.count)
        patch = _quad(np.minimum(rounds.patches[number % len(rounds.patches)], shape))
        kept = _FEEDBACK * (1 - number / rounds.count) if number else 1.0
        removed = noisy - estimate
        guide = (estimate + (kept if number else _FIRST_LOOK) * removed)[:GUIDES]
        leaders = _leaders(shape, patch, rounds.stride, number)
        members = find_groups(guide, patch, leaders, rounds.radius, _SIZES[number % 2])
        estimate = np.stack(
            [
                filter_groups(
                    own,
                    own + kept * rest,
                    _noise_left((1 - kept) * rest, patch),
                    members,
                    patch,
                    by_patch=number % 2 == 0,
                )
                for own, rest in zip(estimate, removed, strict=True)
            ]
        )
    return np.moveaxis(estimate, 0, -1)


def _quad(sizes: Array) -> Quad:
    t, z, y, x = map(int, sizes)
    return t, z, y, x


def _leaders(shape: tuple[int, ...], patch: Quad, stride: Quad, number: int) -> Array:
    """Return the flat corners of patches that cover every pixel."""
    lines = []
    for size, side, by, shift in zip(shape, patch, np.minimum(stride, patch), _SHIFTS, strict=True):
        lines.append(np.union1d([0, size - side], np.arange(number * shift % by, size - side, by)))
    return np.asarray(np.ravel_multi_index(np.ix_(*lines), shape)).ravel()


def _noise_left(removed: Array, patch: Quad) -> Array:
    """Return the variance of the noise that is still in the patch at each corner."""
    power = uniform_filter(removed**2, patch, origin=[-(side // 2) for side in patch])
    return np.asarray(np.maximum(1 - np.sqrt(power.clip(0)), _LEAST_LEFT) ** 2)
