"""The rows and columns of a label file, and which column names the images."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hsm_rs._datasets.folders import IMAGE_NAME, has_image_suffix
from hsm_rs._datasets.splits import split_named
from hsm_rs._errors import InputError, Option
from hsm_rs.io.tables import unescape

#: Headings of the column of images, the likeliest first.
FILE_HEADINGS = (
    *("file", "filename", "filepath", "path", "imagepath", "imgpath", "imagefile", "fname"),
    *("image", "img", "imagename", "imgname", "imageid", "imgid", "fileid", "photo", "picture"),
    *("files", "filenames", "filepaths", "paths", "images", "idcode", "id", "name"),
)
#: Headings of row numbers, as pandas writes them.
INDEX_HEADINGS = ("", "index", "unnamed0")
_DELIMITERS = "\t,;|"
#: The header, and the evidence for a delimiter, are sought in this many lines.
_TOP_LINES = 200
_NUMBER = re.compile(r"[-+]?[\d.]+")
_NOT_UTF8 = re.compile("[\0\udc80-\udcff]")
_SAVE_AS_UTF8 = 'is not UTF-8 text. Save the labels as "CSV UTF-8".'


@dataclass
class _Row:
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(eq=False)
class Column:
    """A column's number from 1, its heading ("" if it has none) and its cells."""

    number: int
    name: str
    cells: list[str]

    @property
    def key(self) -> str:
        return heading_key(self.name)

    def __str__(self) -> str:
        return repr(self.name) if self.name else f"column {self.number}"


@dataclass
class Table:
    """The rows of a label file, by columns. `columns` are those besides the file names."""

    path: Path
    lines: list[int]
    files: list[str]
    columns: list[Column]

    def error(self, row: int, *message: str | Option) -> InputError:
        """An error that names the file and the line of `row`."""
        return InputError(f"{self.path}, line {self.lines[row]}: ", *message)

    def column(self, wanted: str, option: str) -> Column:
        """The column that the argument `option` names, by its heading or else its number."""
        found = (
            [column for column in self.columns if column.name == wanted]
            or [c for c in self.columns if c.key and c.key == heading_key(wanted)]
            or [column for column in self.columns if str(column.number) == wanted]
        )
        if len(found) != 1:
            others = ", ".join(map(str, self.columns)) or "none"
            raise InputError(
                f"{self.path} has {'several columns' if found else 'no column'} {wanted!r} for ",
                Option(option),
                f". Besides the file names, its columns are: {others}.",
            )
        return found[0]

    def require_text(self, row: int, cell: str) -> None:
        """Raise if `cell` was not UTF-8, which only the names of existing files may be."""
        if _NOT_UTF8.search(cell):
            raise self.error(row, f"{cell!a} {_SAVE_AS_UTF8}")


def heading_key(heading: str) -> str:
    """The heading without case or punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


def read_table(path: Path, file_column: str | None = None) -> Table:
    """Read the header and the rows below it. Titles above it and blank rows are passed over."""
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise InputError(f"{path} {_SAVE_AS_UTF8}")
    try:
        delimiter = _delimiter("\n".join(text.split("\n", _TOP_LINES)[:_TOP_LINES]))
        rows = _delimited(text, delimiter) if delimiter else _listed(text)
    except csv.Error as error:
        raise InputError(f"{path} has a quote that is not closed ({error}). Close it.") from error
    at = _file_column(path, rows[:_TOP_LINES], file_column)
    header, body = _header_and_body(rows, at, file_column)
    if not body:
        raise InputError(f"{path} has no row with an image's name, such as 'a.jpg,cat'.")
    if header and not delimiter and heading_key(header.cell(at)) not in FILE_HEADINGS:
        header = header if file_column == header.cell(at) else None  # a list's title
    return _by_columns(path, header, body, at)


def _by_columns(path: Path, header: _Row | None, body: list[_Row], file_column: int) -> Table:
    names = header or _Row(0, [])
    width = max(len(row.cells) for row in (names, *body))
    columns = [Column(i + 1, names.cell(i), [row.cell(i) for row in body]) for i in range(width)]
    files = columns.pop(file_column).cells
    columns = [column for column in columns if column.name or any(column.cells)]
    table = Table(path, [row.line for row in body], files, columns)
    for column in columns if header else []:
        is_index = column.number == 1 and all(column.cells)
        if not column.name and not is_index:
            row = next(row for row, cell in enumerate(column.cells) if cell)
            raise table.error(
                row,
                f"{column.cells[row]!r} is under no heading. Name its column, or put quotes "
                "around a value that holds the delimiter.",
            )
    return table


def _is_file_name(cell: str) -> bool:
    return has_image_suffix(cell) and "://" not in cell


def _delimiter(text: str) -> str | None:
    """The delimiter that sets file names apart and gives rows of one width; None for a list."""

    def evidence(delimiter: str) -> tuple[int, int]:
        rows = [row.cells for row in _split(text, delimiter) if len(row.cells) > 1]
        widths = Counter(map(len, rows))
        return sum(any(map(_is_file_name, row)) for row in rows), max(widths.values(), default=0)

    best = max(_DELIMITERS, key=evidence)
    named, alike = evidence(best)
    listed = _listed(text)
    named_in_list = sum(_is_file_name(row.cells[0]) for row in listed)
    if named or named_in_list:
        return best if 2 * named > named_in_list else None
    return best if 2 * alike >= len(listed) else None


def _split(text: str, delimiter: str, *, strict: bool = False) -> list[_Row]:
    file = io.StringIO(text)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows = [_Row(reader.line_num, list(map(_clean, cells))) for cells in reader]
    return [row for row in rows if any(row.cells)]


def _delimited(text: str, delimiter: str) -> list[_Row]:
    rows = _split(text, delimiter)
    if any("\n" in cell for row in rows for cell in row.cells):
        return _split(text, delimiter, strict=True)  # an open quote would swallow rows
    return rows


def _listed(text: str) -> list[_Row]:
    """Rows of a name and perhaps a label, either of which may hold spaces."""
    rows = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not (line.startswith("#") and not IMAGE_NAME.search(line)):
            rows.append(_Row(number, [_clean(cell.strip('"')) for cell in _name_and_label(line)]))
    # As many numbers in every row are columns, not one label, and so is a closing split.
    words = [row.cell(1).split() for row in rows]
    numbers = [row for row in words if row and all(map(_NUMBER.fullmatch, row))]
    if len(numbers) >= len(rows) - 1 and len(set(map(len, numbers))) == 1:
        return [_Row(row.line, [row.cells[0], *row.cell(1).split()]) for row in rows]
    closed = [row for row in words if len(row) > 1 and split_named(row[-1])]
    if len(closed) >= max(len(rows) - 1, 2):
        return [_Row(row.line, [row.cells[0], *row.cell(1).rsplit(maxsplit=1)]) for row in rows]
    return rows


def _name_and_label(line: str) -> list[str]:
    match = IMAGE_NAME.search(line)
    if match is None or has_image_suffix(line):
        return line.split(maxsplit=0 if match else 1)
    return [line[: match.end()], line[match.end() :].strip()]


def _clean(cell: str) -> str:
    return unescape(unicodedata.normalize("NFC", cell.strip()))


def _file_column(path: Path, rows: list[_Row], wanted: str | None) -> int:
    """The index of the column of images."""
    if wanted is not None:
        found = _headed(rows, [heading_key(wanted)])
        numbers = [str(i + 1) for i in range(max((len(row.cells) for row in rows), default=0))]
        if found is None and wanted in numbers:
            found = numbers.index(wanted)
        if found is None:
            raise InputError(f"{path} has no column {wanted!r} for ", Option("file_column"), ".")
        return found
    counts = Counter(i for row in rows for i, cell in enumerate(row.cells) if _is_file_name(cell))
    named = [column for column, count in counts.items() if 2 * count > max(counts.values())]
    if named:
        found = _among_named(rows, named)
    else:
        found = _headed(rows, FILE_HEADINGS)
        if found is None and not (rows and heading_key(rows[0].cells[0]) in INDEX_HEADINGS):
            found = 0
    if found is None:
        raise InputError(
            f"{path} has more than one column that may name the images. Choose it with ",
            Option("file_column"),
            ".",
        )
    return found


def _headed(rows: list[_Row], headings: Sequence[str]) -> int | None:
    """The column under the likeliest of `headings`, in the first row that has one."""
    for row in _without_titles(rows):
        keys = [heading_key(cell) for cell in row.cells]
        for heading in headings:
            if heading in keys:
                return keys.index(heading)
    return None


def _without_titles(rows: list[_Row]) -> list[_Row]:
    full = [row for row in rows if sum(map(bool, row.cells)) > 1]
    return full if 2 * len(full) >= len(rows) else rows


def _among_named(rows: list[_Row], named: list[int]) -> int | None:
    """Choose among the columns of file names, such as an image's and its mask's."""
    if len(named) == 1:
        return named[0]
    body = [[row.cell(i) for i in named] for row in rows if _is_file_name(row.cell(named[0]))]
    longest = max(range(len(named)), key=lambda i: len(body[0][i]))
    paths = [["/" + cell.replace("\\", "/") for cell in cells] for cells in body]
    if all(row[longest].endswith(path) for row in paths for path in row):
        return named[longest]  # a path, and its last part again
    headed = [i for i in named if any(heading_key(row.cell(i)) in FILE_HEADINGS for row in rows)]
    return headed[0] if len(headed) == 1 else None


def _header_and_body(
    rows: list[_Row], at: int, wanted: str | None
) -> tuple[_Row | None, list[_Row]]:
    first_file = next((i for i, row in enumerate(rows) if _is_file_name(row.cell(at))), None)
    headings = {*FILE_HEADINGS, heading_key(wanted or "")} - {"", str(at + 1)}
    candidates = _without_titles(rows[:_TOP_LINES])
    for index, row in enumerate(rows[:_TOP_LINES][:first_file]):
        if heading_key(row.cell(at)) in headings and row in candidates:
            return row, rows[index + 1 :]
    # Ids look like any other word, so only their first row can be a header of unknown words.
    start = first_file
    if start is None:
        start = int(len(rows) > 1 and _looks_like_header(rows[0], rows[1:], at))
    if start == 0:
        return None, rows
    above = rows[start - 1]
    if _holds_labels(above, rows[start:], at):
        return None, rows[start - 1 :]  # a row with a bad file name
    return (above if sum(map(bool, above.cells)) > 1 else None), rows[start:]


def _looks_like_header(row: _Row, body: list[_Row], at: int) -> bool:
    """Whether `row` has a word with neither digits nor a folder above ids that have them."""
    marks = re.compile(r"[\d/\\]")
    return not marks.search(row.cell(at)) and all(marks.search(other.cell(at)) for other in body)


def _holds_labels(row: _Row, body: list[_Row], at: int) -> bool:
    filled = [i for i, cell in enumerate(row.cells) if cell and i != at]
    return bool(filled) and all(any(other.cell(i) == row.cell(i) for other in body) for i in filled)
