"""The one reader of data sets."""

import os
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hsm_rs._errors import InputError, Option
from hsm_rs._runtime import map_in_threads, progress_bar, thread_count
from hsm_rs.io import _folders, archives
from hsm_rs.io._dataset import Dataset
from hsm_rs.io._folders import find_images
from hsm_rs.io._label_csv import read_label_csv
from hsm_rs.io.feature_files import read_features
from hsm_rs.io.images import ImageError, read_image

__all__ = ["Dataset", "drop_unreadable", "find_images", "read_dataset", "split_readable"]

_TABLES = (".csv", ".tsv")


def read_dataset(
    path: str | os.PathLike[str],
    *,
    need_labels: bool = True,
    allow_missing: bool = False,
    labels: str | os.PathLike[str] | None = None,
    n_regions: int | None = None,
    width: int | None = None,
) -> Dataset:
    """Read a feature file, or list a data set's images and labels without decoding the images.

    Parameters
    ----------
    path : path
        A folder per class, train and test folders of that form, a label CSV, a folder that holds
        one, or a feature file.
    need_labels : bool, default=True
        If false, an image, a plain folder of images and features without labels are read too.
    allow_missing : bool, default=False
        Keep a CSV's rows whose image does not exist, for `drop_unreadable` to report.
    labels : path, optional
        The labels of a feature file: npy, or text with one a line.
    n_regions, width : int, optional
        As in `read_features`.
    """
    path = Path(path)
    if holds_features(path):
        dataset = read_features(path, n_regions=n_regions, width=width)
        if labels:
            dataset.labels = _read_labels(Path(labels), len(dataset))
            dataset.label_names = None
        if dataset.labels is None and need_labels:
            raise InputError(f"{path} has no labels. Give their file with ", Option("labels"), ".")
        return dataset
    if labels:
        raise InputError(Option("labels"), " is for features. Give the label CSV as the data.")
    if path.is_dir():
        return _read_folder(path, need_labels, allow_missing)
    if is_table(path):
        return read_label_csv(path, allow_missing)
    if need_labels:
        raise ValueError(f"{path} is one image. Give a folder per class, or a label CSV.")
    return Dataset(paths=[path])


def is_table(path: Path) -> bool:
    """Whether `path` is named as a label CSV is."""
    return path.suffix.lower() in _TABLES


def holds_features(path: Path) -> bool:
    """Whether `path` is a file, and neither a label CSV nor an image."""
    _folders.require_path(path)
    return path.is_file() and not is_table(path) and not _folders.is_image(path)


def _read_labels(path: Path, count: int) -> np.ndarray:
    with archives.reading(path, "a list of labels (npy, or UTF-8 text with one a line)"):
        if path.suffix.lower() == ".npy":
            labels = np.load(path)
        else:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
            labels = np.array([line.strip() for line in lines if line.strip()])
    if labels.shape[:1] != (count,):
        raise ValueError(f"{path} has labels of shape {labels.shape} for {count} rows of features.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _read_folder(path: Path, need_labels: bool, allow_missing: bool) -> Dataset:
    tables = [file for file in _folders.entries(path) if is_table(file)]
    has_classes = len(_folders.subfolders(path)) > 1 and not _folders.images_in(path)
    if not (need_labels or tables or has_classes):
        return Dataset(paths=find_images(path))
    if named := [table for table in tables if table.stem.lower() == "labels"]:
        return read_label_csv(named[0], allow_missing)
    parts = _split_folders(path)
    dataset = from_classes(
        (folder.name, _folders.images_under(folder))
        for part in parts or [path]
        for folder in _folders.subfolders(part)
    )
    if tables and len(set(dataset.y)) < 2:  # a lone "images" folder is not a class
        if len(tables) > 1:
            raise ValueError(f"{path} holds several CSV files. Give the one with the labels.")
        return read_label_csv(tables[0], allow_missing)
    if not dataset.paths:
        raise ValueError(
            f"{path} holds no class folders with images. Put each class's images in a folder of "
            "its own, or give a label CSV."
        )
    if loose := [image for part in {path, *parts} for image in _folders.images_in(part)]:
        warnings.warn(
            f"{len(loose)} image(s) outside the class folders have no label and are left out, "
            f"such as {min(loose)}.",
            stacklevel=3,
        )
    if len(parts) > 1:
        splits = [image.relative_to(path).parts[0] for image in dataset.paths]
        dataset.is_train = _folders.training_mask(splits)
    return dataset


def _split_folders(root: Path) -> list[Path]:
    """The train and test folders in `root`, or nothing if its folders are classes."""
    found = _folders.subfolders(root)
    parts = [folder for folder in found if folder.name.lower() in _folders.SPLIT_NAMES]
    if len(parts) < 2 and parts != found:  # "train" beside "car" is a class
        return []
    for other in found:
        if other not in parts and any(_folders.images_under(other)):
            warnings.warn(f"{other} is not a train or test folder and is left out.", stacklevel=4)
    return parts


def from_classes(classes: Iterable[tuple[str, Iterable[Path]]]) -> Dataset:
    """Build a data set from (class name, its images) pairs."""
    paths: list[Path] = []
    labels: list[str] = []
    for name, images in classes:
        paths += images
        # macOS stores accents apart from their letters; the class is the same.
        labels += [unicodedata.normalize("NFC", name)] * (len(paths) - len(labels))
    return Dataset(labels=np.array(labels, dtype=str), paths=paths)


def split_readable(
    paths: list[Path], *, n_jobs: int | None = -1, verbose: bool = False
) -> tuple[list[int], list[tuple[Path, str]]]:
    """Decode every file, to find those that cannot be read.

    Parameters
    ----------
    paths : list of Path
    n_jobs : int, default=-1
        Threads.
    verbose : bool, default=False
        Show a progress bar on a terminal.

    Returns
    -------
    rows : list of int
        The positions of the readable images.
    skipped : list of (Path, str)
        Each other file, with a message that names it and the reason.
    """
    outcomes = map_in_threads(_failure, paths, thread_count(n_jobs))
    reasons = list(progress_bar("Checking images", verbose, iterable=outcomes, total=len(paths)))
    rows = [row for row, reason in enumerate(reasons) if not reason]
    return rows, [(path, reason) for path, reason in zip(paths, reasons, strict=True) if reason]


def drop_unreadable(
    dataset: Dataset, *, n_jobs: int | None = -1, verbose: bool = False
) -> tuple[Dataset, list[tuple[Path, str]]]:
    """Return `dataset` without its unreadable images, and those files with the reasons.

    See `split_readable`, which does the same for files without labels.
    """
    rows, skipped = split_readable(dataset.paths or [], n_jobs=n_jobs, verbose=verbose)
    return dataset.take(rows), skipped


def _failure(path: Path) -> str | None:
    try:
        read_image(path, max_size=32)  # reads the whole file, at the least cost
    except ImageError as error:
        return str(error)
    except OSError as error:
        return f"Cannot read {path}: {error.strerror}."
    return None
