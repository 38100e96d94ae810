"""The papers' equations as plain loops: slow, obvious, and the definition of the right answer.

Images and epitomes here always have a last axis of channels. NaN pixels are missing.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import poisson


def gaussian(x, mean, variance):
    return (-0.5 * (x - mean) ** 2 / variance - 0.5 * np.log(2 * np.pi * variance)).sum(-1)


def counts(x, mean, variance):
    return poisson.logpmf(x, mean).sum(-1)


def one_hot(x, mean, variance):
    return (x * np.log(mean)).sum(-1)


def nearest(points):
    return np.floor(points + 0.5 + 1e-9).astype(int)


def landing(shape, patch, matrix, position):
    """Return the index of the epitome's pixels that a patch's pixels are copied from."""
    centre = (np.array(patch) - 1) / 2
    start = nearest(np.linalg.inv(matrix) @ position)
    pixels = [nearest(matrix @ (start + i - centre) + centre) % shape for i in np.ndindex(*patch)]
    return tuple(np.transpose(pixels))


@dataclass
class Model:
    mean: np.ndarray
    variance: np.ndarray
    priors: dict  # for each patch size
    transforms: list
    log_density: object = gaussian
    invariant: bool = False

    @classmethod
    def of(cls, epitome, log_density=gaussian):
        full = (*epitome.shape, -1)
        return cls(
            epitome.mean.reshape(full),
            epitome.variance.reshape(full),
            dict(zip(epitome.patch_sizes, epitome.priors, strict=True)),
            list(epitome.transforms),
            log_density,
            epitome.brightness_invariant,
        )

    def __post_init__(self):
        self.shape = self.mean.shape[:-1]
        self.mappings = list(product(range(len(self.transforms)), np.ndindex(*self.shape)))
        self.landings = {
            patch: [landing(self.shape, patch, self.transforms[t], p) for t, p in self.mappings]
            for patch in self.priors
        }

    def joint(self, image, corner, patch):
        """Equations 1 and 2: for each mapping, log(prior × likelihood) and the patch's offset."""
        x = cut(image, corner, patch)
        there = ~np.isnan(x).any(1)
        scores, offsets = [], []
        for (_, position), pixels in zip(self.mappings, self.landings[patch], strict=True):
            mean, variance = self.mean[pixels][there], self.variance[pixels][there]
            offset = 0.0
            if self.invariant and there.any():
                offset = ((x[there] - mean) / variance).sum() / (1 / variance).sum()
            log_prior = np.log(self.priors[patch][position] / len(self.transforms))
            scores.append(log_prior + self.log_density(x[there] - offset, mean, variance).sum())
            offsets.append(offset)
        return np.array(scores), np.array(offsets)

    def all_joints(self, image, patch):
        """Return (corner..., mapping) scores."""
        grid = grid_of(image, patch)
        scores = [self.joint(image, corner, patch)[0] for corner in np.ndindex(*grid)]
        return np.reshape(scores, (*grid, -1))


def grid_of(image, patch):
    return tuple(size - side + 1 for size, side in zip(image.shape, patch, strict=False))


def region(corner, patch):
    return tuple(slice(at, at + side) for at, side in zip(corner, patch, strict=True))


def cut(image, corner, patch):
    return image[region(corner, patch)].reshape(-1, image.shape[-1])


def tessellations(corner, sizes, prior, size=0):
    """Yield every tessellation of a block: its log prior, its blocks, and the choices made."""
    for part in np.flatnonzero(prior[size]):
        if part == size:
            yield np.log(prior[size, size]), [(corner, sizes[size])], [(size, size)]
            continue
        steps = [range(0, a, b) for a, b in zip(sizes[size], sizes[part], strict=True)]
        pieces = [tuple(np.add(corner, step)) for step in product(*steps)]
        for each in product(*(list(tessellations(at, sizes, prior, part)) for at in pieces)):
            log_priors, blocks, choices = zip(*each, strict=True)
            made = [(size, part), *(choice for some in choices for choice in some)]
            yield (
                np.log(prior[size, part]) + sum(log_priors),
                [b for some in blocks for b in some],
                made,
            )


def explain(image, model, tessellation_prior=None, skip_empty=True):
    """Return each (corner, size) block's weight, each patch's log-likelihood, and the choices."""
    sizes, weights, log_likelihoods = list(model.priors), {}, []
    evidence = {size: logsumexp(model.all_joints(image, size), axis=-1) for size in sizes}
    choices = np.zeros((len(sizes), len(sizes)))
    prior = np.eye(len(sizes)) if tessellation_prior is None else tessellation_prior
    for root in range(len(sizes) if tessellation_prior is None else 1):
        for corner in np.ndindex(*grid_of(image, sizes[root])):
            if skip_empty and np.isnan(cut(image, corner, sizes[root])).any(1).all():
                continue
            options = list(tessellations(corner, sizes, prior, root))
            scores = [
                p + sum(evidence[size][at] for at, size in blocks) for p, blocks, _ in options
            ]
            log_likelihoods.append(logsumexp(scores))
            for score, (_, blocks, made) in zip(scores, options, strict=True):
                share = np.exp(score - log_likelihoods[-1])
                for block in blocks:
                    weights[block] = weights.get(block, 0) + share
                for choice in made:
                    choices[choice] += share
    return weights, log_likelihoods, choices


@dataclass
class Step:
    mean: np.ndarray
    variance: np.ndarray
    priors: np.ndarray
    choices: np.ndarray
    log_likelihood: float
    count: np.ndarray


def em_step(images, model, tessellation_prior=None):
    """Equations 5 to 7, without a floor."""
    count, first, second = (np.zeros(model.mean.shape) for _ in range(3))
    usage = {size: np.zeros(model.shape) for size in model.priors}
    log_likelihoods, choices = [], 0
    for image in images:
        weights, each, made = explain(image, model, tessellation_prior)
        log_likelihoods, choices = log_likelihoods + each, choices + made
        for (corner, size), weight in weights.items():
            scores, offsets = model.joint(image, corner, size)
            x = cut(image, corner, size)
            there = ~np.isnan(x).any(1)
            for m, q in enumerate(weight * np.exp(scores - logsumexp(scores))):
                usage[size][model.mappings[m][1]] += q
                pixels = tuple(axis[there] for axis in model.landings[size][m])
                np.add.at(count, pixels, q)
                np.add.at(first, pixels, q * (x[there] - offsets[m]))
                np.add.at(second, pixels, q * (x[there] - offsets[m]) ** 2)
    with np.errstate(invalid="ignore"):
        mean, square = first / count, second / count
    priors = np.array([each / each.sum() for each in usage.values()])
    return Step(mean, square - mean**2, priors, choices, np.mean(log_likelihoods), count)


def reconstruct(image, model, tessellation_prior=None):
    """Equation 12, without the image's own vote."""
    votes, precision = np.zeros(image.shape), np.zeros(image.shape)
    for (corner, size), weight in explain(image, model, tessellation_prior, False)[0].items():
        scores, offsets = model.joint(image, corner, size)
        for m, q in enumerate(weight * np.exp(scores - logsumexp(scores))):
            pixels, shape = model.landings[size][m], (*size, -1)
            share = q / model.variance[pixels].reshape(shape)
            votes[region(corner, size)] += share * (model.mean[pixels].reshape(shape) + offsets[m])
            precision[region(corner, size)] += share
    return votes / precision
