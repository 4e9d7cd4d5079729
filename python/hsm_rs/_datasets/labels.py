"""One class an image, or several tags: telling the two apart, and checking the result."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hsm_rs._datasets.dataset import Dataset, counted
from hsm_rs._datasets.options import Switch
from hsm_rs._errors import InputError, Option
from hsm_rs._files import archives
from hsm_rs._runtime import zeros

#: Marks between tags, in the order in which they are tried. Class names hold the last four too.
_SEPARATORS = "|;, +/"
_ONLY_BETWEEN_TAGS = "|;"
_BRACKETS = re.compile(r"\[.*\]|\{.*\}|\(.*,.*\)", re.DOTALL)

Matrix = tuple[np.ndarray, list[str]]


def read_label_list(path: Path, count: int) -> np.ndarray:
    """Read the labels of `count` rows of features."""
    with archives.reading(path, "a list of labels (npy, or UTF-8 text with one a line)"):
        if path.suffix.lower() == ".npy":
            labels = np.load(path)
        else:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
            labels = np.array([line.strip() for line in lines if line.strip()])
    if labels.shape[:1] != (count,):
        raise InputError(
            f"{path} has labels of shape {labels.shape} for {count} rows of features. Give one "
            "label a row, and no header."
        )
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def settle(dataset: Dataset, multilabel: bool | None) -> Dataset:
    """Turn cells of several tags into a 0/1 matrix, and a one-hot matrix into classes."""
    if dataset.labels is None:
        return dataset
    if dataset.labels.ndim == 1:
        tags = read_tags(dataset.labels.astype(str).tolist(), multilabel, dataset.origin)
        if tags is None:
            return dataset
        dataset = replace(dataset, labels=tags[0], label_names=tags[1])
    labels = dataset.y
    is_one_hot = np.isin(labels, (0, 1)).all() and np.all(labels.sum(axis=1) == 1)
    if is_one_hot and not multilabel:
        names = np.array(dataset.label_names or range(labels.shape[1]))
        return replace(dataset, labels=names[labels.argmax(axis=1)], label_names=None)
    if multilabel is False:
        raise InputError(
            f"{dataset.origin} has images with several labels or none. Drop ",
            Switch("multilabel", "false"),
            ", or choose one column with ",
            Option("label_column"),
            ".",
        )
    return dataset


def read_tags(cells: Sequence[str], multilabel: bool | None, origin: str) -> Matrix | None:
    """Return the 0/1 matrix and the names of the tags in `cells`, or None if they are classes."""
    distinct = sorted(set(cells))
    if multilabel is False:
        return None
    if vectors := _vectors(distinct):
        matrix = np.array([vectors[cell] for cell in cells], dtype=np.int64)
        return matrix, [str(column) for column in range(matrix.shape[1])]
    tags = _tags(distinct, bool(multilabel), origin)
    return None if tags is None else _matrix([tags[cell] for cell in cells])


def _vectors(cells: list[str]) -> dict[str, list[int]] | None:
    """Cells such as "0 1 0" or "[0, 1, 0]", if all are such and of one length."""
    words = {cell: re.split(r"[\s,;|]+", cell.strip("[]() ")) for cell in cells}
    lengths = set(map(len, words.values()))
    is_flag = re.compile(r"[01](\.0*(e\+00)?)?").fullmatch
    if len(lengths) > 1 or lengths == {1} or not all(all(map(is_flag, w)) for w in words.values()):
        return None
    if set(cells) <= {"0,0", "1,0"}:  # numbers with a decimal comma
        return None
    return {cell: [int(word[0]) for word in flags] for cell, flags in words.items()}


def _tags(cells: list[str], certain: bool, origin: str) -> dict[str, list[str]] | None:
    if any(cells) and all(_BRACKETS.fullmatch(cell) for cell in cells if cell):
        return {cell: _list_items(cell[1:-1]) for cell in cells}
    for separator in _SEPARATORS:
        parts = {cell: _parts(cell, separator) for cell in cells}
        if all(len(words) < 2 for words in parts.values()):
            continue
        if certain or separator in _ONLY_BETWEEN_TAGS or _are_tags(parts, separator, origin):
            return parts
    return {cell: [cell] if cell else [] for cell in cells} if certain else None


def _list_items(text: str) -> list[str]:
    """The items of a list as Python, NumPy or JSON prints it."""
    quoted = [single or double for single, double in re.findall(r"'([^']*)'|\"([^\"]*)\"", text)]
    return quoted or _parts(text, "," if "," in text else " ")


def _parts(cell: str, separator: str) -> list[str]:
    return [part.strip() for part in cell.split(separator) if part.strip()]


def _are_tags(parts: dict[str, list[str]], separator: str, origin: str) -> bool:
    """Tell "sea sun" from "living room" by how the words recur, or stop if that leaves it open."""
    several = {cell: words for cell, words in parts.items() if len(words) > 1}
    alone = {words[0] for words in parts.values() if len(words) == 1}
    if all(alone.issuperset(words) for words in several.values()):
        return True
    if separator == " " and all(word.isdecimal() for words in parts.values() for word in words):
        return True
    orders = {tuple(words) for words in several.values()}
    if len(set(map(frozenset, orders))) < len(orders):
        return True  # the same words in two orders
    uses = Counter(word for words in parts.values() for word in set(words))
    # Names often share one word, as "living room" and "dining room" do, but seldom across a comma.
    recur = any if separator == "," else all
    combined = [cell for cell, words in several.items() if recur(uses[word] > 1 for word in words)]
    # "dog" and "hot dog" may be chance, but more such pairs look like tags.
    extended = [cell for cell, words in several.items() if not alone.isdisjoint(words)]
    if len(extended) > 1:
        combined = list(dict.fromkeys(combined + extended))
    if 3 * len(combined) >= len(several):
        raise InputError(
            f"In {origin}, {combined[0]!r} may be one class or several tags. Give ",
            Switch("multilabel", "true"),
            " for tags, or ",
            Switch("multilabel", "false"),
            " for classes.",
        )
    return False


def _matrix(tags: Sequence[Iterable[str]]) -> Matrix:
    names = sorted({tag for own in tags for tag in own})
    columns = {name: column for column, name in enumerate(names)}
    matrix = label_matrix(len(tags), len(names))
    for row, own in enumerate(tags):
        matrix[row, [columns[tag] for tag in own]] = 1
    return matrix, names


def label_matrix(rows: int, columns: int) -> np.ndarray:
    """A 0/1 matrix in which no image has a label yet."""
    return zeros((rows, columns), np.int64, "The labels", "Check that they are classes or tags.")


def as_tags(dataset: Dataset) -> Dataset:
    """Return `dataset` with a 0/1 matrix and its names, even if each image has one class."""
    if dataset.y.ndim == 2:
        names = dataset.label_names or list(map(str, range(dataset.y.shape[1])))
        return replace(dataset, label_names=names)
    matrix, names = _matrix([[str(label)] for label in dataset.y])
    return replace(dataset, labels=matrix, label_names=names)


def merge_repeats(dataset: Dataset) -> Dataset:
    """Give an image that has a row for each of its tags one row with all of them."""
    first_rows: dict[tuple[Path, bool], int] = {}
    labels = dataset.y.copy()
    for row, path in enumerate(dataset.paths or []):
        trains = dataset.is_train is None or bool(dataset.is_train[row])
        labels[first_rows.setdefault((path, trains), row)] |= labels[row]
    return replace(dataset, labels=labels).take(list(first_rows.values()))


def classes_in(dataset: Dataset, rows: np.ndarray | slice = slice(None)) -> list[str]:
    """The classes or tags that any of `rows` has."""
    labels = dataset.y[rows]
    if labels.ndim == 1:
        return list(map(str, np.unique(labels)))
    names = as_tags(dataset).label_names or []
    return [names[column] for column in np.flatnonzero(labels.any(axis=0))]


def check_classes(dataset: Dataset) -> None:
    """Raise unless a classifier can be trained on `dataset`, and scored on its test images."""
    if dataset.y.ndim == 1 and len(classes := classes_in(dataset)) < 2:
        raise InputError(
            f"{dataset.origin} has only one class, {classes[0]!r}; at least two are needed."
        )
    if dataset.is_train is None or not dataset.is_train.any():
        return
    known = classes_in(dataset, dataset.is_train)
    require_known(dataset.origin, classes_in(dataset, ~dataset.is_train), known)


def require_known(origin: str, held_out: list[str], known: list[str]) -> None:
    """Raise if test images have a class that training lacks, and so could never be right."""
    unknown = sorted(set(held_out).difference(known))
    if unknown:
        spellings = {_plain(name): name for name in known}
        shown = [
            f"{name!r} (in training, {spellings[_plain(name)]!r})"
            if _plain(name) in spellings
            else repr(name)
            for name in unknown[:5]
        ]
        raise InputError(
            f"{origin} has {counted(len(unknown), 'test class')} that no training image has: "
            f"{', '.join(shown)}. Name them as in training, or give the training images alone."
        )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
