import pytest
import zarr
from dataset_helpers import noise, ome_image, read
from numpy.testing import assert_array_equal
from PIL import Image

from epitomic.datasets.collection_writer import CollectionWriter
from epitomic.datasets.layout import Layout
from epitomic.datasets.refs import ImageRef
from epitomic.datasets.write import write_image
from epitomic.errors import InputError

outputs = pytest.mark.parametrize("name", ["a.zarr", "a.tif", "a.png"])


def write(path, width=7, **options):
    write_image(path, noise(6, width), Layout("YX"), **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(folder, path, reason, **options):
    before = contents(folder)
    with pytest.raises(InputError, match=reason):
        write(path, **options)
    assert contents(folder) == before


@outputs
def test_our_own_output_is_replaced_only_on_request(tmp_path, name):
    write(tmp_path / name, width=600)
    assert_refused(tmp_path, tmp_path / name, "already exists")
    write(tmp_path / name, width=9, overwrite=True)
    assert_array_equal(read(tmp_path / name).data, noise(6, 9))
    assert not (tmp_path / name / "1").exists()


@outputs
def test_an_input_is_never_replaced(tmp_path, name):
    write(tmp_path / name)
    (tmp_path / "link").symlink_to(tmp_path / name)
    assert_refused(tmp_path, tmp_path / name, "input", inputs=[tmp_path / "link"], overwrite=True)


def test_an_output_neither_holds_an_input_nor_lies_in_one(tmp_path):
    store = tmp_path / "a.zarr"
    write(store)
    assert_refused(tmp_path, store, "replace the input", inputs=[store / "0"], overwrite=True)
    assert_refused(tmp_path, store / "b.zarr", "inside the input", inputs=[read(store).ref])
    write(tmp_path / "b.zarr", inputs=[tmp_path])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.zarr", "."])
def test_what_others_made_is_never_replaced(tmp_path, name):
    Image.fromarray(noise(6, 7)).save(tmp_path / "a.png")
    Image.fromarray(noise(6, 7)).save(tmp_path / "a.tif")
    ome_image(tmp_path / "a.zarr", noise(6, 7), "yx")
    assert_refused(tmp_path, tmp_path / name, "did not write", overwrite=True)


def test_what_others_added_to_our_output_is_kept(tmp_path):
    store = tmp_path / "a.zarr"
    write(store)
    (store / "thesis.txt").write_text("only copy")
    assert_refused(tmp_path, store, "thesis", overwrite=True)
    (store / "thesis.txt").rename(store / ".epitomic-progress")
    write(store, overwrite=True)
    zarr.create_group(store / "labels")
    assert_refused(tmp_path, store, "labels", overwrite=True)


def test_unusable_places_are_named(tmp_path):
    (tmp_path / "file").touch()
    assert_refused(tmp_path, tmp_path / "file/a.zarr", "not a folder")
    assert_refused(tmp_path, "memory://a.zarr", "local path")


@pytest.mark.parametrize("name", ["../up", "/root", "a/../../up", "a\\..\\up", "C:up", ""])
def test_a_name_cannot_leave_the_output(tmp_path, name):
    with pytest.raises(InputError, match="plain relative path"):
        CollectionWriter(tmp_path / "out", [ImageRef(name, "a.png")])
