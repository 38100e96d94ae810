"""Tags on an epitome, detection, clusters, coarse labels and areas."""

import csv

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from segment_helpers import bands, discs, iou, rings, weave
from skimage import data

import epitomic as ep

PLACES = [(20, 24), (70, 18), (48, 60), (80, 80)]


@pytest.fixture(scope="module")
def epitome():
    return ep.learn(discs()[0], shape=24, patch_size=4, n_iter=8)


def test_a_tag_spreads_to_every_pixel_that_lands_there(epitome):
    image, truth = discs(seed=1)
    model = ep.tag_epitome(epitome, 9 * (epitome.mean > 0.45), names="9=disc")
    assert (model.classes, model.names) == ((0, 9), {9: "disc"})
    assert iou(ep.segment(image, model), 9 * (truth == 2)) > 0.95


def test_fill_gives_untagged_places_the_tags_of_their_like(epitome):
    tags = 1 + (epitome.mean > 0.45)
    tags[np.random.default_rng(0).random(tags.shape) < 0.9] = 0
    image, truth = discs(seed=1)
    assert iou(ep.segment(image, ep.tag_epitome(epitome, tags, fill=True)), truth) > 0.9


def test_one_tagged_part_is_found_wherever_it_occurs():
    image, tag = rings(PLACES)
    model = ep.tag_epitome(ep.learn(image, shape=40), tag, image=image)
    found = ep.detect(image, model)
    np.testing.assert_allclose(sorted(found.points.tolist()), sorted(PLACES), atol=1.5)
    assert (np.diff(found.scores) <= 0).all()
    places = [(128, 127), (30, 150), (140, 40)]  # the first lies on the corner of four tiles
    stack = da.from_array(np.stack([rings(places, 160, seed)[0] for seed in (1, 2)]), 50)
    expected = sorted((frame, *place) for frame in (0, 1) for place in places)
    np.testing.assert_allclose(sorted(ep.detect(stack, model).points.tolist()), expected, atol=1.5)


def test_bad_tags_and_detections_are_refused(epitome):
    with pytest.raises(ep.InputError, match="use the epitome's"):
        ep.tag_epitome(epitome, np.ones((5, 5)))
    with pytest.raises(ep.InputError, match="nothing is painted"):
        ep.tag_epitome(epitome, np.zeros(epitome.shape))
    model = ep.tag_epitome(epitome, 1 + (epitome.mean > 0.45))
    for options in ({}, {"label": 3}, {"label": 1, "size": 0}, {"label": 1, "threshold": 0}):
        with pytest.raises(ep.InputError, match=r"which label|size must|threshold must"):
            ep.detect(discs()[0], model, **options)


def test_textures_are_clustered_commonest_first():
    truth = np.array([0, 1, 1, 1, 2, 2, 3])[bands((128, 288), 6)]
    assert iou(ep.segment(weave(truth, 1), ep.cluster_textures(weave(truth), 3)), truth) > 0.85


def test_stained_tissue_is_a_cluster():
    image = data.immunohistochemistry()[::2, ::2]
    stained = ndimage.gaussian_filter(image[..., 0] - 1.0 * image[..., 2], 3) > 25
    first = ep.segment(image, ep.cluster_textures(image, 2, channel_axis=-1)) == 1
    assert max(iou(first, stained), iou(~first, stained)) > 0.8


@pytest.mark.parametrize(("k", "message"), [(1, "from 2 up"), (65, "at most"), (3, "too plain")])
def test_impossible_clusters_are_refused(k, message):
    with pytest.raises(ep.InputError, match=message):
        ep.cluster_textures(np.ones((40, 40)), k)


def test_tiles_that_only_say_whether_they_hold_a_disc_give_the_discs():
    image, truth = discs((192, 192), 12)
    tiles = truth.reshape(6, 32, 6, 32).max((1, 3))
    model = ep.learn_coarse_labels(image, tiles, shares="1=1:1; 2=1:0.85,7:0.15")
    assert iou(ep.segment(image, model), np.where(truth == 2, 7, 1)) > 0.85


def test_one_class_for_each_frame():
    stack = np.stack([weave(np.full((64, 64), kind)) for kind in (1, 2)])
    model, truth = ep.learn_coarse_labels(stack, [1, 2], spatial_ndim=2), bands((96, 96), 2)
    assert iou(ep.segment(weave(truth, 1), model), truth) > 0.9


@pytest.mark.parametrize(
    ("labels", "shares", "message"),
    [
        ([1, 2, 1], None, "do not tile"),
        ([[1, 2]], "1=1:1", "shares must"),
        ([[1, 2]], {1: {1: 1}, 2: {2: -1}}, "shares must"),
        (1, None, "two classes"),
    ],
)
def test_bad_coarse_labels_are_refused(labels, shares, message):
    with pytest.raises(ep.InputError, match=message):
        ep.learn_coarse_labels(discs()[0], labels, shares=shares)


def test_areas_have_a_row_for_every_frame_and_class(epitome, tmp_path):
    model = ep.tag_epitome(epitome, 1 + (epitome.mean > 0.45), names={2: "=disc"})
    labels = np.ones((2, 10, 3000), np.uint8)
    labels[1, :2] = 2
    table = ep.class_areas(da.from_array(labels, 700), model, pixel_size=(2, 0.25), unit="µm")
    table.save_csv(tmp_path / "areas.csv")
    with (tmp_path / "areas.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["image", "frame", "label", "name", "pixels", "area", "unit", "fraction"],
            ["0", "0", "1", "", "30000", "15000.0", "µm^2", "1.0"],
            ["0", "0", "2", "'=disc", "0", "0.0", "µm^2", "0.0"],
            ["0", "1", "1", "", "24000", "12000.0", "µm^2", "0.8"],
            ["0", "1", "2", "'=disc", "6000", "3000.0", "µm^2", "0.2"],
        ]
