import os
import pickle
import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from dataset_helpers import noise, read
from numpy.testing import assert_array_equal

from epitomic.datasets.formats import video, video_cache
from epitomic.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EPITOMIC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "video"


def record(path, frames, codec="png", pixels="rgb24", turn=None, ticks=None, **settings):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=20)
        size = {"height": frames.shape[1], "width": frames.shape[2], "pix_fmt": pixels}
        for name, value in (size | settings).items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        for tick, values in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(values, "rgb24" if values.ndim == 3 else pixels)
            if "color_range" in settings:
                coding = {"dst_color_range": settings["color_range"], "dst_colorspace": "ITU709"}
                frame = frame.reformat(format=pixels, **coding)
            frame.pts, frame.time_base = tick, Fraction(1, 20)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_compressed_frames_come_in_order(tmp_path):
    greys = np.arange(10, 250, 10, dtype="uint8")
    record(
        tmp_path / "a.mp4", np.tile(greys[:, None, None, None], (256, 256, 3)), "mpeg4", "yuv420p"
    )
    image = read(tmp_path / "a.mp4")
    assert image.data.chunks[0] < len(greys)
    np.testing.assert_allclose(image.data[:, 9, 9, 1], greys, atol=4)
    assert (image.layout.letters, image.layout.rgb) == ("TYXC", True)
    assert (image.layout.scale[0], image.layout.units[0]) == (0.05, "second")


def test_grey_keeps_sixteen_bits(tmp_path):
    frames = noise(3, 16, 24, dtype="uint16")
    record(tmp_path / "a.mkv", frames, "ffv1", "gray16le")
    assert_array_equal(read(tmp_path / "a.mkv").data, frames, strict=True)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [-1, 0, 1, 2])
def test_rotation_and_mirroring_are_applied(tmp_path, turns, mirrored):
    frames = noise(2, 16, 24, 3)
    record(tmp_path / "a.mov", frames, turn=(90 * turns, mirrored))
    expected = np.rot90(frames, turns, (1, 2))[:, :, :: -1 if mirrored else 1]
    assert_array_equal(read(tmp_path / "a.mov").data, expected)


@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize(("pixels", "factor"), [("yuv420p", 1), ("yuv422p10le", 257)])
def test_colours_follow_the_range_and_the_matrix(tmp_path, color_range, pixels, factor):
    frames = np.full((2, 31, 45, 3), (230, 20, 90), np.uint8)
    record(tmp_path / "a.mkv", frames, "ffv1", pixels, color_range=color_range, colorspace=1)
    np.testing.assert_allclose(read(tmp_path / "a.mkv").data[...] / factor, frames, atol=4)


def test_pixels_need_not_be_square_nor_frames_even(tmp_path):
    frames, wide = noise(5, 16, 24, 3), {"sample_aspect_ratio": Fraction(3, 2)}
    record(tmp_path / "a.avi", frames, "mpeg4", "yuv420p", ticks=[0, 1, 2, 10, 20], **wide)
    image = read(tmp_path / "a.avi")
    assert image.layout.scale == pytest.approx((0.25, 1, 1.5, 1))
    assert image.notes == ("Its frames are unevenly spaced in time.",)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_video_that_ends_early_says_so(tmp_path, name):
    record(path := tmp_path / name, noise(10, 64, 64, 3), "mpeg4", "yuv420p")
    assert read(path).notes == ()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    image = read(path)
    assert image.notes == (f"Only {len(image.data) / 20} of its 0.5 seconds could be decoded.",)


def test_a_playlist_is_not_a_video(tmp_path):
    record(tmp_path / "a.mov", noise(2, 16, 24, 3))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mov\n")
    with pytest.raises(InputError, match="not a video"):
        read(tmp_path / "list.mp4")


def test_decoding_stops_at_more_pixels_than_a_file_can_hold(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(video, "most_held", lambda size: 1000)
    record(tmp_path / "a.mov", noise(3, 16, 24, 3))
    with pytest.raises(InputError, match="too little data"):
        read(tmp_path / "a.mov")
    assert not list(cache.iterdir())


def test_the_cache_keeps_to_its_budget(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(video_cache, "KEPT_BYTES", 150_000)
    frames, images = noise(2, 128, 128, 3), []
    (cache / "killed.partial").mkdir(parents=True)
    os.utime(cache / "killed.partial", (0, 0))
    for name in "abc":
        record(tmp_path / f"{name}.mov", frames)
        images.append(read(tmp_path / f"{name}.mov"))
    assert len(list(cache.iterdir())) == 3  # all are in use
    video_cache.prune()
    assert len(list(cache.iterdir())) == 1
    assert_array_equal(images[0].data, frames)


def test_the_cache_is_reused_refilled_and_never_stale(tmp_path, cache):
    record(tmp_path / "a.mov", noise(2, 16, 24, 3))
    pickled = pickle.dumps(read(tmp_path / "a.mov"))
    (entry,) = cache.glob("*/zarr.json")
    written = entry.stat().st_mtime_ns
    read(tmp_path / "a.mov")
    assert [each.stat().st_mtime_ns for each in cache.glob("*/zarr.json")] == [written]
    shutil.rmtree(cache)
    assert_array_equal(pickle.loads(pickled).data, noise(2, 16, 24, 3))
    record(tmp_path / "a.mov", noise(3, 16, 24, 3))
    assert_array_equal(read(tmp_path / "a.mov").data, noise(3, 16, 24, 3))
