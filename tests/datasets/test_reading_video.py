import pickle
import shutil

import av
import numpy as np
import pytest
from dataset_helpers import noise, read
from numpy.testing import assert_array_equal


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EPITOMIC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "video"


def record(path, frames, codec="png", pixels="rgb24", rotation=0):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=20)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.pix_fmt = pixels
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            source = "rgb24" if frame.ndim == 3 else pixels
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=source)))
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


def test_rotation_is_applied(tmp_path):
    frames = noise(2, 16, 24, 3)
    record(tmp_path / "a.mov", frames, rotation=-90)
    assert_array_equal(read(tmp_path / "a.mov").data, np.rot90(frames, -1, (1, 2)))


def test_a_video_that_ends_early_says_so(tmp_path):
    path = tmp_path / "a.avi"
    record(path, noise(10, 64, 64, 3), "mpeg4", "yuv420p")
    assert read(path).notes == ()
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    image = read(path)
    assert image.notes[0].startswith(f"Only {len(image.data)} of the 10 frames")


def test_the_cache_is_reused_refilled_and_never_stale(tmp_path, cache):
    record(tmp_path / "a.mov", noise(2, 16, 24, 3))
    pickled = pickle.dumps(read(tmp_path / "a.mov"))
    (entry,) = cache.iterdir()
    written = entry.stat().st_mtime_ns
    read(tmp_path / "a.mov")
    assert [each.stat().st_mtime_ns for each in cache.iterdir()] == [written]
    shutil.rmtree(cache)
    assert_array_equal(pickle.loads(pickled).data, noise(2, 16, 24, 3))
    record(tmp_path / "a.mov", noise(3, 16, 24, 3))
    assert_array_equal(read(tmp_path / "a.mov").data, noise(3, 16, 24, 3))
