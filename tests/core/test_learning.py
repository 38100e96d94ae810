"""What users can count on from `learn`."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import epitomic as ep

CAMERA = data.camera()[60:252:3, 160:352:3]
PHOTO = data.astronaut()[::8, ::8]


def psnr(found, image):
    return 10 * np.log10(np.ptp(image).astype(float) ** 2 / (np.mean((found - image) ** 2) + 1e-20))


def fit(image, epitome, **options):
    return ep.match(image, epitome, method="exact", **options).log_likelihood.mean()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "flat"},
        {"mask": np.random.default_rng(0).random((24, 24)) < 0.7},
        {"patch_size": None, "patch_sizes": [6, 3]},
        {"patch_size": None, "tessellation": [6, 3, 2]},
        {"patch_size": None, "tessellation": [4, 2, 1], "tessellation_prior": "learned"},
        {"patch_size": None, "tessellation": [4, 2], "tessellation_prior": "description"},
        {"transforms": "dihedral"},
        {"transforms": ep.affine_transforms(rotations=3, scales=[0.8, 1.3])},
        {"brightness_invariant": True},
        {"measurement": "gradient"},
        {"measurement": "edges"},
        {"density": "poisson"},
        {"density": "categorical"},
    ],
    ids=lambda options: " ".join(options),
)
def test_the_exact_bound_never_falls(options):
    options = {"shape": 10, "patch_size": 4, "n_iter": 25, **options}
    history = ep.learn(CAMERA[10:34, 20:44] // 16, method="exact", **options).history
    assert np.diff(history).min() > -1e-4
    assert history[-1] > history[0] + 1


def test_the_floor_is_the_only_extra_and_is_small():
    image = np.kron(np.eye(2), np.ones((10, 10)))
    epitome = ep.learn(image, shape=8, patch_size=3, method="exact")
    assert 0 < epitome.variance.min() <= 1e-3 * image.var()
    assert len(epitome.history) < 100


def test_exact_learning_continues_where_it_left_off():
    options = {"shape": 12, "patch_size": 4, "method": "exact"}
    half = ep.learn(CAMERA, n_iter=3, **options)
    whole = ep.learn(CAMERA, n_iter=6, **options)
    assert_allclose(ep.learn(CAMERA, init=half, n_iter=3, **options).mean, whole.mean, atol=0.05)


def test_patches_as_large_as_the_epitome_learn_a_template():
    rng = np.random.default_rng(0)
    template = rng.random((6, 6)) * 10
    views = template + rng.normal(0, 0.3, (40, 6, 6))
    start = ep.Epitome(template, 1, patch_size=6)
    epitome = ep.learn(views, init=start, method="exact", n_iter=2)
    assert_allclose(epitome.mean, views.mean(0), atol=1e-4)
    assert_allclose(epitome.variance, views.var(0), atol=1e-3)
    assert epitome.prior[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("method", ["exact", "fast"])
def test_single_pixel_patches_learn_the_histogram(method):
    levels = np.array([10, 120, 240])
    image = np.random.default_rng(0).choice(levels, (40, 40), p=[0.6, 0.3, 0.1])
    epitome = ep.learn(image, shape=4, patch_size=1, method=method, n_iter=60)
    shares = [epitome.usage[np.abs(epitome.mean - level) < 2].sum() for level in levels]
    assert_allclose(shares, [(image == level).mean() for level in levels], atol=0.01)


def test_the_default_beats_thirty_exact_iterations_and_leaves_no_dead_area():
    image = data.camera()[::4, ::4]
    epitome = ep.learn(image)
    exact = ep.learn(image, shape=epitome.shape, method="exact", prior="flat", n_iter=30)
    assert epitome.shape == (40, 40)
    assert fit(image, epitome.replace(prior=1)) > fit(image, exact)
    assert epitome.history[-1] == pytest.approx(fit(image, epitome.replace(prior=1)), abs=1)
    covered = sum(np.roll(epitome.usage, shift, (0, 1)) for shift in np.ndindex(8, 8))
    assert (covered < 0.02 * covered.mean()).mean() < 0.01


def test_a_learned_prior_fits_better_than_a_flat_one():
    learned, flat = (ep.learn(CAMERA, prior=prior) for prior in ("learned", "flat"))
    assert np.ptp(flat.prior) == 0
    assert learned.prior.min() > 0
    assert fit(CAMERA, learned) > fit(CAMERA, flat)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("uint16", 1, 60000),
        (">u2", 200, 0),
        ("f2", 1, 0),
        ("f4", 1 / 255, 0),
        ("f8", 1e-30, -1e-27),
    ],
)
@pytest.mark.parametrize("method", ["fast", "exact"])
def test_units_do_not_matter(dtype, scale, offset, method):
    other = (CAMERA.astype(float) * scale + offset).astype(dtype)
    plain, moved = (ep.learn(image, method=method, n_iter=8) for image in (CAMERA, other))
    assert_allclose((moved.mean - offset) / scale, plain.mean, atol=0.05)
    assert_allclose(moved.variance / scale**2, plain.variance, rtol=0.01)
    assert_allclose(moved.history + 64 * np.log(scale), plain.history, atol=0.01)
    rebuilt = ep.reconstruct(other, moved).astype(float)
    assert psnr((rebuilt - offset) / scale, ep.reconstruct(CAMERA, plain)) > 45


def test_the_seed_decides_and_the_number_of_cores_does_not(tmp_path):
    np.save(tmp_path / "in.npy", CAMERA)
    code = "import epitomic, numpy; epitomic.learn(numpy.load('in.npy')).save('out.epitome')"
    environment = {**os.environ, "NUMBA_NUM_THREADS": "5"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert_array_equal(ep.load(tmp_path / "out.epitome").mean, ep.learn(CAMERA).mean)
    assert not np.allclose(ep.learn(CAMERA, rng=1).mean, ep.learn(CAMERA).mean)


def test_the_channel_axis_may_be_anywhere():
    last = ep.learn(PHOTO, channel_axis=-1, n_iter=4)
    first = ep.learn(np.moveaxis(PHOTO, -1, 0), channel_axis=0, n_iter=4)
    assert_array_equal(first.mean, last.mean)
    rebuilt = ep.reconstruct(np.moveaxis(PHOTO, -1, 1), last, channel_axis=1)
    assert_array_equal(np.moveaxis(rebuilt, 1, -1), ep.reconstruct(PHOTO, last))


def test_signals_volumes_and_stacks():
    signal = np.sin(np.arange(600) / 3) * (1 + np.arange(600) // 100 % 2)
    assert psnr(ep.reconstruct(signal, ep.learn(signal)), signal) > 25
    volume = np.sin(np.indices((12, 30, 30)).T @ [0.3, 0.5, 0.2]).T
    solid = ep.learn(volume, spatial_ndim=3, patch_size=(2, 5, 4))
    assert (solid.spatial_ndim, solid.patch_size) == (3, (2, 5, 4))
    assert psnr(ep.reconstruct(volume, solid), volume) > 30
    frames = ep.learn(volume, spatial_ndim=2)
    assert ep.match(volume, frames).position.shape == (12, 23, 23, 2)
    assert_array_equal(ep.reconstruct(volume, frames)[5], ep.reconstruct(volume[5], frames))


def test_a_collection_shares_one_epitome():
    images = [CAMERA[:40, :50], data.brick()[:70, :33] + 500.0, CAMERA[:8, :8]]
    rebuilt = ep.reconstruct(images, ep.learn(images, shape=32))
    assert [each.shape for each in rebuilt] == [each.shape for each in images]
    assert max(np.abs(a - b).mean() for a, b in zip(rebuilt, images, strict=True)) < 15


def test_masked_pixels_have_no_say_even_if_few_are_left():
    image = np.random.default_rng(0).normal(size=(600, 600))
    mask = np.zeros(image.shape, bool)
    mask[400:403, 100:131] = True
    spoiled = np.where(mask, image, 1000)
    epitome = ep.learn(spoiled, mask=mask, shape=12, patch_size=3)
    assert np.abs(epitome.mean).max() < 5
    hidden = np.ma.masked_array(image, ~mask)
    assert_array_equal(ep.learn(hidden, shape=12, patch_size=3).mean, epitome.mean)


def test_a_warm_start_keeps_the_layout_and_adapts():
    start = ep.learn(CAMERA, patch_size=6, transforms="flips")
    darker = CAMERA * 0.9
    adapted = ep.learn(darker, init=start)
    assert (adapted.shape, adapted.patch_size, len(adapted.transforms)) == (start.shape, (6, 6), 4)
    assert np.corrcoef(adapted.mean.ravel(), start.mean.ravel())[0, 1] > 0.9
    assert fit(darker, adapted) > fit(darker, start)


def test_callbacks_and_watchers_see_each_iteration_and_may_cancel():
    seen, reports = [], []
    with ep.watching(lambda *report: reports.append(report)):
        epitome = ep.learn(CAMERA, n_iter=3, callback=seen.append)
    assert [len(each.history) for each in seen] == [1, 2, 3]
    assert_array_equal(seen[-1].mean, epitome.mean)
    assert reports[-1] == ("Learning", 1.0)

    def cancel(activity, fraction):
        raise TimeoutError

    with ep.watching(cancel), pytest.raises(TimeoutError):
        ep.reconstruct(CAMERA, epitome)


def test_search_loses_under_a_nat_and_never_claims_more_than_there_is():
    image = data.camera()[::2, ::2]
    epitome = ep.learn(image, shape=56, n_iter=10)
    image = np.where(np.random.default_rng(0).random(image.shape) < 0.01, np.nan, image)
    fast, exact = (ep.match(image, epitome, method=method) for method in ("fast", "exact"))
    loss = exact.log_likelihood - fast.log_likelihood
    assert loss.min() > -0.05
    assert loss.mean() < 1
    assert (fast.position == exact.position).all(-1).mean() > 0.85


def test_an_epitome_is_immutable_data():
    mean = np.zeros((4, 4))
    epitome = ep.Epitome(mean, 1, patch_size=2)
    mean += 1
    for each in (epitome, pickle.loads(pickle.dumps(epitome))):
        with pytest.raises(ValueError, match="read-only"):
            each.mean[0, 0] = 1
        with pytest.raises(AttributeError, match="replace"):
            each.mean = mean
    assert (epitome.mean.sum(), epitome.replace(mean=mean).mean.sum()) == (0, 16)


@pytest.mark.parametrize(("torus", "patch", "crop"), [(40, 24, (28, 29)), (12, 8, (8, 9, 11))])
def test_large_patches_rebuild_a_crop_up_to_its_far_edges(torus, patch, crop):
    mean = np.random.default_rng(0).random((torus,) * len(crop))
    image = mean[tuple(slice(1, 1 + side) for side in crop)]
    rebuilt = ep.reconstruct(image + 0.01, ep.Epitome(mean, 0.01, patch_size=patch))
    np.testing.assert_allclose(rebuilt, image, atol=1e-5)
