"""`learn`: from images and options to an epitome."""

from collections.abc import Callable
from math import prod

import numpy as np

from epitomic.kernels.arrays import Array, Triple, triple
from epitomic.model.axes import Shape
from epitomic.model.checks import count, require_choice
from epitomic.model.em import Estimate, Method, Stopping, iterate
from epitomic.model.epitome import Epitome
from epitomic.model.exact_em import ExactEM
from epitomic.model.fast_em import FastEM
from epitomic.model.fitting import sources_for
from epitomic.model.gaussian import Gaussian
from epitomic.model.options import MethodName, PriorName, Size
from epitomic.model.pages import Pages
from epitomic.model.sampling import draw_sample
from epitomic.model.sizing import choose_sizes
from epitomic.model.source import ArrayLike, open_sources, require_alike
from epitomic.model.start import faint_noise, quilt

_PATCHES_PER_POSITION = 16
_FEWEST_PATCHES = 2**16
_ITERATIONS = {"fast": (14, 32), "exact": (10, 100)}
_SETTLED = 1e-4  # nats gained by an iteration, for each value in a patch
_GRID = 2.0**-8  # of the spread; search would amplify the rounding errors of other units
_FLAT_SHARE = 0.1  # of a prior from a sample, which may have missed what a position is for


def learn(
    images: ArrayLike,
    *,
    shape: Size | None = None,
    patch_size: Size | None = None,
    mask: ArrayLike | None = None,
    init: Epitome | None = None,
    n_iter: int | None = None,
    method: MethodName = "fast",
    prior: PriorName = "learned",
    callback: Callable[[Epitome], object] | None = None,
    channel_axis: int | None = None,
    spatial_ndim: int | None = None,
    rng: int | np.random.Generator | None = 0,
) -> Epitome:
    """Learn the epitome of an image, a stack or a collection.

    Parameters
    ----------
    images
        A NumPy, dask or zarr array, or a list of them that may differ in size.
        NaN and infinite pixels are missing.
    shape
        The epitome's side, or one for each spatial axis. By default it has a tenth of the pixels,
        up to 128×128 or 32×32×32.
    patch_size
        A patch's side, or one for each spatial axis; 8 by default.
    mask
        True for the pixels to use, without a channel axis; a list for a list of images.
    init
        An epitome to continue from, which also gives the sizes.
    n_iter
        How many iterations to run. By default learning stops when they gain little.
    method
        "fast" searches for each patch's best positions, on an even sample of the patches.
        "exact" is the papers' EM over every patch and position.
    prior
        Whether the probability of each position is learned, or stays flat.
    callback
        Called with the epitome so far after each iteration. It may raise to cancel.
    channel_axis, spatial_ndim
        Which axis holds channels, and how many of the last others are spatial. Any before those
        are frames that share the epitome.
    rng
        The seed. The same seed gives the same result, whatever the chunks and cores.

    Examples
    --------
    >>> from skimage import data
    >>> learn(data.brick()[:96, :96])
    Epitome(shape=(30, 30), patch_size=(8, 8), channels=1)
    """
    require_choice("method", method, MethodName)
    require_choice("prior", prior, PriorName)
    least, most = _ITERATIONS[method] if n_iter is None else (count("n_iter", n_iter, 1),) * 2
    if init is None:
        sources = open_sources(images, mask, channel_axis, spatial_ndim)
    else:
        sources = sources_for(init, images, channel_axis, spatial_ndim, mask)
    require_alike(sources)
    shape, patch = choose_sizes(sources, shape, patch_size, init)
    generator = np.random.default_rng(count("rng", rng, 0) if isinstance(rng, int) else rng)
    e_step, density, start = _begin(
        Pages(sources, patch), triple(shape), method, prior, init, generator
    )
    flat_share = 1.0 if prior == "flat" else _FLAT_SHARE if method == "fast" else 0.0
    has_channels = sources[0].axes.channel_axis is not None
    stopping = Stopping(least, most, _SETTLED * prod(patch) * sources[0].channels)
    for estimate in iterate(e_step, density, start, stopping):
        if callback:
            callback(_finish(estimate, density, shape, patch, flat_share, has_channels))
    return _finish(estimate, density, shape, patch, flat_share, has_channels)


def _begin(
    pages: Pages,
    shape: Triple,
    method: MethodName,
    prior: PriorName,
    init: Epitome | None,
    rng: np.random.Generator,
) -> tuple[Method, Gaussian, Estimate]:
    """Return the E-step, the units that it works in, and the first estimate."""
    sample = draw_sample(pages, max(_PATCHES_PER_POSITION * prod(shape), _FEWEST_PATCHES), rng)
    density = Gaussian.of_values(sample.values())
    features = density.features(sample.tiles, _GRID if method == "fast" else 0.0)
    average = density.floored(_average(features, sample.there))
    usage = np.full(shape, 1 / prod(shape))
    if init:
        moments, usage = density.moments(*init.as_volumes()), init.prior.reshape(shape)
    elif method == "fast":
        moments = density.floored(quilt(density, average, shape, rng, features, sample.there))
    else:
        moments = faint_noise(density, average, shape, rng)
    if method == "fast":
        fast = FastEM(sample, features, density, triple(pages.patch), heat=0.0 if init else 1.0)
        return fast, density, Estimate(moments, usage)
    density = density.admitting(init.as_volumes()[1]) if init else density
    return ExactEM(pages, density, prior == "learned"), density, Estimate(moments, usage)


def _average(features: Array, there: Array) -> Array:
    return np.asarray(np.einsum("tzyxf->f", features, dtype=float) / there.sum())


def _finish(
    estimate: Estimate,
    density: Gaussian,
    shape: Shape,
    patch: Shape,
    flat_share: float,
    has_channels: bool,
) -> Epitome:
    mean, variance = density.parameters(estimate.moments)
    full, usage = (*shape, -1) if has_channels else shape, estimate.usage.reshape(shape)
    return Epitome(
        mean.reshape(full),
        variance.reshape(full),
        patch_size=patch,
        channel_axis=-1 if has_channels else None,
        prior=(1 - flat_share) * usage + flat_share / usage.size,
        usage=usage,
        history=estimate.history,
    )
