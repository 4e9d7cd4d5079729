"""CSV as spreadsheets write and read it: rows that each name an image."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from hsm_rs.io._folders import has_image_suffix

_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

Row = tuple[int, list[str]]  # line number, cells


@dataclass
class Column:
    """A column's heading ("" if it has none) and cells."""

    name: str
    cells: list[str]

    @property
    def key(self) -> str:
        """The heading without case or punctuation."""
        return re.sub(r"[\W_]", "", self.name.lower())


@dataclass
class Table:
    """The rows of a CSV file that name images, by columns."""

    path: Path
    lines: list[int]
    files: list[str]
    columns: list[Column]

    def error(self, row: int, message: str) -> ValueError:
        """An error that names the file and the line of `row`."""
        return ValueError(f"{self.path}, line {self.lines[row]}: {message}")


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


def read_table(path: Path) -> Table:
    """Read the header and the rows below it. Titles above it and blank rows are passed over."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        readings = [_rows(text, delimiter) for delimiter in ",;\t|"]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(
            f'{path} is not a UTF-8 CSV file ({error}). Save the labels as "CSV UTF-8".'
        ) from error
    # The right delimiter is the one that sets file names apart.
    rows = max(readings, key=lambda rows: sum(_file_column(row) is not None for row in rows))
    named = [(i, at) for i, row in enumerate(rows) if (at := _file_column(row)) is not None]
    if not named:
        raise ValueError(
            f"{path} has no row with an image's file name and a label, such as 'a.jpg,cat'. "
            "Give file names with their extensions, and separate columns by commas or semicolons."
        )
    start, file_column = named[0]

    width = max(len(cells) for _, cells in rows[max(start - 1, 0) :])
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    header, body = [""] * width, rows[start:]
    if start:
        above = rows[start - 1][1]
        filled = [i for i in range(width) if i != file_column and above[i]]
        if filled and all(any(cells[i] == above[i] for _, cells in body) for i in filled):
            body = rows[start - 1 :]  # it holds labels, so it is a row with a bad file name
        elif sum(map(bool, above)) > 1:
            header = above
    columns = [Column(name, [cells[i] for _, cells in body]) for i, name in enumerate(header)]
    files = columns.pop(file_column).cells
    table = Table(path, [line for line, _ in body], files, [c for c in columns if any(c.cells)])
    for column in table.columns:
        if any(header) and not column.name and not all(column.cells):
            row_number = next(row for row, cell in enumerate(column.cells) if cell)
            raise table.error(
                row_number,
                f"{column.cells[row_number]!r} is under no heading. Name its column, or put "
                "quotes around a value that holds the delimiter.",
            )
    return table


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [_clean(cell) for cell in cells]) for cells in reader]
    return [row for row in rows if any(row[1])]


def _clean(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and _is_formula(cell[1:]) else cell  # undo write_csv


def _file_column(row: Row) -> int | None:
    cells = row[1]
    named = (i for i, cell in enumerate(cells) if has_image_suffix(cell))
    return next(named, None) if len(cells) > 1 else None
