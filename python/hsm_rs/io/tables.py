"""CSV that spreadsheets open safely."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def write_csv(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Write rows so that a spreadsheet runs no cell as a formula.

    Parameters
    ----------
    file : text stream
    rows : iterable of rows
        Text such as ``=1+1`` gets a leading apostrophe. Numbers such as ``-1`` are left alone.
    """
    csv.writer(file, lineterminator="\n").writerows(
        [f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in rows
    )


def _is_formula(cell: object) -> bool:
    if not isinstance(cell, str | Path):
        return False
    return bool(_FORMULA.match(str(cell))) and not _NUMBER.fullmatch(str(cell))


def unescape(cell: str) -> str:
    """Remove the apostrophe that `write_csv` adds."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell
