"""The examples in the docs run, and show what they claim."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


@pytest.mark.parametrize("name", ["learning", "patch_sizes", "variants"])
def test_figures(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    made = list(tmp_path.iterdir())
    assert made
    for path in made:
        with Image.open(path) as new, Image.open(EXAMPLES.parent / "images" / path.name) as shown:
            assert new.size == shown.size
            assert np.mean(new) == pytest.approx(np.mean(shown), rel=0.05)


def test_planted_motifs_are_recovered(capsys):
    runpy.run_path(str(EXAMPLES / "motifs.py"))
    printed = capsys.readouterr().out
    assert [float(each) > 0.95 for each in re.findall(r"correlation (\S+)", printed)] == [True] * 2
    ring = printed.split("text: ")[1].strip() * 2
    assert all(word in ring for word in ("microscope", "epitomical", "watershed"))
