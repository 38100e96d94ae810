"""Tables for spreadsheets."""

import csv
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from epitomic.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(
    path: str | PathLike[str], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write atomically, in the UTF-8 that Excel recognises.

    Text that a spreadsheet would run as a formula gets an apostrophe in front; numbers do not.
    """
    with (
        replacing(Path(path)) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
