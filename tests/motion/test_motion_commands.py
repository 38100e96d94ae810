import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from typer.testing import CliRunner

import epitomic as ep
from epitomic.cli.main import make_app
from motion.motion_helpers import discs, iou

VIDEO = discs([(30, 18, 0, 8)], count=4)
FRAMES = VIDEO.frames.clip(0, 255).astype(np.uint8)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("film.tif", FRAMES, imagej=True, metadata={"axes": "TYX"})
    Image.fromarray(VIDEO.labels[0] * 255).save("first.png")


def epitomic(line, status=0):
    result = CliRunner().invoke(make_app(), line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def test_motion():
    epitomic("motion film.tif -o flow.tif")
    flow = tifffile.imread("flow.tif")
    assert flow.shape == (4, 2, 64, 96)
    assert np.median(flow[1][:, VIDEO.labels[1] > 0], axis=1) == pytest.approx((0, 8), abs=0.1)
    assert not flow[3].any()
    assert "two frames" in epitomic("motion first.png -o no.tif", 1)


def test_track():
    epitomic("track film.tif --objects first.png -o tracked.tif")
    assert np.array_equal(tifffile.imread("tracked.tif"), ep.track(FRAMES, VIDEO.labels[0] * 255))
    assert "first frame's objects" in epitomic("track film.tif -o no.tif", 1)


def test_layers():
    epitomic("layers film.tif -o layers.zarr")
    alpha = zarr.open("layers.zarr", mode="r")["0"][...].squeeze()
    assert iou(alpha > 0.5, VIDEO.labels > 0) > 0.95
