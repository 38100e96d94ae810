"""The examples in the docs run, and show what they claim."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import epitomic as ep
from epitomic.cli.main import app

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
FIGURES = [path.stem for path in sorted(EXAMPLES.glob("*.py")) if "import save" in path.read_text()]


@pytest.mark.parametrize("name", FIGURES)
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


def test_the_reference_lists_every_name_and_command():
    api, commands = ((EXAMPLES.parent / f"{page}.md").read_text() for page in ("api", "commands"))
    assert [name for name in ep.__all__ if not re.search(rf"`{name}\b", api)] == []
    assert [c.name for c in app.registered_commands if f"`{c.name}" not in commands] == []


def test_links_lead_to_files():
    root = EXAMPLES.parents[1]
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
