"""Where the labels of a folder are: in a label file, in split folders, or in class folders."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hsm_rs._datasets import folders
from hsm_rs._datasets.dataset import Dataset, counted
from hsm_rs._datasets.file_kinds import TABLE_SUFFIXES, Kind, kind_of
from hsm_rs._datasets.join import join
from hsm_rs._datasets.label_csv import LabelFile
from hsm_rs._datasets.labels import classes_in, require_known
from hsm_rs._datasets.options import TableOptions
from hsm_rs._datasets.splits import Split, find_splits, split_mentioned, split_named, training_mask
from hsm_rs._datasets.table import read_table
from hsm_rs._errors import InputError, Option

_BY_FOLDERS = Option("labels", "folders")


class NoLabelsError(InputError):
    """A folder in none of the layouts that give labels."""


def from_classes(classes: Iterable[tuple[str, Iterable[Path]]]) -> Dataset:
    """Build a data set from (class name, its images) pairs."""
    paths: list[Path] = []
    labels: list[str] = []
    for name, images in classes:
        paths += images
        # macOS stores accents apart from their letters; the class is the same.
        labels += [unicodedata.normalize("NFC", name)] * (len(paths) - len(labels))
    return Dataset(labels=np.array(labels, dtype=str), paths=paths)


def _unused(images: list[Path], dataset: Dataset) -> list[Path]:
    used = set(map(os.path.abspath, dataset.paths or []))
    return [image for image in images if os.path.abspath(image) not in used]


def _without_label(images: list[Path]) -> str:
    return f"{counted(len(images), 'image')} without a label, such as {images[0]}"


def _is_main_table(table: Path) -> bool:
    return table.stem.lower() == "labels" or split_named(table.stem) is Split.TRAIN


def _is_label_file(path: Path) -> bool:
    """Whether a file that was not asked for may hold labels. Of lists, the name must say so."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return "submission" not in path.stem.lower()  # a competition's form, with dummy labels
    if path.suffix.lower() != ".txt" or not (_is_main_table(path) or split_mentioned(path.stem)):
        return False
    if split_named(path.stem) and path.stat().st_size:
        return kind_of(path) is Kind.TABLE
    with open(path, encoding="utf-8", errors="replace") as file:
        return bool(folders.IMAGE_NAME.search(file.read(1 << 12).replace("\0", "")))


@dataclass
class FolderReader:
    """Reads folders, and remembers every label file that it has looked at."""

    options: TableOptions
    need_labels: bool
    #: Whether label files are to be ignored.
    by_folders: bool
    tables_seen: list[Path] = field(default_factory=list)

    def read(self, folder: Path, split: Split | None = None) -> Dataset:
        """Read a folder, and note each of its images and label files that is not used."""
        earlier = len(self.tables_seen)
        images = list(folders.images_under(folder))
        dataset = (
            self._read(folder, split) if self.need_labels else self._read_any(folder, split, images)
        )
        if unused := _unused(images, dataset):
            dataset.left_out.append(_without_label(unused))
        for table in dict.fromkeys(self.tables_seen[earlier:]):
            if table not in dataset.sources:
                dataset.left_out.append(f"{table} (not used)")
        used = ", ".join(str(source.relative_to(folder)) for source in dataset.sources)
        dataset.origin = f"{folder} ({used})" if used else str(folder)
        return dataset

    def _read(self, folder: Path, split: Split | None) -> Dataset:
        """Read the first layout that fits. A part that has a `split` may hold a single class."""
        tables = self._tables(folder)
        for table in tables:
            if table.stem.lower() == "labels":
                return self._labelled(LabelFile(table, self.options, split))
        if dataset := self._split_tables(folder, [t for t in tables if split_named(t.stem)]):
            return dataset
        inner = [path for path in folders.subfolders(folder) if any(folders.images_under(path))]
        splits = find_splits({path: path.name for path in inner})
        if len(inner) == 1 and (only := split_named(inner[0].name)):
            splits = {inner[0]: only}
        if not (tables and self.options.given()):
            if splits:
                dataset = self._split_folders(folder, splits, split)
            elif len(inner) > 1:
                dataset = self._class_folders(inner, tables)
        dataset = dataset or self._split_tables(folder, tables)
        dataset = dataset or self._only_table(folder, tables, split)
        if dataset:
            return dataset
        if len(inner) == 1 and not splits:
            return self._only_folder(inner[0], split)
        where = f" in {' and '.join(path.name for path in splits)}" if splits else ""
        raise NoLabelsError(
            f"{folder} holds no class folders with images{where}. Put each class's images in a "
            "folder of its own, or give a label file."
        )

    def _read_any(self, folder: Path, split: Split | None, images: list[Path]) -> Dataset:
        """Read a folder that may lack labels. Only names that show intent can leave images out."""
        is_deliberate = (
            self.by_folders
            or self.options.given()
            or any(map(_is_main_table, self._tables(folder)))
            or find_splits({path: path.name for path in folders.subfolders(folder)})
        )
        try:
            dataset = self._read(folder, split)
        except InputError as error:
            if is_deliberate and not isinstance(error, NoLabelsError):
                raise
            return Dataset(paths=folders.find_images(folder))
        if not is_deliberate and (unused := _unused(images, dataset)):
            return Dataset(paths=images, left_out=[f"all labels, for {_without_label(unused)}"])
        return dataset

    def _tables(self, folder: Path) -> list[Path]:
        files = (path for path in folders.files_in(folder) if path.is_file())
        tables = [] if self.by_folders else list(filter(_is_label_file, files))
        self.tables_seen += tables
        return tables

    def _split_tables(self, folder: Path, tables: list[Path]) -> Dataset | None:
        """Read files such as train.txt and test.txt."""
        splits = find_splits({table: table.stem for table in tables})
        training = [path for path in splits if splits[path] is Split.TRAIN]
        if not training:
            return None
        _require_one_each(folder, dict.fromkeys(training, Split.TRAIN))
        train = LabelFile(training[0], self.options)
        parts = {training[0]: self._labelled(train)}
        headings = {column.key for column in train.label_columns()}
        for path in splits:
            if path not in parts and self._has_labels(path, headings):
                parts[path] = self._labelled(LabelFile(path, self.options))
        return _joined(folder, parts, splits)

    def _has_labels(self, path: Path, headings: set[str]) -> bool:
        """Whether a test file has the training file's labels, as a competition's does not."""
        columns = read_table(path, self.options.file_column).columns
        filled = {column.key for column in columns if any(column.cells)}
        if headings and "" not in headings | filled and headings.isdisjoint(filled):
            return False
        return LabelFile(path, self.options).read().labels is not None

    def _labelled(self, file: LabelFile) -> Dataset:
        dataset = file.read()
        if dataset.labels is None:
            raise no_label_column(file.table.path)
        return dataset

    def _split_folders(
        self, folder: Path, splits: dict[Path, Split], outer: Split | None
    ) -> Dataset | None:
        parts = {}
        for path, split in splits.items():
            try:
                parts[path] = self._read(path, split)
            except NoLabelsError:
                if split is Split.TRAIN:
                    return None
        # One "class", as in train/images, is none; a label file beside the folders may have them.
        training = [part for path, part in parts.items() if splits[path] is Split.TRAIN]
        lacks_classes = any(not part.sources and len(classes_in(part)) < 2 for part in training)
        if not parts or (outer is None and lacks_classes):
            return None
        # Validation images may go on to train, so val/images would pass the later check.
        if self.need_labels and training and not any(part.sources for part in parts.values()):
            known = [name for part in training for name in classes_in(part)]
            for path, part in parts.items():
                require_known(str(path), classes_in(part), known)
        return _joined(folder, parts, splits)

    def _class_folders(self, inner: list[Path], tables: list[Path]) -> Dataset:
        dataset = from_classes((path.name, folders.images_under(path)) for path in inner)
        for table in tables:
            self._require_agreement(table, dataset)
        below = {path: [folder.name for folder in folders.subfolders(path)] for path in inner}
        nested = {path: names for path, names in below.items() if not folders.images_in(path)}
        names = {name for own in nested.values() for name in own}
        if len(nested) == len(inner) and all(map(split_named, names)):  # cat/train/a.jpg
            root = inner[0].parent
            splits = [
                split_named(image.relative_to(root).parts[1]) for image in dataset.paths or []
            ]
            dataset.is_train = training_mask(splits) if len(set(splits)) > 1 else None
        elif not self.by_folders:
            _require_classes(inner, nested)
        return dataset

    def _require_agreement(self, table: Path, folders: Dataset) -> None:
        """Raise if a label file divides most of a folder into other classes."""
        listed = self._try_table(table, None)
        if not isinstance(listed, Dataset):
            return
        if not set(classes_in(listed)).isdisjoint(classes_in(folders)):
            return  # predictions, say
        folder_of = dict(zip(map(os.path.abspath, folders.paths or []), folders.y, strict=True))
        labels = defaultdict(list)
        for path, label in zip(listed.paths or [], listed.y, strict=True):
            labels[folder_of.get(os.path.abspath(path))].append(label.tobytes())
        for name, size in Counter(folders.y.tolist()).items():
            if 2 * len(labels[name]) > size and len(set(labels[name])) > 1:
                raise InputError(
                    f"{table} gives the images in {name!r} other labels than their folder's. Give "
                    "that file as the data, or ignore it with ",
                    _BY_FOLDERS,
                    ".",
                )

    def _try_table(self, table: Path, split: Split | None) -> Dataset | InputError:
        try:
            return self._labelled(LabelFile(table, self.options, split))
        except InputError as error:
            return error

    def _only_table(self, folder: Path, tables: list[Path], split: Split | None) -> Dataset | None:
        """Read the one file of any name that labels images."""
        if len(tables) < 2:
            return self._labelled(LabelFile(tables[0], self.options, split)) if tables else None
        outcomes = [self._try_table(table, split) for table in tables]
        found = [outcome for outcome in outcomes if isinstance(outcome, Dataset)]
        # The file that cannot be read may be the true one, if it names images.
        if len(found) != 1 or sum(map(_names_images, tables)) > _names_images(found[0].sources[0]):
            names = ", ".join(table.name for table in tables)
            raise InputError(f"{folder} holds several label files: {names}. Give the right one.")
        return found[0]

    def _only_folder(self, inner: Path, split: Split | None) -> Dataset:
        """Look inside a folder that may only wrap the data set, as unpacking twice leaves."""
        is_class = bool(folders.images_in(inner)) and not self._tables(inner)
        if split and is_class:
            return from_classes([(inner.name, folders.images_under(inner))])
        if not is_class:
            dataset = self._read(inner, split)
            has_splits = any(split_mentioned(path.name) for path in folders.subfolders(inner))
            if split or dataset.sources or has_splits:
                return dataset
        raise NoLabelsError(
            f"{inner.parent} has only one class, the folder {inner.name!r}; at least two are "
            f"needed. If the class folders are inside it, give {inner}."
        )


def no_label_column(table: Path) -> NoLabelsError:
    """The error for a label file that only lists images."""
    return NoLabelsError(
        f"{table} lists images without labels. Add a column 'label', choose one with ",
        Option("label_column"),
        ", or write each name as class/image.jpg.",
    )


def _require_classes(folders: list[Path], nested: dict[Path, list[str]]) -> None:
    """Raise if a folder looks like a split. `nested` are those that hold nothing but folders."""
    for path in folders:
        if split_named(path.name) is Split.TEST:
            raise InputError(
                f"{path} may be a class or a test set. Give ",
                _BY_FOLDERS,
                " if it is a class. Otherwise move the classes into a folder 'train' beside it.",
            )
    uses = Counter(name for names in nested.values() for name in names)
    for path, names in nested.items():
        shared = [name for name in names if uses[name] > 1]
        if len(names) > 1 and (split_mentioned(path.name) or shared == names):
            raise InputError(
                f"{path} may be a class, or hold the classes {names[0]!r} and {names[1]!r}. Give ",
                _BY_FOLDERS,
                " if it is a class. Otherwise give it as the data, and any test folder as ",
                Option("test"),
                ".",
            )


def _names_images(table: Path) -> bool:
    text = table.read_text(encoding="utf-8", errors="replace").lower()
    return any(suffix in text for suffix in folders.IMAGE_SUFFIXES)


def _require_one_each(folder: Path, splits: dict[Path, Split]) -> None:
    for split, count in Counter(splits.values()).items():
        if count > 1:
            names = ", ".join(path.name for path in splits if splits[path] is split)
            raise InputError(
                f"{folder} holds several {split.value} sets: {names}. Give the training set as "
                "the data, and the test set as ",
                Option("test"),
                ".",
            )


def _joined(folder: Path, parts: dict[Path, Dataset], splits: dict[Path, Split]) -> Dataset:
    _require_one_each(folder, {path: splits[path] for path in parts})
    if len(parts) == 1:
        return next(iter(parts.values()))
    return join([(parts[path], splits[path]) for path in sorted(parts)])
