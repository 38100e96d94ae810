"""The .epitome file."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import epitomic as ep

SAVED = Path(__file__).parents[1] / "data"
IMAGE = np.sin(np.arange(24 * 24).reshape(24, 24) ** 1.1).round(1) + 1
ARRAYS = ["mean", "variance", "priors", "usages", "history", "transforms", "tessellation_prior"]
SETTINGS = ["patch_sizes", "tessellation", "brightness_invariant", "measurement", "density"]


@pytest.fixture
def path(tmp_path):
    ep.learn(IMAGE, n_iter=1).save(tmp_path / "modèle 1.epitome")
    return tmp_path / "modèle 1.epitome"


def rewrite(path, name, content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        entries = {each: archive.read(each) for each in archive.namelist()} | {name: content}
    with zipfile.ZipFile(path, "w", compression) as archive:
        for each, data in entries.items():
            archive.writestr(each, data)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"patch_sizes": [(6, 4), 3], "transforms": "rotations", "brightness_invariant": True},
        {"tessellation": [8, 4, 2], "tessellation_prior": "learned", "density": "poisson"},
        {"measurement": "gradient"},
        {"measurement": "edges"},
        {"density": "categorical"},
        {"channel_axis": 0},
    ],
    ids=str,
)
def test_everything_comes_back(tmp_path, options):
    epitome = ep.learn(IMAGE, n_iter=2, **options)
    epitome.save(tmp_path / "a.epitome")
    loaded = ep.load(tmp_path / "a.epitome")
    for name in ARRAYS:
        assert_array_equal(getattr(loaded, name), getattr(epitome, name))
    for name in [*SETTINGS, "channel_axis"]:
        assert getattr(loaded, name) == getattr(epitome, name)
    assert_array_equal(ep.reconstruct(IMAGE, loaded), ep.reconstruct(IMAGE, epitome))


@pytest.mark.parametrize("name", ["plain", "tessellated", "edges"])
def test_version_1_files_open_and_mean_the_same(name):
    epitome = ep.load(SAVED / f"v1_{name}.epitome")
    expected = json.loads((SAVED / "v1_expected.json").read_text())[name]
    assert repr(epitome) == expected["repr"]
    found = ep.match(IMAGE, epitome, method="exact").log_likelihood
    assert_allclose(found.ravel()[::50], expected["log_likelihood"], atol=0.01)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before = path.read_bytes()

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        ep.Epitome(IMAGE, 1, patch_size=2).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_truncated_and_damaged_files_give_clear_errors(path):
    whole, mean, rng = path.read_bytes(), ep.load(path).mean, np.random.default_rng(0)
    for size in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ep.InputError, match="truncated"):
            ep.load(path)
    for at in rng.integers(len(whole), size=300):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = ep.load(path)
        except ep.InputError:
            continue
        assert_array_equal(loaded.mean, mean)


def test_a_newer_version_asks_for_an_upgrade(path):
    rewrite(path, "header.json", json.dumps({"version": 99}))
    with pytest.raises(ep.InputError, match="upgrade"):
        ep.load(path)


def test_pickles_are_refused(path):
    entry = io.BytesIO()
    np.save(entry, np.array([{}], object))
    rewrite(path, "mean.npy", entry.getvalue())
    with pytest.raises(ep.InputError, match="damaged"):
        ep.load(path)


def test_a_small_file_cannot_claim_a_huge_array(path):
    entry = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(entry, header)
    rewrite(path, "mean.npy", entry.getvalue())
    with pytest.raises(ep.InputError, match="damaged"):
        ep.load(path)
    rewrite(path, "mean.npy", bytes(10**7), zipfile.ZIP_DEFLATED)
    with pytest.raises(ep.InputError, match="claims more"):
        ep.load(path)
