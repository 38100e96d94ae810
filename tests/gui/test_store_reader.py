"""What the commands write, opened in napari."""

import numpy as np
import pytest
from gui_helpers import names, texture
from napari.components import ViewerModel
from napari.layers import Labels

import epitomic as ep
from epitomic.batch import Job, Step, run_job
from epitomic.datasets.collection_writer import CollectionWriter
from epitomic.datasets.layout import Layout
from epitomic.datasets.refs import ImageRef, Plate
from epitomic.datasets.write import write_image


def opened(path):
    viewer = ViewerModel()
    viewer.open(path, plugin="napari-epitome")
    return viewer


def test_a_colour_pyramid_keeps_its_place_and_range(tmp_path):
    pixels = texture(20, 600, 3) * 200
    units = ("micrometer", "micrometer", None)
    write_image(tmp_path / "a.zarr", pixels, Layout("YXC", (2, 0.5, 1), (3, 4, 0), units, rgb=True))
    (layer,) = opened(tmp_path / "a.zarr").layers
    assert [level.shape for level in layer.data] == [(20, 600, 3), (10, 300, 3), (5, 150, 3)]
    np.testing.assert_array_equal(layer.data[0], pixels)
    assert (layer.rgb, *layer.scale, *layer.translate) == (True, 2, 0.5, 3, 4)
    assert [str(unit) for unit in layer.units] == ["micrometer"] * 2
    assert 100 < layer.contrast_limits[1] <= 200


def test_labels_keep_their_colours(tmp_path):
    labels = np.arange(120, dtype=np.uint8).reshape(10, 12) % 3
    colors = {1: (255, 0, 0, 255), 2: (0, 0, 255, 255)}
    write_image(tmp_path / "a.zarr", labels, Layout("YX", labels=True, colors=colors))
    (layer,) = opened(tmp_path / "a.zarr").layers
    assert isinstance(layer, Labels)
    np.testing.assert_array_equal(layer.data, labels)
    np.testing.assert_array_equal(layer.get_color(2), (0, 0, 1, 1))


def test_further_outputs_are_hidden_layers(tmp_path):
    pixels, epitome = texture(20, 24), ep.Epitome(texture(9, 9), 0.01, patch_size=4)
    write_image(tmp_path / "in.zarr", pixels, Layout("YX"))
    epitome.save(tmp_path / "m.epitome")
    steps = [Step("match", tmp_path / "a.zarr")]
    run_job(Job([tmp_path / "in.zarr"], steps, model=tmp_path / "m.epitome"))
    viewer, found = opened(tmp_path / "a.zarr"), ep.match(pixels, epitome)
    assert names(viewer) == ["a channel 1", "a channel 2", "a log_likelihood"]
    np.testing.assert_array_equal(viewer.layers[1].data, found.position[..., 1])
    np.testing.assert_array_equal(viewer.layers[2].data, found.log_likelihood)
    assert (viewer.layers[2].visible, *viewer.layers[2].translate) == (False, 1.5, 1.5)


def test_a_plate_is_laid_out_by_row_and_column(tmp_path):
    plate = Plate(("A", "B"), ("1", "2", "3"))
    refs = [ImageRef(name, "plate", plate=plate) for name in ("A/1/0", "A/3/0", "B/2/0")]
    writer = CollectionWriter(tmp_path / "p.zarr", refs)
    writer.create()
    for at, ref in enumerate(refs):
        write_image(writer.image_path(ref), texture(50 - at, 100), Layout("YX"))
    with pytest.raises(ep.InputError, match="unfinished"):
        opened(tmp_path / "p.zarr")
    writer.finish()
    viewer = opened(tmp_path / "p.zarr")
    assert names(viewer) == [ref.name for ref in refs]
    places = [layer.translate for layer in viewer.layers]
    np.testing.assert_allclose(places, [(0, 0), (0, 216), (54, 108)])
