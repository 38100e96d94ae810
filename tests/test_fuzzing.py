"""Models, indexes and job files with one part changed either work or give a clear error.

FUZZ_ROUNDS=3000 runs it for longer.
"""

import io
import json
import os
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import epitomic as ep
from epitomic.batch import load_job
from epitomic.tasks.catalog import ENTRIES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
SAVED = sorted((Path(__file__).parent / "data").glob("*.epitome"))
NUMBERS = [0, -1, 1, 2, 3, 1000, 10**6, 10**30, 0.5, -1e300, 1e-300, float("nan"), float("inf")]
VALUES = [*NUMBERS, None, True, "", "raw", "../x", [], [[]], [1], [10**6] * 2, [[3, 3]] * 500, {}]
TOML = ["0", "-1", "1e999", "nan", "9" * 30, "true", '""', '"\\u0000"', '"٣"', "[]", "[[1]]", "{}"]
TOML += ["1979-05-27", '"a"', '["a", 1]', "[{}]", '"~no one/x"', '"' + "9" * 5000 + '"', "2.5"]


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def changed_header(text, rng):
    header = json.loads(text)
    node, key = rng.choice(list(places(header)))
    node[key] = rng.choice(VALUES)
    if rng.random() < 0.1:
        del node[key]
    return json.dumps(header)


def changed_array(content, rng):
    array, how = np.load(io.BytesIO(content)), rng.randrange(7)
    with suppress(ValueError, TypeError, OverflowError, IndexError), np.errstate(all="ignore"):
        if how < 2:
            array.flat[rng.randrange(array.size) if how else slice(None)] = rng.choice(NUMBERS)
        elif how < 4:
            array = array.astype(rng.choice(["?", "i1", ">u8", "f2", ">f8", "c8", "U3", "M8[s]"]))
        else:
            shapes = [array[:0], array[1:], array[..., :1], array[None], array.T, array.flat[0]]
            array = rng.choice([*shapes, np.concatenate([array, array])])
    np.save(saved := io.BytesIO(), array)
    return saved.getvalue()


def use(model):
    model.describe()
    if model.kind == "index":
        return ep.search(model, regions=np.ones(model.epitome.shape, bool))
    channels = (min(model.image_channels, 9),) * model.expects_channel_axis
    image = np.random.default_rng(0).integers(2, size=(24,) * model.spatial_ndim + channels)
    if model.kind == "layers":
        return ep.separate_layers(image, model=model)
    return (ep.reconstruct if model.kind == "epitome" else ep.segment)(image, model)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
def test_saved_files(saved, tmp_path):
    with zipfile.ZipFile(saved) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    refused, arrays = 0, [name for name in entries if name.endswith(".npy")]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        name = rng.choice(arrays) if seed % 2 else "header.json"
        change = changed_array if seed % 2 else changed_header
        with zipfile.ZipFile(tmp_path / "m.epitome", "w") as archive:
            for key, content in (entries | {name: change(entries[name], rng)}).items():
                archive.writestr(key, content)
        try:
            use(ep.load(tmp_path / "m.epitome"))
        except ep.InputError:
            refused += 1
        except Exception as error:
            error.add_note(f"Seed {seed} changed {name}.")
            raise
    assert refused > ROUNDS / 4


def test_job_files(tmp_path):
    refused = 0
    for seed in range(10 * ROUNDS):
        rng = random.Random(seed)
        verb = rng.choice(list(ENTRIES))
        top = {"inputs": '"scans"', "model": '"m.epitome"'}
        step = {"output": '"out.zarr"'}
        tables = [
            (top, ["inputs", "model", "axes", "spatial_ndim", "labels", "learn"]),
            (step, ["output", *ENTRIES[verb].options.__dataclass_fields__]),
        ]
        table, keys = rng.choice(tables)
        table[rng.choice(keys)] = rng.choice(TOML)
        before, after = ("".join(f"{k} = {v}\n" for k, v in t.items()) for t in (top, step))
        (tmp_path / "job.toml").write_text(f"{before}[{verb}]\n{after}", "utf-8")
        try:
            assert load_job(tmp_path / "job.toml").steps[0].verb == verb
        except ep.InputError:
            refused += 1
    assert refused > 5 * ROUNDS
