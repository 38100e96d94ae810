"""The epitome itself: immutable data."""

from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from epitomic.errors import InputError
from epitomic.kernels.arrays import Array, triple
from epitomic.model.archive import write_archive
from epitomic.model.axes import Shape, resolve_axes
from epitomic.model.checks import require_practical, sizes
from epitomic.model.options import Size


class Epitome:
    """A torus of per-pixel means and variances, in the units of the images that it describes.

    Parameters
    ----------
    mean, variance
        Arrays with one to three spatial axes. The variance may be anything that broadcasts.
    patch_size
        The side of a patch, or one side for each spatial axis.
    channel_axis
        Where the channels are in `mean`, if it has any. The attributes have them last.
    prior
        The probability of each position, up to a factor; flat by default.
    usage, history
        What learning found: see the attributes.

    Attributes
    ----------
    usage
        The share of the training patches at each position; the prior, if it was not learned.
    history
        The mean log-likelihood of a training patch during each iteration, in nats.

    Examples
    --------
    >>> Epitome(np.zeros((16, 24, 3)), 1.0, patch_size=4, channel_axis=-1)
    Epitome(shape=(16, 24), patch_size=(4, 4), channels=3)
    """

    mean: Array
    variance: Array
    prior: Array
    usage: Array
    history: Array
    patch_size: Shape
    channel_axis: int | None

    def __init__(
        self,
        mean: ArrayLike,
        variance: ArrayLike,
        *,
        patch_size: Size,
        channel_axis: int | None = None,
        prior: ArrayLike | None = None,
        usage: ArrayLike | None = None,
        history: ArrayLike = (),
    ) -> None:
        given = np.shape(mean)
        axes = resolve_axes(given, channel_axis, len(given) - (channel_axis is not None))
        _, shape, channels = axes.split(given)
        patch = sizes("patch_size", patch_size, len(shape))
        require_practical(shape, patch, max(channels, 1))
        mean, variance = _finite("mean", mean, given), _finite("variance", variance, given)
        if not variance.size or variance.min() <= 0:
            raise InputError("Every variance of an epitome must be above zero.")
        if axes.channel_axis is not None:
            mean, variance = (np.moveaxis(a, axes.channel_axis, -1) for a in (mean, variance))
        prior = _distribution("prior", 1.0 if prior is None else prior, shape)
        self.__setstate__(
            {
                "mean": mean,
                "variance": variance,
                "prior": prior,
                "usage": prior if usage is None else _distribution("usage", usage, shape),
                "history": _finite("history", history, (np.size(history),)),
                "patch_size": patch,
                "channel_axis": None if channel_axis is None else -1,
            }
        )

    @property
    def shape(self) -> Shape:
        """The size of the torus, without channels."""
        return tuple(self.prior.shape)

    @property
    def spatial_ndim(self) -> int:
        return len(self.shape)

    @property
    def channels(self) -> int:
        return int(self.mean.size // self.prior.size)

    def as_volumes(self) -> tuple[Array, Array]:
        """Return the mean and variance as (z, y, x, channel)."""
        shape = (*triple(self.shape), self.channels)
        return self.mean.reshape(shape), self.variance.reshape(shape)

    def replace(self, **changes: Any) -> "Epitome":
        """Return a copy with some of the constructor's arguments changed."""
        return Epitome(**{**vars(self), **changes})

    def save(self, path: str | PathLike[str]) -> None:
        """Write one self-contained file, atomically. `epitomic.load` reads it."""
        header = {"patch_sizes": [self.patch_size], "channel_axis": self.channel_axis}
        arrays = {"mean": self.mean, "variance": self.variance, "history": self.history}
        by_size = {"priors": self.prior[None], "usages": self.usage[None]}
        write_archive(path, "epitome", header, arrays | by_size)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(state)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"An Epitome is immutable; use .replace({name}=...) for a copy.")

    def __repr__(self) -> str:
        return (
            f"Epitome(shape={self.shape}, patch_size={self.patch_size}, channels={self.channels})"
        )


def epitome_from_archive(header: dict[str, Any], arrays: dict[str, Array]) -> Epitome:
    """Undo `Epitome.save`."""
    (patch_size,), (prior,), (usage,) = header["patch_sizes"], arrays["priors"], arrays["usages"]
    return Epitome(
        arrays["mean"],
        arrays["variance"],
        patch_size=patch_size,
        channel_axis=header["channel_axis"],
        prior=prior,
        usage=usage,
        history=arrays["history"],
    )


def _finite(name: str, values: ArrayLike, shape: Shape) -> Array:
    try:
        array = np.broadcast_to(values, shape).astype(np.float64, order="C")
    except ValueError as error:
        raise InputError(f"An epitome's {name} must be numbers of shape {shape}.") from error
    if not np.isfinite(array).all():
        raise InputError(f"An epitome's {name} must not hold NaN or infinity.")
    return array


def _distribution(name: str, values: ArrayLike, shape: Shape) -> Array:
    array = _finite(name, values, shape)
    total = array.sum()
    if array.min() < 0 or total == 0:
        raise InputError(f"An epitome's {name} must not be negative, nor zero everywhere.")
    return array if abs(total - 1) < 1e-12 else array / total  # so that saving changes no bit
