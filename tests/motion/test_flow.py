import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from skimage.transform import warp

import epitomic as ep

SCENE = data.gravel()[:160, :160]
REFERENCE, MOVING = SCENE[20:100, 20:116], SCENE[17:97, 29:125]  # a flow of (3, -9)


def typical(flow):
    return np.median(flow.reshape(len(flow), -1), axis=1)


def test_warping_as_scikit_image_does_undoes_a_smooth_deformation():
    grid = np.indices(SCENE.shape)
    true = 3 * np.stack([np.sin(grid[1] / 30), np.cos(grid[0] / 25)])
    reference = warp(SCENE, grid + true, mode="edge", order=3)
    flow = ep.estimate_motion(reference, SCENE / 255)
    assert (flow.shape, flow.dtype) == (true.shape, np.float32)
    assert np.linalg.norm(flow - true, axis=0).mean() < 0.25


def test_a_small_thing_is_found_after_a_long_leap():
    frames = np.stack([data.grass()[:192, :192]] * 2)
    frames[0, 20:52, 20:52] = frames[1, 130:162, 101:133] = data.camera()[120:152, 220:252]
    flow = ep.estimate_motion(*frames)
    assert typical(flow[:, 20:52, 20:52]) == pytest.approx((110, 81), abs=0.2)
    assert np.abs(flow[:, 70:110]).max() < 0.2


def test_things_that_look_alike_are_not_mistaken_for_each_other():
    rng, (y, x) = np.random.default_rng(0), np.indices((96, 96, 1))[:2]
    centres = np.indices((4, 4)).reshape(2, -1) * 22 + 14 + rng.uniform(-4, 4, (2, 16))
    steps = rng.normal(0, 2, centres.shape)
    discs = [np.hypot(y - down, x - across) < 6 for down, across in (centres, centres + steps)]
    frames = ndimage.gaussian_filter(np.any(discs, axis=3) * 1.0, (0, 1, 1))
    flow = ep.estimate_motion(*(frames + rng.normal(0, 0.08, frames.shape)))
    found = np.transpose([typical(flow[:, each]) for each in np.moveaxis(discs[0], 2, 0)])
    assert np.abs(found - steps).max() < 1.5


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.astype(np.uint16) + 60000,
        lambda image: image * 1e-9,
        lambda image: image > 128,
        lambda image: np.where(
            np.random.default_rng(image[0, 0]).random(image.shape) < 0.05, np.nan, image
        ),
    ],
)
def test_units_and_missing_pixels(change):
    flow = ep.estimate_motion(change(REFERENCE), change(MOVING))
    assert np.isfinite(flow).all()
    assert typical(flow) == pytest.approx((3, -9), abs=0.1)


def test_a_change_of_lighting():
    assert typical(ep.estimate_motion(REFERENCE, MOVING * 0.7 + 5)) == pytest.approx(
        (3, -9), abs=0.1
    )


@pytest.mark.parametrize("channels", [2, 5])
def test_channels_first(channels):
    pair = [
        np.stack([each ** (1 + k / 2) for k in range(channels)]) for each in (REFERENCE, MOVING)
    ]
    assert typical(ep.estimate_motion(*pair, channel_axis=0)) == pytest.approx((3, -9), abs=0.1)


def test_signals_and_volumes():
    noise = np.random.default_rng(0).random((24, 44, 44))
    line, volume = (
        ndimage.gaussian_filter(noise.ravel()[:400], 2),
        ndimage.gaussian_filter(noise, 1.2),
    )
    assert typical(ep.estimate_motion(line[5:], line[:-5])) == pytest.approx([5], abs=0.1)
    flow = ep.estimate_motion(volume[2:, :-3, 4:], volume[:-2, 3:, :-4], spatial_ndim=3)
    assert typical(flow) == pytest.approx((2, -3, 4), abs=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (1, 30), (30, 1), (20, 20)])
def test_constant_and_tiny_images_stand_still(shape):
    assert not ep.estimate_motion(np.ones(shape), np.ones(shape)).any()


def test_tiles_and_chunks_leave_no_seam():
    strip = ndimage.gaussian_filter(np.random.default_rng(0).random((24, 1720)), 1)
    pair = strip[:, 20:], strip[:, :-20]
    whole = ep.estimate_motion(*pair)
    lazy = ep.estimate_motion(*(da.from_array(each, (10, 700)) for each in pair))
    assert np.array_equal(lazy.compute(), whole)
    assert np.abs(whole[1, :, 1400:1650] - 20).max() < 0.3


def test_bad_input():
    with pytest.raises(ep.InputError, match="one shape"):
        ep.estimate_motion(REFERENCE, SCENE)
    with pytest.raises(ep.InputError, match="several ways"):
        ep.estimate_motion(np.ones((9, 9, 3)), np.ones((9, 9, 3)))
    with pytest.raises(ep.InputError, match="NaN"):
        ep.estimate_motion(SCENE * np.nan, SCENE * np.nan)
