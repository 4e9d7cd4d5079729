"""The meaning of a label CSV's columns: files, labels and the split."""

import os
import unicodedata
from pathlib import Path

import numpy as np

from hsm_rs.io._dataset import Dataset
from hsm_rs.io._folders import SPLIT_NAMES, TRAIN_NAMES, has_image_suffix, training_mask
from hsm_rs.io.tables import Column, Table, read_table

_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category")
_SPLIT_HEADINGS = ("split", "set", "subset", "partition")
_INDEX_HEADINGS = ("", "id", "imageid", "index", "unnamed0")
_NOTE_HEADINGS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_FLAG_WORDS = {"false": 0, "true": 1, "no": 0, "yes": 1}


def read_label_csv(path: Path, allow_missing: bool = False) -> Dataset:
    """Read the images, labels and split that a CSV gives."""
    table = read_table(path)
    paths = _locate_images(table, allow_missing)
    is_train = _pop_split(table)
    labels, label_names = _labels(table)
    first_rows: dict[Path, int] = {}
    for row, image in enumerate(paths):
        first = first_rows.setdefault(image, row)
        if first != row and np.any(labels[first] != labels[row]):
            raise table.error(
                row,
                f"{table.files[row]} has another label on line {table.lines[first]}. For several "
                "labels an image, use one row with a 0/1 column per label.",
            )
    return Dataset(labels=labels, label_names=label_names, paths=paths, is_train=is_train)


def _locate_images(table: Table, allow_missing: bool) -> list[Path]:
    bases = [table.path.parent, table.path.parent / "images"]
    paths, missing = [], []
    for row, cell in enumerate(table.files):
        name = cell.replace("\\", "/")
        spellings = (name, unicodedata.normalize("NFD", name))  # macOS splits off accents
        candidates = (base / spelling for base in bases for spelling in spellings)
        found = next((path for path in candidates if os.path.isfile(path)), None)
        if found is None:
            if not has_image_suffix(name):
                raise table.error(row, f"{cell!r} is not an image's name. Fix or delete the row.")
            missing.append(row)
        paths.append(found or bases[0] / name)
    if missing and (not allow_missing or len(missing) == len(paths)):
        cause = (
            f"{table.files[missing[0]]} does not exist ({len(missing)} of {len(paths)} images are "
            f"missing). Give paths relative to {bases[0]} or {bases[1]}."
        )
        raise FileNotFoundError(str(table.error(missing[0], cause)))
    return paths


def _pop_split(table: Table) -> np.ndarray | None:
    """Remove the column that fixes the split, if there is one, and return its training rows."""
    if len(table.columns) < 2:
        return None
    for column in table.columns:
        values = {cell.lower() for cell in column.cells}
        named = column.key in _SPLIT_HEADINGS
        if column.key == "istrain":
            mask = _flags(table, column).astype(bool)
        elif values <= SPLIT_NAMES and (named or (len(values) > 1 and values & TRAIN_NAMES)):
            mask = training_mask(column.cells)
        elif named:
            row = next(i for i, cell in enumerate(column.cells) if cell.lower() not in SPLIT_NAMES)
            raise table.error(
                row, f"{column.name!r} is {column.cells[row]!r}. Write train, val or test."
            )
        else:
            continue
        table.columns.remove(column)
        return mask
    return None


def _labels(table: Table) -> tuple[np.ndarray, list[str] | None]:
    columns = table.columns
    if len(columns) > 1:
        # A 0/1 column is one of several labels, even if it is called "class".
        flags = [c for c in columns if all(_flag(cell) is not None for cell in c.cells)]
        named = [c for c in columns if c.key in _LABEL_HEADINGS]
        if named and len(flags) < len(columns):
            columns = [min(named, key=lambda c: _LABEL_HEADINGS.index(c.key))]
        else:
            columns = [c for c in columns if c.key not in _INDEX_HEADINGS + _NOTE_HEADINGS]
    if not columns:
        raise ValueError(
            f"{table.path} has no label column. Add a header with a column named 'label', or "
            "with the name of each 0/1 column."
        )
    if len(columns) == 1:
        cells = columns[0].cells
        if "" in cells:
            raise table.error(cells.index(""), "the label is empty. Fill it in or delete the row.")
        return np.array(cells), None
    names = [column.name for column in columns]
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise ValueError(f"{table.path} has two columns named {twice!r}. Rename one.")
    remedy = " If one column holds the classes, name it 'label'."
    return np.stack([_flags(table, column, remedy) for column in columns], axis=1), names


def _flag(cell: str) -> int | None:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return _FLAG_WORDS.get(cell.lower())
    return int(number) if number in (0, 1) else None


def _flags(table: Table, column: Column, remedy: str = "") -> np.ndarray:
    flags = [_flag(cell) for cell in column.cells]
    if None in flags:
        row = flags.index(None)
        raise table.error(row, f"{column.name!r} is {column.cells[row]!r}, not 0 or 1.{remedy}")
    return np.array(flags, dtype=np.int64)
