"""Several sizes, transforms, offsets, measurements, densities and sampling, by default method."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import expon
from skimage import data

import epitomic as ep

CAMERA = data.camera()[::4, ::4].astype(float)


def error(image, epitome, **options):
    return np.sqrt(np.mean((ep.reconstruct(image, epitome, **options) - image) ** 2))


def test_several_sizes_have_their_own_priors_and_match_by_the_smallest():
    epitome = ep.learn(CAMERA, patch_sizes=[4, 24, 12])
    assert epitome.patch_sizes == ((24, 24), (12, 12), (4, 4))
    assert not np.allclose(epitome.priors[0], epitome.priors[2])
    assert ep.match(CAMERA, epitome).log_likelihood.shape == (125, 125)
    assert ep.match(CAMERA, epitome, patch_size=24).log_likelihood.shape == (105, 105)
    assert error(CAMERA, epitome) < error(CAMERA, epitome, patch_size=24)


def test_a_tessellation_is_sharper_than_large_patches_and_more_coherent_than_small():
    large, small = (ep.learn(CAMERA, shape=48, patch_size=size) for size in (24, 8))
    both = ep.learn(CAMERA, shape=48, tessellation=[24, 12, 8])
    assert 20 * np.log10(error(CAMERA, large) / error(CAMERA, both)) > 1
    whole = [ep.match(CAMERA, each.replace(patch_size=24)).log_likelihood for each in (both, small)]
    assert whole[0].mean() > whole[1].mean()


def test_an_image_and_its_quarter_turn_match_equally_well():
    image = CAMERA[20:70, 30:90]
    epitome = ep.learn(image, shape=(20, 26), transforms="dihedral")
    upright, turned = (ep.match(each, epitome, method="exact") for each in (image, np.rot90(image)))
    assert_allclose(np.rot90(upright.log_likelihood), turned.log_likelihood, atol=0.05)
    assert (np.rot90(upright.position) == turned.position).all(-1).mean() > 0.99
    searched = ep.match(np.rot90(image), epitome).log_likelihood
    assert turned.log_likelihood.mean() - searched.mean() < 1


@pytest.mark.parametrize("transforms", ["dihedral", "rotations", "scales", "shears"])
def test_a_patch_copied_under_a_transform_is_found_there(transforms):
    from reference import landing

    mean = np.random.default_rng(0).normal(size=(24, 24))
    epitome = ep.Epitome(mean, 0.01, patch_size=8, transforms=transforms)
    number = len(epitome.transforms) - 1
    patch = mean[landing((24, 24), (8, 8), epitome.transforms[number], (5, 9))].reshape(8, 8)
    found = ep.match(patch, epitome, method="exact")
    assert found.transform.item() == number
    assert np.abs(found.position - (5, 9)).max() <= 1


def test_uneven_lighting_is_ignored_and_restored():
    texture = data.brick()[:96, :96].astype(float)
    lit = texture + 5000 + np.linspace(0, 60, 96)
    plain, invariant = (ep.learn(texture, brightness_invariant=flag) for flag in (False, True))
    assert error(lit, invariant) < 1.5 * error(texture, invariant) < 0.01 * error(lit, plain)
    before, after = (ep.match(each, invariant) for each in (texture, texture + 5000))
    assert_allclose(before.log_likelihood, after.log_likelihood, atol=0.05)


def test_gradients_and_edges_are_measured_from_the_image_itself():
    photo = data.astronaut()[::6, ::6]
    slopes = ep.reconstruct(photo, ep.learn(photo, channel_axis=-1, measurement="gradient"))
    true = np.concatenate(np.gradient(photo.astype(float), axis=(0, 1)), axis=-1)
    assert np.corrcoef(slopes.ravel(), true.ravel())[0, 1] > 0.6
    squares = np.kron(np.indices((6, 6)).sum(0) % 2, np.ones((16, 16)))
    edges = ep.reconstruct(squares, ep.learn(squares * 0.99, measurement="edges"))
    assert (edges == (np.hypot(*np.gradient(squares)) > 0)).mean() > 0.98


def test_contrast_ignores_lighting_and_missing_pixels():
    texture = data.gravel()[:150, :150].astype(float)
    texture[70:75, 126:131] = np.nan
    epitome = ep.learn(texture, measurement="contrast", shape=24, n_iter=4)
    plain, lit = (ep.reconstruct(each, epitome) for each in (texture, 1.5 * texture + 60000))
    true = epitome.measurement.of(texture[None, ..., None], 2)[0, ..., 0]
    there = ~np.isnan(texture)
    assert np.corrcoef(plain.ravel(), lit.ravel())[0, 1] > 0.9
    assert np.corrcoef(plain[there], true[there])[0, 1] > 0.7


def test_poisson_rates_are_recovered_from_counts():
    rate = np.tile(1 + 8 * np.eye(8), (12, 12))
    counts = np.random.default_rng(0).poisson(rate)
    epitome = ep.learn(counts, shape=16, density="poisson")
    assert_array_equal(epitome.mean, epitome.variance)
    assert (
        np.abs(ep.reconstruct(counts, epitome) - rate).mean() < 0.3 * np.abs(counts - rate).mean()
    )


def test_label_maps_keep_their_values():
    labels = np.tile(np.kron([[3, 70], [70, -1]], np.ones((6, 6), int)), (8, 8))
    spoiled = np.where(np.random.default_rng(0).random(labels.shape) < 0.05, 3, labels)
    epitome = ep.learn(spoiled, shape=24, density="categorical")
    assert epitome.density.classes == (-1, 3, 70)
    spoiled[40, 40] = 12345  # never seen
    assert (ep.reconstruct(spoiled, epitome) == labels).mean() > 0.995


@dataclass(frozen=True)
class Exponential(ep.Density):
    name = "exponential"

    least: float = 1e-3

    def features(self, values):
        return values.copy()

    def natural(self, moments):
        return -1 / moments, -np.log(moments).sum(-1)

    def floored(self, moments):
        return np.maximum(moments, self.least)

    def parameters(self, moments):
        return moments, moments**2

    def moments(self, mean, variance):
        return mean


def test_a_density_of_ones_own(tmp_path):
    scale = np.tile([1, 1, 30, 30, 30, 1.0], 200)
    waits = np.random.default_rng(0).exponential(scale)
    ep.learn(waits, shape=12, patch_size=12, density=Exponential(0.01)).save(tmp_path / "a.epitome")
    epitome = ep.load(tmp_path / "a.epitome")
    assert epitome.density == Exponential(0.01)
    assert np.corrcoef(ep.reconstruct(waits, epitome), scale)[0, 1] > 0.95
    each = [expon.logpdf(waits[:12], scale=np.roll(epitome.mean, -at)).sum() for at in range(12)]
    found = ep.match(waits[:12], epitome, method="exact").log_likelihood
    assert found.item() == pytest.approx(np.log(epitome.prior @ np.exp(each)), abs=1e-3)


def test_samples_look_like_the_texture_and_do_not_repeat():
    texture = data.gravel()[:128, :128].astype(float)
    epitome = ep.learn(texture)
    new = ep.sample(epitome, (150, 201))
    assert (new.shape, new.dtype) == ((150, 201), np.float32)
    assert new.mean() == pytest.approx(texture.mean(), rel=0.1)
    assert new.std() > 0.6 * texture.std()
    fits = [ep.match(each, epitome).log_likelihood.mean() for each in (new, texture)]
    assert fits[0] > fits[1]
    assert np.corrcoef(new[:, :-40].ravel(), new[:, 40:].ravel())[0, 1] < 0.3
    assert_array_equal(new, ep.sample(epitome, (150, 201)))
    assert not np.allclose(new, ep.sample(epitome, (150, 201), rng=1))


def test_noisy_samples_follow_the_density():
    flat = np.ones((8, 8, 2))
    options = {"patch_size": 4, "channel_axis": -1}
    normal = ep.sample(ep.Epitome(5 * flat, 4, **options), 60, noise=True)
    assert (normal.shape, round(normal.mean()), round(normal.var())) == ((60, 60, 2), 5, 4)
    counts = ep.sample(ep.Epitome(3 * flat, 3, density=ep.Poisson(), **options), 60, noise=True)
    assert (counts % 1 == 0).all()
    assert counts.var() == pytest.approx(3, rel=0.1)
    coin = ep.Epitome(flat * [0.2, 0.8], 1, density=ep.Categorical((0, 1)), **options)
    assert ep.sample(coin, 60, noise=True).mean() == pytest.approx(0.8, abs=0.03)
