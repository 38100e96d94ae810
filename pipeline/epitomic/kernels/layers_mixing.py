"""The best alpha of each pixel, given what the three epitomes expect there."""

from .arrays import Array
from .jit import kernel

_LEVELS = 32


@kernel
def unmix(
    pixels: Array, front: Array, back: Array, shape: Array, noise: float, alpha: Array
) -> None:
    """Raise the first paper's equation 18 by each pixel's alpha, with both layers at their best.

    `front`, `back` and `shape` are (pixel, mean or variance, channel). The bound is not concave
    in the alpha, so it is tried at even levels, at the shape's own vote and where it stands.
    """
    for i in range(len(pixels)):
        expected, doubt = shape[i, 0, 0], shape[i, 1, 0]
        least, best = float("inf"), alpha[i]
        for level in range(-2, _LEVELS + 1):
            m = (
                alpha[i]
                if level == -2
                else min(max(expected, 0), 1)
                if level == -1
                else level / _LEVELS
            )
            cost = (m - expected) ** 2 / doubt
            if cost >= least:
                continue
            for c in range(pixels.shape[1]):
                miss = pixels[i, c] - m * front[i, 0, c] - (1 - m) * back[i, 0, c]
                cost += miss**2 / (noise + m**2 * front[i, 1, c] + (1 - m) ** 2 * back[i, 1, c])
            if cost < least:
                least, best = cost, m
        alpha[i] = best
