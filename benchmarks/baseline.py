"""The peer: exact EM as two float32 matrix products, the fastest public way to learn an epitome.

Images and epitomes are (y, x, channel). The prior is flat. The cost of an iteration is
patches × positions × patch area.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

PATCHES_PER_PRODUCT = 512
LOWEST_LOG_ODDS = -50  # denormal numbers would slow the second product


def windows(array, patch, *, torus):
    """Return one flat window for each corner, in raster order."""
    margin = (0, (patch - 1) * torus)
    padded = np.pad(array, (margin, margin, (0, 0)), "wrap")
    shape = (patch, patch, array.shape[2])
    return sliding_window_view(padded, shape).reshape(-1, np.prod(shape))


def coefficients(mean, variance, patch):
    """Return (position, term): a patch's log joint is its [x, x², 1] times a row."""
    linear = windows(mean / variance, patch, torus=True)
    square = windows(-0.5 / variance, patch, torus=True)
    normaliser = mean**2 / variance + np.log(2 * np.pi * variance)
    constant = -0.5 * windows(normaliser, patch, torus=True).sum(1) - np.log(len(linear))
    return np.column_stack([linear, square, constant]).astype(np.float32)


def posteriors(patches, mean, variance, patch):
    """Yield for each batch its terms, odds, their total and the log-likelihood."""
    rows = coefficients(mean, variance, patch)
    for first in range(0, len(patches), PATCHES_PER_PRODUCT):
        batch = patches[first : first + PATCHES_PER_PRODUCT].astype(np.float32)
        terms = np.column_stack([batch, batch**2, np.ones_like(batch[:, 0])])
        odds = terms @ rows.T
        best = odds.max(1)
        odds -= best[:, None]
        np.exp(np.maximum(odds, LOWEST_LOG_ODDS, out=odds), out=odds)
        total = odds.sum(1)
        yield terms, odds, total, best + np.log(total)


def log_likelihood(patches, mean, variance, patch):
    return np.concatenate([each for *_, each in posteriors(patches, mean, variance, patch)])


def maximise(sums, shape, patch, floor):
    """Return the mean and variance, given each position's weighted sum of [x, x², 1]."""
    numbers = np.arange(np.prod(shape)).reshape(shape)
    pixels = windows(numbers, patch, torus=True)
    parts = *np.split(sums[:, :-1], 2, axis=1), np.broadcast_to(sums[:, -1:], pixels.shape)
    first, second, count = (np.bincount(pixels.ravel(), p.ravel()).reshape(shape) for p in parts)
    return first / count, np.maximum(second / count - (first / count) ** 2, floor)


def em_step(patches, mean, variance, patch, floor=1e-4):
    sums = np.zeros((mean[..., 0].size, 2 * patches.shape[1] + 1))
    for terms, odds, total, _ in posteriors(patches, mean, variance, patch):
        sums += odds.T @ (terms / total[:, None])
    return maximise(sums, mean.shape, patch, floor)


def initial(image, size, seed=0):
    """Return the papers' start."""
    centre, spread = image.mean((0, 1)), image.std((0, 1))
    mean = np.random.default_rng(seed).normal(centre, 0.02 * spread, (size, size, len(centre)))
    return mean, np.ones_like(mean) * spread**2
