import numpy as np
import pytest
import zarr
from scipy import ndimage

import epitomic as ep
from motion.motion_helpers import discs, iou

CROSSING = [(30, 18, 0, 8)]


def separate(frames, **options):
    return ep.separate_layers(frames, spatial_ndim=2, **options)


@pytest.mark.parametrize(
    "video",
    [
        discs(CROSSING),
        discs([(30, 48, 0, 0)], pan=5),
        discs([(30, 30, 0, 20)], count=2),
        discs(CROSSING, scene=np.full((300, 300), 20.0)),
    ],
    ids=["fixed camera", "following camera", "two frames", "blank scene"],
)
def test_what_moves_is_in_front_and_is_removed(video):
    found, front = separate(video.frames), video.labels > 0
    assert min(map(iou, found.alpha > 0.5, front)) > 0.95
    assert np.abs(found.back - video.back)[front].mean() < 4
    recomposed = found.alpha * found.front + (1 - found.alpha) * found.back
    assert np.abs(recomposed - video.frames).max() < 1e-3
    assert found.note == ""
    beside = ndimage.binary_dilation(front, axes=(1, 2), iterations=4) & (found.alpha == 0)
    assert found.front[beside].mean() == pytest.approx(video.frames[front].mean(), abs=10)


def test_a_slow_thing_that_never_leaves_its_place():
    video = discs([(30, 40, 0, 0.3)], count=16, radius=16)
    assert iou(separate(video.frames).alpha > 0.5, video.labels > 0) > 0.95


def test_bleaching_gaps_and_a_second_shot():
    shots = (
        discs(CROSSING, count=6),
        discs(CROSSING, count=6, scene=np.indices((300, 300))[1] % 50 * 2.0),
    )
    frames, labels, _ = map(np.concatenate, zip(*shots, strict=True))
    frames = 60000 + frames * np.linspace(1, 0.7, 12)[:, None, None]
    frames[2, 50:60, 5:20] = frames[:, 2:5, 2:5] = np.nan
    found = separate(frames)
    assert iou(found.alpha > 0.5, labels > 0) > 0.95
    assert np.isfinite(found.layers).all()


@pytest.mark.parametrize("frames", [np.ones((3, 20, 20)), discs([], count=4, pan=2.5).frames])
def test_nothing_moves(frames):
    found = separate(frames)
    assert not found.alpha.any()
    assert np.allclose(found.back, frames)
    assert "Nothing moves" in found.note


def test_time_must_be_the_first_axis():
    with pytest.raises(ep.InputError, match="first axis of a video is time"):
        separate(discs(CROSSING, count=2).frames[None])


def test_strokes_on_a_middle_frame_choose_one_of_two_movers():
    video = discs([(16, 18, 0, 8), (48, 80, 0, -8)], count=6)
    strokes = np.zeros_like(video.labels)
    strokes[2, 14:18, 28:40], strokes[2, 46:50, 58:70] = 1, 2
    assert iou(separate(video.frames, scribbles=strokes).alpha > 0.5, video.labels == 1) > 0.9


def test_strokes_choose_what_does_not_move():
    video, strokes = discs([(30, 48, 0, 0)], count=3), np.zeros((64, 96), np.uint8)
    strokes[29:31, 40:56], strokes[[6, 58], 5:90] = 1, 2
    found = separate(video.frames, scribbles=strokes)
    assert iou(found.alpha > 0.5, video.labels == 1) > 0.9
    assert np.abs(found.back - video.back)[video.labels == 1].mean() < 30  # the disc's is 100
    with pytest.raises(ep.InputError, match="not 3"):
        separate(video.frames, scribbles=strokes + 1)


def test_zarr_equals_whole_and_the_model_applies(tmp_path):
    video = discs([(30, 14, 0, 6)], count=10, pan=1)
    frames = np.stack([video.frames, video.frames[::-1, ::-1]], axis=1).astype(np.float32)
    stored = zarr.create_array(tmp_path / "video.zarr", data=frames, chunks=(3, 1, 40, 50))
    whole, lazy = separate(frames), separate(stored)
    assert np.array_equal(lazy.back.compute(), whole.back)
    assert iou(whole.alpha[::-1, 1, ::-1] > 0.5, video.labels > 0) > 0.95
    whole.model.save(tmp_path / "layers.epitome")
    other = discs([(40, 60, 0, 0)], count=1, pan=9)
    applied = ep.separate_layers(other.frames[0], ep.load(tmp_path / "layers.epitome"))
    assert iou(applied.alpha > 0.5, other.labels[0] > 0) > 0.8


def test_large_frames_keep_a_crisp_edge():
    video = discs([(180, 100, 0, 60)], count=4, shape=(361, 401), radius=40)
    assert iou(separate(video.frames, n_iter=0).alpha > 0.5, video.labels > 0) > 0.985


def test_a_camera_that_creeps_and_one_that_is_bumped():
    creeping, bumped = discs([], count=12, pan=0.04), discs([], count=12)
    bumped.frames[7] = discs([], count=2, pan=3).frames[1]
    for video in (creeping, bumped):
        assert not separate(video.frames).alpha.any()
