"""Paint on an epitome reaches its images, and nothing else changes."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

import epitomic as ep
from epitomic.cli.main import app

RNG = np.random.default_rng(0)
MEAN = RNG.uniform(40, 200, (16, 16))
EPITOME = ep.Epitome(MEAN, 9.0, patch_size=4)
SPOT = np.zeros((16, 16))
SPOT[3:7, 5:9] = 1
FRAMES = np.stack([np.tile(np.roll(MEAN, at, 1), (10, 3)) for at in (0, 5)])
FRAMES += RNG.normal(0, 2, FRAMES.shape)
WHERE = np.stack([np.tile(np.roll(SPOT, at, 1), (10, 3)) for at in (0, 5)])


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: da.from_array(a, (1, 50, 17))])
def test_the_change_follows_the_texture_and_detail_stays(wrap):
    edited = ep.edit(wrap(FRAMES), EPITOME, EPITOME.replace(mean=MEAN + 30 * SPOT))
    assert edited.dtype == np.float32
    np.testing.assert_allclose(edited, FRAMES + 30 * WHERE, atol=1e-3)


def test_brightness_invariance_adds_no_offset():
    epitome = EPITOME.replace(brightness_invariant=True)
    edited = ep.edit(FRAMES + 500, epitome, MEAN + 30 * SPOT)
    np.testing.assert_allclose(edited, FRAMES + 500 + 30 * WHERE, atol=1e-2)


def test_a_painted_array_may_be_grey_as_colour_with_alpha():
    painted = np.dstack([MEAN + 30 * SPOT] * 3 + [np.full_like(MEAN, 255)])
    np.testing.assert_allclose(ep.edit(FRAMES, EPITOME, painted), FRAMES + 30 * WHERE, atol=1e-3)


def test_through_a_paint_program_that_saves_colour(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EPITOME.save("m.epitome")
    tifffile.imwrite("in.tif", FRAMES[0].astype(np.float32))
    assert CliRunner().invoke(app, "mean m.epitome -o mean.png").exit_code == 0
    painted = np.where(SPOT, 255, Image.open("mean.png")).astype(np.uint8)
    Image.fromarray(painted).convert("RGBA").save("painted.png")
    done = CliRunner().invoke(app, "edit in.tif -m m.epitome --painted painted.png -o out.tif")
    assert done.exit_code == 0, done.output
    change = np.tile(SPOT * (255 - MEAN), (10, 3))
    np.testing.assert_allclose(tifffile.imread("out.tif"), FRAMES[0] + change, atol=1e-3)


@pytest.mark.parametrize(
    ("painted", "complaint"),
    [(MEAN[1:], "15×16 with 1"), (MEAN * np.nan, "finite"), (None, "needs the painted mean")],
)
def test_other_pictures_are_refused(painted, complaint):
    with pytest.raises(ep.InputError, match=complaint):
        ep.edit(FRAMES, EPITOME, painted)
