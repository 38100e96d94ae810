"""The first paper's equations 11 to 14, against plain loops."""

import dask.array as da
import numpy as np
import pytest
from scipy.special import softmax, xlogy
from skimage import data

import epitomic as ep
import reference
from epitomic.tasks.denoising.whole_image import infer_hidden_image, learn_whole_image

PATCH, SIGMA = (3, 3), np.array([0.3, 0.5])


def posteriors(hidden, model):
    """Equation 13."""
    for corner in np.ndindex(*reference.grid_of(hidden, PATCH)):
        scores, offsets = model.joint(hidden, corner, PATCH)
        yield corner, softmax(scores), scores, offsets


def next_hidden(image, hidden, model):
    """Equation 12."""
    votes, precision = image / SIGMA**2, np.ones(image.shape) / SIGMA**2
    for corner, q, _, offsets in posteriors(hidden, model):
        for share, pixels, offset in zip(q, model.landings[PATCH], offsets, strict=True):
            mean, variance = (a[pixels].reshape(*PATCH, -1) for a in (model.mean, model.variance))
            votes[reference.region(corner, PATCH)] += share * (mean + offset) / variance
            precision[reference.region(corner, PATCH)] += share / variance
    return votes / precision


def bound(image, hidden, model):
    """Equation 11."""
    patches = sum((q * joint - xlogy(q, q)).sum() for _, q, joint, _ in posteriors(hidden, model))
    return patches + reference.gaussian(image, hidden, SIGMA**2).sum()


def example(**options):
    rng = np.random.default_rng(0)
    mean, variance = rng.normal(50, 1, (5, 6, 2)), rng.uniform(0.2, 0.6, (5, 6, 2))
    prior = rng.uniform(0.5, 1, (5, 6))
    epitome = ep.Epitome(mean, variance, patch_size=PATCH, channel_axis=2, prior=prior, **options)
    return rng.normal(np.tile(mean, (3, 2, 1))[1:13], 0.5), epitome


@pytest.mark.parametrize("options", [{}, {"brightness_invariant": True}, {"transforms": "flips"}])
def test_the_hidden_image_and_its_bound(options):
    image, epitome = example(**options)
    model, hidden, scores = reference.Model.of(epitome), image, []
    for n_iter in range(3):
        found = infer_hidden_image(image, epitome, sigma=SIGMA, n_iter=n_iter)
        np.testing.assert_allclose(found, hidden, atol=0.01)  # the search keeps four mappings
        scores.append(ep.score(image, epitome, sigma=SIGMA, n_iter=n_iter))
        assert scores[-1] == pytest.approx(bound(image, hidden, model), rel=1e-3)
        hidden = next_hidden(image, hidden, model)
    assert scores == sorted(scores)


def test_learning_from_the_hidden_image():
    image, epitome = example()
    model = reference.Model.of(epitome)
    hidden = next_hidden(image, image, model)
    step = reference.em_step([hidden], model)  # equation 14 is 6 and 7, on ζ
    fit = learn_whole_image(image, epitome, sigma=SIGMA, method="exact")
    np.testing.assert_allclose(fit.hidden, hidden, atol=5e-3)
    np.testing.assert_allclose(fit.epitome.mean, step.mean, atol=2e-3)
    np.testing.assert_allclose(fit.epitome.variance, step.variance, atol=1e-3)


def test_without_noise_the_score_is_that_of_the_patches():
    image, epitome = example()
    image[4, 5] = np.nan
    patches = ep.match(image, epitome).log_likelihood.sum()
    assert ep.score(image, epitome, sigma=0) == pytest.approx(patches, rel=1e-5)


def test_frames_lists_chunks_and_a_measured_noise_level():
    brick, grass = data.brick()[:48, :160], data.grass()[:48, :160]
    noisy = np.random.default_rng(0).normal([brick, grass], 10)
    epitome = ep.learn(noisy[0], n_iter=4)
    scores = ep.score(noisy, epitome)
    assert scores[0] > scores[1]
    assert ep.score(da.from_array(noisy, chunks=(1, 20, 50)), epitome) == pytest.approx(scores)
    assert ep.score(list(noisy), epitome, sigma=10) == pytest.approx(scores, rel=0.02)
    assert (infer_hidden_image(noisy[0], epitome) - brick).std() < 7


def test_refusals():
    image, epitome = example()
    with pytest.raises(ep.InputError, match="gaussian"):
        ep.score(image, epitome.replace(density=ep.Poisson()))
    with pytest.raises(ep.InputError, match="without frames"):
        learn_whole_image(np.stack([image, image]), epitome)
