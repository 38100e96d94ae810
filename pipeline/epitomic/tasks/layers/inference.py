"""The first paper's layered model, x = m s1 + (1 - m) s2 + noise, by its variational updates."""

from dataclasses import dataclass

import numpy as np

from epitomic.kernels.arrays import Array
from epitomic.kernels.layers_mixing import unmix
from epitomic.tasks.layers.edges import Guess
from epitomic.tasks.layers.hidden_image import HiddenImage
from epitomic.tasks.layers.options import Variant


@dataclass
class Inference:
    """Coordinate ascent on the bound of equation 18, at a fixed variance of the noise.

    The variants are those of Figure 5. The layers have "separate" epitomes, one that is "shared",
    or one on which each has a prior of its own, which amounts to an "affinity" map.
    """

    image: Array  # (y, x, channel)
    front: HiddenImage
    back: HiddenImage
    alpha: HiddenImage
    variant: Variant
    noise: float
    open: Array  # the flat indices of the pixels whose alpha may change

    def match(self) -> float:
        """Update all mappings, and return the bound in nats a pixel."""
        alpha = self.alpha.values
        miss = self.image - alpha * self.front.values - (1 - alpha) * self.back.values
        misfit = np.square(miss).sum(dtype=float) / self.noise
        observed = -(misfit + miss.size * np.log(2 * np.pi * self.noise)) / 2
        hidden = sum(each.match() for each in (self.front, self.back, self.alpha))
        return float(observed + hidden) / alpha.size

    def learn(self) -> None:
        """Update the epitomes."""
        self.alpha.learn(*self.alpha.statistics())
        layers = (self.front, self.back)
        sums, usages = zip(*(layer.statistics() for layer in layers), strict=True)
        for layer, own_sums, own_usage in zip(layers, sums, usages, strict=True):
            layer.learn(
                own_sums if self.variant == "separate" else np.add(*sums),
                np.add(*usages) if self.variant == "shared" else own_usage,
            )

    def unmix(self) -> None:
        """Update the alpha and both layers together, which is less sticky than one at a time."""
        front, back, shape = (each.votes() for each in (self.front, self.back, self.alpha))
        pixels, alpha = self.image.reshape(len(front), -1), self.alpha.values.ravel().copy()
        at, opened = self.open, alpha[self.open]
        unmix(pixels[at], front[at], back[at], shape[at], self.noise, opened)
        alpha[at] = opened
        guesses = Guess(*front.swapaxes(0, 1)), Guess(*back.swapaxes(0, 1))
        layers = explaining(pixels, alpha[:, None], *guesses, self.noise)
        self.front.values, self.back.values = (layer.reshape(self.image.shape) for layer in layers)
        self.alpha.values = alpha.reshape(self.alpha.values.shape)


def explaining(
    image: Array, alpha: Array, front: Guess, back: Guess, noise: float
) -> tuple[Array, Array]:
    """Return the likeliest layers. Without noise they compose to the image."""
    front_gain, back_gain = alpha * front.variance, (1 - alpha) * back.variance
    miss = image - alpha * front.mean - (1 - alpha) * back.mean
    miss /= noise + alpha * front_gain + (1 - alpha) * back_gain
    return front.mean + front_gain * miss, back.mean + back_gain * miss
