"""Where the examples put their pictures: in the folder given as an argument, or in docs/images."""

import sys
from pathlib import Path

from epitomic.datasets.sheet import contact_sheet


def save(name, panels, columns=4, side=256):
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images"
    contact_sheet(panels, columns, side).save(folder / f"{name}.jpg", quality=88)
