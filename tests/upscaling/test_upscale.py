"""Upscaling beats a spline, and agrees with its input when scaled down again."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import data
from skimage.transform import downscale_local_mean as block_means
from typer.testing import CliRunner

import epitomic as ep
from epitomic.cli.main import app

BRICK = data.brick()
SHARP, EXAMPLE = BRICK[:96, :96], BRICK[96:192, :128]


def gain(fine, coarse, truth):
    """Return the decibels over a cubic spline, having checked the block means."""
    scale = tuple(np.floor_divide(truth.shape, coarse.shape))
    assert fine.dtype == np.float32
    np.testing.assert_allclose(block_means(fine.astype(float), scale), coarse, 1e-6, 1e-6)
    spline = ndimage.zoom(coarse.astype(float), scale, mode="reflect", grid_mode=True)
    return 10 * np.log10(np.mean((spline - truth) ** 2) / np.mean((fine - truth) ** 2))


def blobs(*shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    return 1 / (1 + np.exp(-4 * noise / noise.std()))


@pytest.mark.parametrize("units", [1, 1 / 255])
def test_examples_teach_in_any_units(units):
    coarse = block_means(SHARP * units, 4)
    assert gain(ep.upscale(coarse, 4, examples=EXAMPLE), coarse, SHARP * units) > 2


def test_an_epitome_serves_as_an_example():
    coarse, epitome = block_means(SHARP, 4), ep.learn(EXAMPLE, n_iter=4)
    assert gain(ep.upscale(coarse, 4, examples=epitome), coarse, SHARP) > 1


@pytest.mark.parametrize("scale", [2, 3, (1, 2)])
def test_an_image_teaches_itself(scale):
    coarse = block_means(SHARP + 60000.0, scale)
    assert gain(ep.upscale(coarse, scale), coarse, SHARP + 60000.0) > 0.5


@pytest.mark.parametrize(("scale", "examples"), [((4, 1, 1), None), ((1, 1, 4), blobs(64, 64))])
def test_the_coarse_axis_of_a_volume(scale, examples):
    volume = blobs(24, 24, 28)
    coarse = block_means(volume, scale)
    assert gain(ep.upscale(coarse, scale, examples=examples, spatial_ndim=3), coarse, volume) > 1


def test_a_whole_volume():
    volume = blobs(24, 24, 24)
    coarse = block_means(volume, 2)
    fine = ep.upscale(coarse, 2, examples=blobs(25, 26, 27), spatial_ndim=3)
    assert gain(fine, coarse, volume) > 2


def test_channels_frames_and_chunks():
    tissue = np.moveaxis(data.immunohistochemistry(), -1, 0)
    sharp = np.stack([tissue[:, :24, :400], tissue[:, 24:48, :400]])
    coarse = block_means(sharp, (1, 1, 2, 2))
    options = {"examples": tissue[:, 48:112, :64], "channel_axis": 1, "spatial_ndim": 2}
    whole = ep.upscale(coarse, 2, **options)
    assert gain(whole, coarse, sharp) > 0.3
    lazy = ep.upscale(da.from_array(coarse, (1, 2, 5, 77)), 2, **options)
    assert isinstance(lazy, da.Array)
    np.testing.assert_array_equal(lazy, whole)


@pytest.mark.parametrize(("dtype", "ends"), [("u1", (0, 255)), ("i1", (-128, 127)), ("?", (0, 1))])
def test_counts_stay_in_their_range(dtype, ends):
    spots = np.where(blobs(32, 32) < 0.7, *ends)
    spots[::5] //= 9
    fine = ep.upscale(spots.astype(dtype), 2)
    assert (fine.min(), fine.max()) == ends
    np.testing.assert_allclose(block_means(fine, 2), spots, atol=1e-3)


def test_a_hot_pixel_in_the_example_spoils_nothing():
    coarse, example = block_means(SHARP, 4), EXAMPLE.astype(np.uint16)
    example[50, 50] = 65535
    assert gain(ep.upscale(coarse, 4, examples=example), coarse, SHARP) > 1.5


def test_missing_pixels_stay_missing_and_spoil_nothing():
    coarse, example = block_means(SHARP, 2), EXAMPLE.astype(float)
    coarse[10, 20], example[30:40, 30:50] = np.nan, np.nan
    for examples in None, example:
        fine = ep.upscale(coarse, 2, examples=examples)
        np.testing.assert_allclose(block_means(fine, 2), coarse, atol=1e-3)
        assert np.nanmean(np.abs(fine - SHARP)) < 2.5


@pytest.mark.parametrize("shape", [(1,), (50,), (1, 1), (3, 20), (20, 20), (2, 3, 4)])
@pytest.mark.parametrize("scale", [1, 3])
def test_constant_and_tiny_images(shape, scale):
    fine = ep.upscale(np.full(shape, 7, np.uint16), scale, spatial_ndim=len(shape))
    np.testing.assert_allclose(fine, np.full(np.multiply(shape, scale), 7), atol=1e-5)


@pytest.mark.parametrize(
    ("scale", "examples", "complaint"),
    [
        (0, None, "positive whole number"),
        (2.5, None, "positive whole number"),
        ((2, 2, 2), None, "or 2 of them"),
        (17, None, "up to 16"),
        (4, EXAMPLE[:10], "too small"),
        (4, EXAMPLE[0], "same kind"),
        (4, [], "empty"),
        (4, EXAMPLE * np.nan, "Every pixel"),
    ],
)
def test_bad_input_is_refused(scale, examples, complaint):
    with pytest.raises(ep.InputError, match=complaint):
        ep.upscale(SHARP, scale, examples=examples)


def test_the_command_agrees_with_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("in.tif", SHARP[:24, :32])
    tifffile.imwrite("sharp.tif", EXAMPLE[:48, :48])
    done = CliRunner().invoke(app, "upscale in.tif --scale 2 --examples sharp.tif -o out.tif")
    assert done.exit_code == 0, done.output
    expected = ep.upscale(SHARP[:24, :32], 2, examples=EXAMPLE[:48, :48])
    np.testing.assert_array_equal(tifffile.imread("out.tif"), expected)
