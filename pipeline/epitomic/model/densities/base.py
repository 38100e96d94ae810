"""The interface of a density. The kernels and the EM loop know pixels only through it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array


@dataclass(frozen=True)
class Density(ABC):
    """An exponential family: log f(x) = features(x) · weights + constant + log_base(x).

    Learning holds each pixel of an epitome as its *moments*, the expected features, because the
    M-step then is a weighted average. To add a density, subclass this as a frozen dataclass, set
    `name`, and write the five abstract methods. Fields are saved with the model, unless declared
    with `compare=False`. All arrays have channels or features last.
    """

    name: ClassVar[str]
    known: ClassVar[dict[str, type["Density"]]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Density.known[cls.name] = cls

    @abstractmethod
    def features(self, values: Array) -> Array:
        """Return the sufficient statistics of pixels. Those of NaN are ignored."""

    @abstractmethod
    def natural(self, moments: Array) -> tuple[Array, Array]:
        """Return the weights and the constant."""

    @abstractmethod
    def floored(self, moments: Array) -> Array:
        """Return the likeliest moments that do not make any pixel impossible."""

    @abstractmethod
    def parameters(self, moments: Array) -> tuple[Array, Array]:
        """Return the mean and variance that an `Epitome` shows."""

    @abstractmethod
    def moments(self, mean: Array, variance: Array) -> Array:
        """Undo `parameters`."""

    def log_base(self, values: Array) -> Array | float:
        """Return the part of each pixel's log-density that no parameter changes."""
        return 0.0

    def fit(self, values: Array) -> Self:
        """Return a copy that is ready to learn from pixels like these (pixel, channel) ones."""
        return self

    def require_mean(self, mean: Array) -> None:  # noqa: B027 (any will do by default)
        """Refuse a (pixel, channel) mean that this density cannot have."""

    def for_epitome(self, mean: Array, variance: Array) -> Self:
        """Return a copy that is ready to match against a (z, y, x, channel) epitome."""
        return self

    def for_search(self) -> Self:
        """Return a copy for learning by search, which amplifies differences in rounding."""
        return self

    def admitting(self, mean: Array, variance: Array) -> Self:
        """Return a copy whose floor leaves an epitome alone, so that EM from it cannot fall."""
        return self

    def centres(self, moments: Array) -> Array:
        """Return the leading moments or features, by which patches are compared roughly."""
        return moments

    def ahead(self, earlier: Array, later: Array, factor: float) -> Array:
        """Return a guess at the moments `factor` iterations after two successive ones."""
        return later

    def image_channels(self, channels: int) -> int:
        """Return how many channels a pixel has, if the mean has `channels`."""
        return channels

    def confidence(self, variance: Array) -> Array:
        """Return the weight of each mean where several are averaged."""
        return np.ones_like(variance)

    def typical(self, mean: Array) -> Array:
        """Return the pixels that stand for a mean."""
        return mean

    def draw(self, mean: Array, variance: Array, rng: np.random.Generator) -> Array:
        """Return random pixels."""
        return rng.normal(mean, np.sqrt(variance))

    def to_json(self) -> dict[str, Any]:
        saved = (each.name for each in fields(self) if each.compare)
        return {"name": self.name} | {key: np.asarray(getattr(self, key)).tolist() for key in saved}


def density_from_json(state: dict[str, Any]) -> Density:
    """Undo `to_json`. A name alone gives that density with its defaults."""
    arguments = dict(state)
    name = arguments.pop("name")
    if name not in Density.known:
        raise InputError(
            f"The density {name!r} is not one of {', '.join(Density.known)}; "
            "choose one of those, or import the module that defines it."
        )
    return Density.known[name](**arguments)
