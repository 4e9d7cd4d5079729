"""Labelled sets of image files."""

import os
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hsm_rs._runtime import map_in_threads, progress_bar, thread_count
from hsm_rs.io import _folders
from hsm_rs.io._folders import find_images
from hsm_rs.io._label_csv import read_label_csv
from hsm_rs.io.images import ImageError, read_image

__all__ = ["Dataset", "drop_unreadable", "find_images", "read_dataset", "split_readable"]


@dataclass(eq=False)
class Dataset:
    """Image files and their labels.

    Attributes
    ----------
    paths : list of Path
    labels : ndarray of shape (n,) or (n, C)
        Class names, or a 0/1 matrix with a column per label.
    label_names : list of str or None
        The names of that matrix's columns.
    is_train : bool ndarray of shape (n,) or None
        The split, if the data set fixes one.
    difficult : bool ndarray of shape (n, C) or None
        Entries of `labels`, all 0, that evaluation should ignore.
    """

    paths: list[Path]
    labels: np.ndarray
    label_names: list[str] | None = None
    is_train: np.ndarray | None = None
    difficult: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, rows: Any) -> "Dataset":
        """Return the images that `rows` selects: indices, a boolean mask or a slice."""
        rows = np.arange(len(self))[rows]
        return replace(
            self,
            paths=[self.paths[row] for row in rows],
            labels=self.labels[rows],
            is_train=None if self.is_train is None else self.is_train[rows],
            difficult=None if self.difficult is None else self.difficult[rows],
        )


def read_dataset(path: str | os.PathLike[str], *, allow_missing: bool = False) -> Dataset:
    """List a data set's images and labels, without decoding the images.

    Parameters
    ----------
    path : path
        A folder per class, train and test folders of that form, a label CSV, or a folder that
        holds one.
    allow_missing : bool, default=False
        Keep a CSV's rows whose image does not exist, for `drop_unreadable` to report.

    Returns
    -------
    Dataset
    """
    path = Path(path)
    _folders.require_path(path)
    if not path.is_dir():
        return Dataset(*read_label_csv(path, allow_missing))

    tables = [file for file in _folders.entries(path) if file.suffix.lower() in (".csv", ".tsv")]
    if named := [table for table in tables if table.stem.lower() == "labels"]:
        return read_dataset(named[0], allow_missing=allow_missing)
    parts = _split_folders(path)
    dataset = from_classes(
        (folder.name, _folders.images_under(folder))
        for part in parts or [path]
        for folder in _folders.subfolders(part)
    )
    if tables and len(set(dataset.labels)) < 2:  # a lone "images" folder is not a class
        if len(tables) > 1:
            raise ValueError(f"{path} holds several CSV files. Give the one with the labels.")
        return read_dataset(tables[0], allow_missing=allow_missing)
    if not dataset.paths:
        raise ValueError(
            f"{path} holds no class folders with images. Put each class's images in a folder of "
            "its own, or give a label CSV."
        )
    if loose := [image for part in {path, *parts} for image in _folders.images_in(part)]:
        warnings.warn(
            f"{len(loose)} image(s) outside the class folders have no label and are left out, "
            f"such as {min(loose)}.",
            stacklevel=2,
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
            warnings.warn(f"{other} is not a train or test folder and is left out.", stacklevel=3)
    return parts


def from_classes(classes: Iterable[tuple[str, Iterable[Path]]]) -> Dataset:
    """Build a data set from (class name, its images) pairs."""
    paths: list[Path] = []
    labels: list[str] = []
    for name, images in classes:
        paths += images
        # macOS stores accents apart from their letters; the class is the same.
        labels += [unicodedata.normalize("NFC", name)] * (len(paths) - len(labels))
    return Dataset(paths, np.array(labels, dtype=str))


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
    rows, skipped = split_readable(dataset.paths, n_jobs=n_jobs, verbose=verbose)
    return dataset.take(rows), skipped


def _failure(path: Path) -> str | None:
    try:
        read_image(path, max_size=32)  # reads the whole file, at the least cost
    except ImageError as error:
        return str(error)
    except OSError as error:
        return f"Cannot read {path}: {error.strerror}."
    return None
