"""From a label file, a CSV or a list, to its images, labels and split."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hsm_rs._datasets.columns import flags, label_columns, read_splits, split_column
from hsm_rs._datasets.dataset import Dataset
from hsm_rs._datasets.folders import has_image_suffix
from hsm_rs._datasets.labels import as_tags, merge_repeats, read_tags
from hsm_rs._datasets.locate import locate
from hsm_rs._datasets.options import Switch, TableOptions
from hsm_rs._datasets.splits import Split, split_mentioned, split_named, training_mask
from hsm_rs._datasets.table import Column, Table, read_table
from hsm_rs._errors import InputError, Option

#: How pandas, R, SQL and spreadsheets write a missing value.
_MISSING = ("NaN", "nan", "NA", "<NA>", "N/A", "n/a", "#N/A", "NULL", "null")


class MissingImageError(InputError, FileNotFoundError):
    """A label file names an image that does not exist."""


class LabelFile:
    """A label file whose columns are known. `split` is that of all its rows, if it has one."""

    def __init__(self, path: Path, options: TableOptions, split: Split | None = None) -> None:
        self.table = read_table(path, options.file_column)
        self.options = options
        self.split = split or split_mentioned(path.stem)
        self.chosen = [self.table.column(name, "label_column") for name in options.label_column]
        self.split_column = split_column(self.table, options.split_column, self.chosen)

    def label_columns(self) -> list[Column]:
        multilabel = self.options.multilabel
        return self.chosen or label_columns(self.table, self.split_column, multilabel)

    def read(self) -> Dataset:
        """Return the images with the labels as they are written, or with none."""
        table = self.table
        splits = self.split_column and read_splits(table, self.split_column)
        paths = _locate_images(table, self.options, splits or [self.split] * len(table.files))
        dataset = Dataset(paths=paths, sources=[table.path], origin=str(table.path))
        columns = self.label_columns()
        if len(columns) > 1:
            dataset.labels, dataset.label_names = _flag_matrix(table, columns)
        elif columns:
            dataset.labels, dataset.label_names = self._one_column(columns[0])
        else:
            dataset.labels = _folder_classes(table)
        splits = splits or self._folder_splits()
        if splits:
            dataset.is_train = training_mask(splits)
        if self.options.multilabel and dataset.labels is not None:
            return merge_repeats(as_tags(dataset))
        _require_one_label(table, dataset)
        return dataset

    def _one_column(self, column: Column) -> tuple[np.ndarray, list[str] | None]:
        table = self.table
        cells = [" ".join(cell.split()) for cell in column.cells]  # any white space is a space
        if not any(cells):
            raise InputError(
                f"{table.path}: {column} is empty. Fill it in, or choose another with ",
                Option("label_column"),
                ".",
            )
        for row, cell in enumerate(cells):
            table.require_text(row, cell)
        if not self.chosen:
            _refuse_slips(table, column, cells)
        multilabel = self.options.multilabel
        if multilabel is None and column.key == "tags":
            multilabel = True
        # Only an image with tags can have none, so an empty cell needs the answer now.
        if multilabel or "" in cells:
            tags = read_tags(cells, multilabel, str(table.path))
            if tags:
                return tags
            raise table.error(
                cells.index(""),
                "the label is empty. Fill it in or delete the row; for an image without tags, "
                "give ",
                Switch("multilabel", "true"),
                ".",
            )
        return np.array(cells), None

    def _folder_splits(self) -> list[Split] | None:
        """The split of names such as train/cat/a.jpg and test/a.jpg, if all have one."""
        if self.options.split_column:
            return None
        folders = _folders_of(self.table)
        splits = {}
        for folder in set(folders):
            split = next(filter(None, map(split_named, folder.split("/"))), None)
            if split is None:
                return None
            splits[folder] = split
        return [splits[folder] for folder in folders] if len(set(splits.values())) > 1 else None


def read_file_names(path: Path, options: TableOptions) -> list[Path]:
    """The images that a label file or a list names, whatever else it says."""
    table = read_table(path, options.file_column)
    return _locate_images(table, options, [split_mentioned(path.stem)] * len(table.files))


def _locate_images(
    table: Table, options: TableOptions, splits: Sequence[Split | None]
) -> list[Path]:
    root = options.image_folder or table.path.parent
    names = [cell.replace("\\", "/") for cell in table.files]
    if "" in names:
        raise table.error(names.index(""), "the file name is empty. Fill it in or delete the row.")
    rows_by_split = defaultdict(list)
    for row, split in enumerate(splits):
        rows_by_split[split].append(row)
    found: dict[int, list[Path]] = {}
    for split, rows in rows_by_split.items():
        own = [names[row] for row in rows]
        matches = locate(own, root, split, look_above=options.image_folder is None)
        found.update(zip(rows, matches, strict=True))

    for row, files in found.items():
        if len(files) > 1:
            raise table.error(
                row,
                f"{names[row]!r} may be {files[0]} or {files[1]}. Write the name in full, or give ",
                Option("image_folder"),
                ".",
            )
    _check_missing(table, sorted(row for row in found if not found[row]), root, options)
    return [found[row][0] if found[row] else root / name for row, name in enumerate(names)]


def _check_missing(table: Table, missing: list[int], root: Path, options: TableOptions) -> None:
    has_extensions = any(map(has_image_suffix, table.files))
    for row in missing:
        cell = table.files[row]
        table.require_text(row, cell)
        if has_extensions and not has_image_suffix(cell):
            raise table.error(row, f"{cell!r} is not an image's name. Fix or delete the row.")
    count = len(table.files)
    if missing and (not options.allow_missing or len(missing) == count):
        error = table.error(
            missing[0],
            f"{table.files[missing[0]]} does not exist ({len(missing)} of {count} images are "
            f"missing). Give paths relative to {root}, or their folder as ",
            Option("image_folder"),
            ", or their column as ",
            Option("file_column"),
            ".",
        )
        raise MissingImageError(*error.args)


def _refuse_slips(table: Table, column: Column, cells: list[str]) -> None:
    """Raise if a missing value, or a second spelling of a label, would become a class."""
    as_written = Option("label_column", column.name or str(column.number))
    remedy = (" Correct it, or take the labels as written with ", as_written, ".")
    spellings: dict[str, str] = {}
    for cell in dict.fromkeys(cells):
        if cell in _MISSING:
            raise table.error(cells.index(cell), f"the label is {cell!r}.", *remedy)
        for label in map(str.strip, re.split("[|;]", cell)):
            plain = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", label))
            # Among letters, "A" and "a" are two classes.
            first = spellings.setdefault(plain.casefold() if len(plain) > 1 else plain, label)
            if first != label:
                raise table.error(cells.index(cell), f"{label!r} is {first!r} above.", *remedy)


def _flag_matrix(table: Table, columns: list[Column]) -> tuple[np.ndarray, list[str]]:
    names = [column.name or str(index) for index, column in enumerate(columns)]
    for name in names:
        table.require_text(0, name)
        if names.count(name) > 1:
            raise InputError(f"{table.path} has two columns named {name!r}. Rename one.")
    remedy = (" If one column holds the classes, name it with ", Option("label_column"), ".")
    values = [flags(table, column, *remedy) for column in columns]
    return np.stack(values, axis=1, dtype=np.int64), names


def _folders_of(table: Table) -> list[str]:
    return [posixpath.dirname(cell.replace("\\", "/")) for cell in table.files]


def _folder_classes(table: Table) -> np.ndarray | None:
    """The classes of names such as cat/a.jpg: their folders, if those lie side by side."""
    folders = _folders_of(table)
    classes = {}
    parents = set()
    for folder in set(folders):
        *above, classes[folder] = posixpath.normpath(folder).split("/")
        parents.add(tuple(name for name in above if not split_mentioned(name)))
    names = set(classes.values())
    if len(parents) > 1 or names & {".", "images"} or all(map(split_named, names)):
        return None
    return np.array([classes[folder] for folder in folders])


def _require_one_label(table: Table, dataset: Dataset) -> None:
    if dataset.labels is None:
        return
    first_rows: dict[Path, int] = {}
    for row, image in enumerate(dataset.paths or []):
        first = first_rows.setdefault(image, row)
        if first != row and np.any(dataset.labels[first] != dataset.labels[row]):
            raise table.error(
                row,
                f"{table.files[row]} has another label on line {table.lines[first]}. Delete one "
                "row, or give ",
                Switch("multilabel", "true"),
                " if it has both.",
            )
