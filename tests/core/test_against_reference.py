"""Every kernel, through the public functions, against the plain loops."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import epitomic as ep
import reference

seeded = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@dataclass
class Case:
    image: np.ndarray
    epitome: ep.Epitome


def random_case(size, shape, channels=1, missing=0.0, seed=0, variance=(0.5, 2), **options):
    rng = np.random.default_rng(seed)
    image = rng.normal(size=(*size, channels))
    image[rng.random(size) < missing] = np.nan
    image.flat[:channels] = 0.5
    mean = rng.normal(size=(*shape, channels))
    epitome = ep.Epitome(mean, rng.uniform(*variance, mean.shape), channel_axis=-1, **options)
    return Case(image, epitome.replace(prior=rng.uniform(0.2, 1, epitome.priors.shape)))


@st.composite
def cases(draw):
    """Small problems whose epitomes have at most 64 mappings, so search tries them all."""
    ndim = draw(st.integers(1, 3))
    most = {1: 20, 2: 5, 3: 3}[ndim]
    patch = tuple(draw(st.integers(1, most)) for _ in range(ndim))
    shape = tuple(draw(st.integers(side, {1: 30, 2: 5, 3: 3}[ndim])) for side in patch)
    size = tuple(side + draw(st.integers(0, {1: 25, 2: 5, 3: 2}[ndim])) for side in patch)
    return random_case(
        size,
        shape,
        channels=draw(st.integers(1, 4)),
        missing=draw(st.sampled_from([0, 0, 0.2, 0.7])),
        seed=draw(st.integers(0, 999)),
        patch_size=patch,
        transforms=draw(st.sampled_from([None, None, [np.eye(ndim), -np.eye(ndim)]])),
        brightness_invariant=draw(st.sampled_from([False, False, True])),
    )


def check_match(case, method, log_density=reference.gaussian, encoded=None):
    model = reference.Model.of(case.epitome, log_density)
    for size in case.epitome.patch_sizes:
        scores = model.all_joints(case.image if encoded is None else encoded, size)
        found = ep.match(case.image, case.epitome, method=method, patch_size=size, channel_axis=-1)
        assert_allclose(found.log_likelihood, logsumexp(scores, axis=-1), rtol=2e-5, atol=2e-3)
        best = np.ravel_multi_index(np.moveaxis(found.position, -1, 0), model.shape)
        if found.transform is not None:
            best = best + found.transform.astype(int) * np.prod(model.shape)
        chosen = np.take_along_axis(scores, best[..., None], -1)[..., 0]
        # Mappings that a transform puts on one window count as one, and lead by their sum.
        slack = 0.01 if np.isin(case.epitome.transforms, (-1, 0, 1)).all() else np.log(4)
        assert_allclose(chosen, scores.max(-1), atol=slack, rtol=1e-4)


def check_step(case, log_density=reference.gaussian, encoded=None, **options):
    start = case.epitome
    prior = start.tessellation_prior if start.tessellation else None
    image = case.image if encoded is None else encoded
    expected = reference.em_step([image], reference.Model.of(start, log_density), prior)
    found = ep.learn(case.image, init=start, method="exact", n_iter=1, channel_axis=-1, **options)
    used = expected.count > 1e-6
    assert_allclose(found.history, [expected.log_likelihood], rtol=2e-5, atol=2e-3)
    assert_allclose(found.mean[used], expected.mean[used], atol=2e-3)
    assert_allclose(found.priors, expected.priors, atol=2e-4)
    if log_density is reference.gaussian:
        assert_allclose(found.variance[used], expected.variance[used], atol=4e-3)
    return found, expected


def test_search_finds_a_copied_region_among_many_mappings():
    mean = np.random.default_rng(0).normal(size=(12, 12))
    found = ep.match(mean[2:9, 3:10], ep.Epitome(mean, 0.01, patch_size=3))
    assert (found.position == np.stack(np.mgrid[2:7, 3:8], axis=-1)).all()


@seeded
@given(cases(), st.sampled_from(["exact", "fast"]))
def test_match(case, method):
    check_match(case, method)


@seeded
@given(cases())
def test_exact_step(case):
    check_step(case)


def test_epitome_wider_than_a_vector_and_image_wider_than_the_epitome():
    case = random_case((5, 45), (3, 19), channels=2, patch_size=(2, 5))
    check_match(case, "exact")
    check_step(case)


def test_an_image_of_several_pages_and_tiles_counts_each_patch_once():
    case = random_case((3, 300), (2, 4), patch_size=(2, 3))
    check_match(case, "exact")
    check_step(case)


def test_a_collection_with_masks_and_frames():
    case = random_case((6, 7), (4, 4), patch_size=3)
    rng = np.random.default_rng(1)
    stack, mask = rng.normal(size=(2, 5, 4, 1)), rng.random((2, 5, 4)) < 0.6
    hidden = np.where(mask[..., None], stack, np.nan)
    expected = reference.em_step([case.image, *hidden], reference.Model.of(case.epitome))
    stack[~mask] = 1e6
    found = ep.learn(
        [case.image, stack], mask=[None, mask], init=case.epitome, method="exact", n_iter=1
    )
    assert_allclose(found.mean, expected.mean, atol=1e-4)
    assert_allclose(found.variance, expected.variance, atol=1e-4)


SCHEMES = {
    "sizes": {"patch_sizes": [4, 3, 1]},
    "side by side": {"tessellation": [6, 3, 2]},
    "nested": {"tessellation": [4, 2, 1]},
    "uneven": {"tessellation": [(2, 4), (2, 2), (1, 2)], "brightness_invariant": True},
    "dihedral": {"patch_size": 3, "transforms": "dihedral"},
    "dihedral oblong": {"patch_size": (2, 3), "transforms": "dihedral"},
    "scales": {"patch_size": 3, "transforms": "scales"},
    "shears": {"patch_size": 4, "transforms": "shears"},
    "turns": {"patch_size": 3, "transforms": ep.affine_transforms(rotations=5, scales=[1.4])},
    "all": {"tessellation": [4, 2], "transforms": "flips", "brightness_invariant": True},
}


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("name", SCHEMES)
def test_schemes(name, missing):
    case = random_case((7, 7), (6, 7), missing=missing, **SCHEMES[name])
    check_match(case, "exact")
    found, expected = check_step(case, tessellation_prior="learned")
    if found.tessellation:
        odds = expected.choices / expected.choices.sum(1, keepdims=True)
        assert_allclose(found.tessellation_prior, odds, atol=1e-4)


def test_search_is_exact_where_it_can_try_every_transformed_mapping():
    check_match(random_case((5, 6), (4, 4), patch_size=3, transforms="flips"), "fast")
    check_match(random_case((5, 6), (4, 5), patch_size=3, transforms="scales"), "fast")


def test_a_flat_tessellation_prior_makes_all_equally_likely():
    epitome = ep.Epitome(np.zeros((4, 4)), 1, tessellation=[4, 2, 1])
    each = reference.tessellations((0, 0), epitome.patch_sizes, epitome.tessellation_prior)
    assert_allclose(np.exp([log_prior for log_prior, _, _ in each]), np.full(17, 1 / 17))


def test_a_description_length_prior_charges_for_each_block():
    image = np.random.default_rng(0).random((8, 8))
    epitome = ep.learn(
        image, shape=5, tessellation=[4, 2, 1], tessellation_prior="description", n_iter=1
    )
    each = reference.tessellations((0, 0), epitome.patch_sizes, epitome.tessellation_prior)
    assert np.ptp([log_prior + len(blocks) * np.log(25) for log_prior, blocks, _ in each]) < 1e-9


@pytest.mark.parametrize("missing", [0, 0.2])
def test_poisson(missing):
    case = random_case((6, 7), (4, 5), channels=2, missing=missing, patch_size=3)
    rate = np.exp(case.epitome.mean / 3) * 4
    case = Case(
        np.round(np.exp(case.image) * 3),
        case.epitome.replace(mean=rate, variance=rate, density=ep.Poisson()),
    )
    for method in ("exact", "fast"):
        check_match(case, method, reference.counts)
    check_step(case, reference.counts)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_categorical(missing):
    case = random_case((8, 9), (4, 5), missing=missing, patch_size=3)
    labels = np.sign(np.round(case.image)) * 5
    odds = np.random.default_rng(0).dirichlet([3, 3, 3], (4, 5))
    encoded = np.where(np.isnan(labels), np.nan, labels == [-5, 0, 5])
    epitome = case.epitome.replace(mean=odds, variance=1, density=ep.Categorical((-5, 0, 5)))
    for method in ("exact", "fast"):
        check_match(Case(labels, epitome), method, reference.one_hot, encoded)
    check_step(Case(labels, epitome), reference.one_hot, encoded)


def test_gradients_are_matched_and_learned_like_channels():
    image = np.random.default_rng(0).normal(size=(4, 270))  # across pages and tiles
    slopes = np.stack(np.gradient(image), axis=-1)
    start = ep.learn(image, shape=4, patch_size=3, measurement="gradient", n_iter=1)
    start = start.replace(variance=1)
    check_match(Case(image[..., None], start), "exact", encoded=slopes)
    check_step(Case(image[..., None], start), encoded=slopes)


@pytest.mark.parametrize(
    "options",
    [
        {"patch_size": (3, 2)},
        {"tessellation": [4, 2]},
        {"patch_size": 3, "transforms": "flips"},
        {"patch_size": 3, "brightness_invariant": True},
    ],
    ids=str,
)
def test_reconstruct(options):
    # Narrow variances leave each patch no more mappings that matter than search keeps.
    case = random_case((7, 8), (4, 4), channels=3, variance=(0.05, 0.1), **options)
    case.image[3, 3] = np.nan
    prior = case.epitome.tessellation_prior if case.epitome.tessellation else None
    expected = reference.reconstruct(case.image, reference.Model.of(case.epitome), prior)
    assert_allclose(ep.reconstruct(case.image, case.epitome), expected, atol=5e-3)


def test_tessellate():
    case = random_case((9, 9), (5, 5), variance=(0.3, 0.4), tessellation=[4, 2, 1])
    case.image[:5, :5] = case.epitome.mean
    model, votes = reference.Model.of(case.epitome), np.zeros((5, 9, 9))
    weights = reference.explain(case.image, model, case.epitome.tessellation_prior)[0]
    for (corner, size), weight in weights.items():
        votes[size[0]][reference.region(corner, size)] += weight
    assert (ep.tessellate(case.image, case.epitome) == votes.argmax(0)).all()
    assert len(np.unique(votes.argmax(0))) > 1


@pytest.mark.parametrize("invariant", [False, True])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_step_by_search_is_the_exact_one_where_posteriors_are_sharp(missing, invariant):
    case = random_case(
        (22, 19), (4, 4), 2, missing, 0, (0.01, 0.02), patch_size=3, brightness_invariant=invariant
    )
    start = case.epitome.replace(prior=1)
    expected = reference.em_step([case.image], reference.Model.of(start))
    found = ep.learn(case.image, init=start, n_iter=1)
    assert_allclose(found.history, [expected.log_likelihood], rtol=1e-3)
    assert_allclose(found.usage, expected.priors[0], atol=0.005)
    assert_allclose(found.mean, expected.mean, atol=0.03)
    assert_allclose(found.variance, expected.variance, atol=0.04)
