"""Which columns of a label file hold the labels and the split."""

from collections import Counter

from hsm_rs._datasets.options import Switch
from hsm_rs._datasets.splits import Split, split_mentioned, split_named
from hsm_rs._datasets.table import FILE_HEADINGS, INDEX_HEADINGS, Column, Table
from hsm_rs._errors import InputError, Option

#: Headings of the label column, the likeliest first.
_LABEL_HEADINGS = (
    *("label", "labels", "class", "classname", "category", "labelname", "categoryname", "classes"),
    *("categories", "classlabel", "tags", "tag", "target", "species", "breed", "diagnosis", "dx"),
    *("groundtruth", "classid", "labelid", "categoryid", "classindex"),
)
_SPLIT_HEADINGS = ("split", "set", "subset", "partition")
#: Headings of columns that are not labels unless the caller says so.
_OTHER_HEADINGS = (
    *INDEX_HEADINGS,
    *FILE_HEADINGS,
    *("note", "notes", "comment", "comments", "remark", "remarks", "description"),
    *("width", "height", "fold", "kfold", "url"),
)
_FLAG_WORDS = {"false": 0, "true": 1, "no": 0, "yes": 1}


def flags(table: Table, column: Column, *remedy: str | Option) -> list[int]:
    """The cells of a column of 0/1, true/false or yes/no."""
    values = {cell: _flag(cell) for cell in set(column.cells)}
    known = {cell: value for cell, value in values.items() if value is not None}
    for row, cell in enumerate(column.cells):
        if cell not in known:
            raise table.error(row, f"{column} is {cell!r}, not 0 or 1.", *remedy)
    return [known[cell] for cell in column.cells]


def _flag(cell: str) -> int | None:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return _FLAG_WORDS.get(cell.lower())
    return int(number) if number in (0, 1) else None


def _holds_flags(column: Column) -> bool:
    return all(_flag(cell) is not None for cell in set(column.cells))


def split_column(table: Table, wanted: str | None, labels: list[Column]) -> Column | None:
    """The column that fixes the split. `labels` are the columns known to hold something else."""
    if wanted is not None:
        return None if wanted == "none" else table.column(wanted, "split_column")
    has_classes = any(c.key in _LABEL_HEADINGS and not _holds_flags(c) for c in table.columns)
    found = [
        column
        for column in table.columns
        if column not in labels and _holds_split(column, has_classes)
    ]
    if len({tuple(read_splits(table, column)) for column in found}) > 1:
        raise InputError(
            f"{table.path} has several splits: {', '.join(map(str, found))}. Choose one with ",
            Option("split_column"),
            ".",
        )
    return found[0] if found else None


def _holds_split(column: Column, has_classes: bool) -> bool:
    if column.key in _LABEL_HEADINGS or not any(column.cells):
        return False
    if column.key in _SPLIT_HEADINGS:
        return True
    if column.key.startswith("is") and split_named(column.key.removeprefix("is")):
        return True
    if has_classes and split_named(column.name) and _holds_flags(column):
        return True  # among 0/1 labels, "train" would be the vehicle
    counts = Counter(column.cells)
    named = sum(count for cell, count in counts.items() if split_named(cell))
    splits = set(map(split_named, counts)) - {None}
    is_mostly_named = 2 * named > len(column.cells)  # the rest are slips, and will be reported
    return named == len(column.cells) or (is_mostly_named and (has_classes or len(splits) > 1))


def read_splits(table: Table, column: Column) -> list[Split]:
    """Each row's split, from names, or from 0/1 under a heading such as "is_train"."""
    marked = split_mentioned(column.name) or split_named(column.key.removeprefix("is"))
    names = {cell: split for cell in set(column.cells) if (split := split_named(cell))}
    if marked and not names:
        other = Split.TEST if marked is Split.TRAIN else Split.TRAIN
        return [marked if flag else other for flag in flags(table, column)]
    for row, cell in enumerate(column.cells):
        if cell not in names:
            raise table.error(
                row,
                f"{column} is {cell!r}. Write train, val or test, or ignore the column with ",
                Option("split_column", "none"),
                ".",
            )
    return [names[cell] for cell in column.cells]


def label_columns(table: Table, split: Column | None, multilabel: bool | None) -> list[Column]:
    """One column of classes or tags, a 0/1 column for each label, or none."""
    columns = [c for c in table.columns if c is not split and not _holds_split(c, False)]
    if len(columns) == 1 and _is_alone_a_label(columns[0]):
        return columns
    if columns and not any(column.name for column in table.columns):
        if multilabel:
            return columns
        raise _unclear(table, columns)
    # A 0/1 column is a label whatever its heading: pictures can be of a note, or a fold.
    columns = [c for c in columns if c.key not in _OTHER_HEADINGS or _is_flag_label(c)]
    named = sorted(
        (column for column in columns if column.key in _LABEL_HEADINGS),
        key=lambda column: _LABEL_HEADINGS.index(column.key),
    )
    if len(columns) > 1 and all(map(_holds_flags, columns)):
        if multilabel is None and any(column.key in ("label", "target") for column in named):
            raise _unclear(table, columns)
        return columns
    if not named:
        return columns
    rivals = [c for c in named[1:] if named[0].key != "label" or c.key == "label"]
    if not all(_same_classes(named[0], rival) for rival in rivals):
        raise _unclear(table, named)
    return named[:1]


def _is_alone_a_label(column: Column) -> bool:
    if column.key == "id":  # of a person, say, if it repeats
        return len(set(column.cells)) < len(column.cells)
    if not column.name:
        return column.number > 1 or column.cells != list(map(str, range(len(column.cells))))
    return column.key == "name" or column.key not in _OTHER_HEADINGS


def _is_flag_label(column: Column) -> bool:
    numbering = (*INDEX_HEADINGS, "id", "imageid", "fold", "kfold")
    return column.key not in numbering and _holds_flags(column)


def _same_classes(one: Column, other: Column) -> bool:
    """Whether the columns name the same classes, as a name and a number may."""
    pairs = set(zip(one.cells, other.cells, strict=True))
    return len(pairs) == len(set(one.cells)) == len(set(other.cells))


def _unclear(table: Table, columns: list[Column]) -> InputError:
    return InputError(
        f"{table.path} has several columns that may hold the labels: ",
        ", ".join(map(str, columns)),
        ". Choose with ",
        Option("label_column"),
        ", or give ",
        Switch("multilabel", "true"),
        " if each is one 0/1 label.",
    )
