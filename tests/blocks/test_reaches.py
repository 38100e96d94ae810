"""Tasks that prepare, reach across frames, zoom or run in order, through every way to run them."""

import os
import weakref
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage

import epitomic as ep
from epitomic.batch import Job, Step, run_job
from epitomic.blocks.executor import run
from epitomic.blocks.task import Output, Reach, Task
from epitomic.kernels.threads import parallel_map
from epitomic.model.axes import Axes
from epitomic.model.source import Source
from epitomic.tasks.catalog import ENTRIES
from epitomic.tasks.entry import Entry

STACK = np.random.default_rng(0).integers(0, 9, (19, 2, 300, 290), np.uint8)


@dataclass
class Plain(Task):
    model: None = None
    activity = "Testing"
    outputs = {"out": Output("float32", is_image=True)}  # noqa: RUF012


class Neighbours(Plain):
    reach = Reach.around(1, 2, frames=(2, 2), run=4)

    def apply(self, tile):
        return {"out": self.sums(tile.values, (5, 1, 3, 3, 1))[tile.own_frames]}

    def expected(self, stack):
        return self.sums(stack.astype(float), (5, 1, 3, 3))

    def sums(self, values, size):
        return ndimage.maximum_filter(values, size) - ndimage.uniform_filter(values, size)


class CentredZoom(Plain):
    reach = Reach.around(3, 2, zoom=(1, 3))

    def prepare(self, source):
        return np.mean(np.asarray(source.array))

    def apply(self, tile):
        return {"out": tile.values.repeat(3, 2) - tile.state}

    def expected(self, stack):
        return stack.repeat(3, -1) - stack.mean()


class RunningSum(Plain):
    seen = []  # noqa: RUF012

    def fit(self, source):
        return self.but(reach=Reach.whole_frames(source, sequential=True))

    def apply(self, tile):
        self.seen.append(tile.origin)
        tile.carried["sum"] = tile.carried.get("sum", 0) + tile.values
        return {"out": tile.carried["sum"]}

    def expected(self, stack):
        return stack.cumsum(0)


KINDS = [Neighbours, CentredZoom, RunningSum]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("wrap", [np.asarray, zarr.array, lambda a: da.from_array(a, 170)])
def test_arrays(kind, wrap):
    made = run(kind(), Source(wrap(STACK), Axes(None, 2)))["out"]
    np.testing.assert_allclose(made, kind().expected(STACK), atol=1e-5)


def job_of(kind, folder, monkeypatch):
    entry = Entry("Test.", f"{__name__}:{kind.__name__}", needs_model=False)
    monkeypatch.setitem(ENTRIES, "test", entry)
    tifffile.imwrite(folder / "in.ome.tif", STACK, metadata={"axes": "TZYX", "PhysicalSizeX": 6})
    return Job([folder / "in.ome.tif"], [Step("test", folder / "out.zarr")], spatial_ndim=2)


def test_finer_pixels_fill_the_coarse_one(tmp_path, monkeypatch):
    run_job(job_of(CentredZoom, tmp_path, monkeypatch))
    group = zarr.open_group(tmp_path / "out.zarr", mode="r")
    np.testing.assert_allclose(group["0"][:], CentredZoom().expected(STACK), atol=1e-5)
    scale, shift = group.attrs["ome"]["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    assert (scale["scale"][-1], shift["translation"][-1]) == pytest.approx((2, -2))


def test_a_sequential_job_resumes_where_it_stopped(tmp_path, monkeypatch):
    job = job_of(RunningSum, tmp_path, monkeypatch)

    def stop(activity, fraction):
        if activity == "Testing" and fraction > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ep.watching(stop):
        run_job(job)
    RunningSum.seen.clear()
    run_job(job)
    assert min(RunningSum.seen)[0] > 0
    made = zarr.open_array(tmp_path / "out.zarr/0", mode="r")
    np.testing.assert_array_equal(made[:], STACK.cumsum(0))
    assert not list((tmp_path / "out.zarr").glob(".epitomic*"))


def test_nested_work_is_let_go_while_the_pool_is_busy():
    def outer(_):
        array = np.ones(3)
        gone = weakref.ref(array)
        assert list(parallel_map(array.take, [0, 1, 2] * 9)) == [1] * 27
        del array
        return gone() is None

    assert all(parallel_map(outer, range(4 * os.cpu_count())))
