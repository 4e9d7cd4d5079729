"""The one reader of data sets."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from hsm_rs._datasets.dataset import Dataset, counted
from hsm_rs._datasets.file_kinds import FEATURE_KINDS, Kind, kind_of
from hsm_rs._datasets.folders import find_images, require_path
from hsm_rs._datasets.join import join
from hsm_rs._datasets.label_csv import LabelFile, read_file_names
from hsm_rs._datasets.labels import check_classes, read_label_list, settle
from hsm_rs._datasets.layouts import FolderReader, no_label_column
from hsm_rs._datasets.options import TableOptions
from hsm_rs._datasets.splits import Split
from hsm_rs._errors import InputError, Option
from hsm_rs._runtime import map_in_threads, progress_bar, thread_count
from hsm_rs.io.feature_files import read_features
from hsm_rs.io.images import ImageError, read_image

__all__ = [
    "Dataset",
    "LeftOutWarning",
    "drop_unreadable",
    "find_images",
    "read_dataset",
    "read_queries",
    "split_readable",
]

Location = str | os.PathLike[str]


class LeftOutWarning(UserWarning):
    """A source holds something that was not read. `Dataset.describe` says the same."""


def read_dataset(
    path: Location,
    *,
    need_labels: bool = True,
    test: Location | None = None,
    labels: Location | None = None,
    image_folder: Location | None = None,
    file_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    split_column: str | None = None,
    multilabel: bool | None = None,
    allow_missing: bool = False,
    n_regions: int | None = None,
    width: int | None = None,
    zero_based: bool | None = None,
    n_jobs: int | None = -1,
) -> Dataset:
    """Read a feature file, or list a data set's images and labels without decoding the images.

    Parameters
    ----------
    path : path
        A folder per class, train and test folders, a label file (CSV or list), a folder that holds
        one, or a feature file.
    need_labels : bool, default=True
        If false, images and features without labels are read too, as for a search index.
    test : path, optional
        A test set in any of those forms. `path` then gives only its training images.
    labels : path or "folders", optional
        The labels of a feature file: npy, or text with one a line. For a folder, "folders" takes
        the classes from the folders' names and ignores label files.
    image_folder : path, optional
        Where a label file's images are. By default, beside or below it.
    file_column, split_column : str, optional
        The heading, or the number from 1, of a label file's column of images, and of its column
        of train and test. ``split_column="none"`` ignores the file's split.
    label_column : str or sequence of str, optional
        Likewise the column of classes or tags, or a 0/1 column for each label.
    multilabel : bool, optional
        Whether an image has any number of tags, or one class. By default the labels decide.
    allow_missing : bool, default=False
        Keep the images that do not exist, for `drop_unreadable` to report.
    n_regions, width, zero_based, n_jobs
        As in `read_features`.

    Returns
    -------
    Dataset
    """
    path = Path(path)
    kind = kind_of(path)
    columns = [label_column] if isinstance(label_column, str) else label_column or []
    options = TableOptions(
        image_folder=_existing(image_folder),
        file_column=file_column,
        label_column=tuple(columns),
        split_column=split_column,
        multilabel=multilabel,
        allow_missing=allow_missing,
    )
    by_folders = labels == "folders" and kind is Kind.FOLDER
    reader = FolderReader(options, need_labels, by_folders)
    if kind in FEATURE_KINDS:
        _refuse(options.given(), path, "a label file")
        dataset = read_features(
            path,
            n_regions=n_regions,
            width=width,
            zero_based=zero_based,
            with_labels=labels is None,
            multilabel=multilabel,
            n_jobs=n_jobs,
        )
        if dataset.left_out:  # only a test file may be cut
            raise InputError(f"{path} has more than {width} features. Raise ", Option("width"), ".")
        if labels is not None:
            dataset = _relabelled(dataset, Path(labels))
        if dataset.labels is None and need_labels:
            raise InputError(f"{path} has no labels. Give their file with ", Option("labels"), ".")
    else:
        shape = {"n_regions": n_regions, "width": width, "zero_based": zero_based}
        given = [name for name, value in shape.items() if value is not None]
        _refuse(given + ["labels"] * bool(labels and not by_folders), path, "a feature file")
        dataset = _read_images(path, reader)
    if test is not None:
        held_out = _read_test(Path(test), dataset, reader, n_jobs)
        dataset = join([(_training_part(dataset), Split.TRAIN), (held_out, Split.TEST)])
    if not dataset.sources:
        _refuse(options.given(), path, "a label file")

    if multilabel is not None or (labels and not by_folders) or _has_raw_labels(dataset):
        dataset = settle(dataset, multilabel)
    if need_labels:
        check_classes(dataset)
    dataset.sources = list(dict.fromkeys([*dataset.sources, *reader.tables_seen]))
    return _finished(dataset, allow_missing)


def read_queries(
    paths: Location | Iterable[Location],
    *,
    image_folder: Location | None = None,
    file_column: str | None = None,
    allow_missing: bool = False,
    n_regions: int | None = None,
    width: int | None = None,
    zero_based: bool | None = None,
    n_jobs: int | None = -1,
) -> Dataset:
    """Read what a model or an index is applied to. Labels and splits are ignored.

    Parameters
    ----------
    paths : path or iterable of paths
        Images, folders, and lists or CSVs that name images; or one feature file. A folder gives
        all its images, whatever else it holds.
    image_folder, file_column, allow_missing, n_jobs
        As in `read_dataset`.
    n_regions, width, zero_based
        Those of the training features. Images ignore them.

    Returns
    -------
    Dataset
    """
    places = list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    options = TableOptions(_existing(image_folder), file_column, allow_missing=allow_missing)
    origin = str(places[0]) if len(places) == 1 else counted(len(places), "path")
    images, sources = [], []
    for path in places:
        kind = Kind.IMAGE if allow_missing and not path.exists() else kind_of(path)
        if kind in FEATURE_KINDS:
            if len(places) > 1:
                raise InputError(f"{path} holds features. Give it alone.")
            features = read_features(
                path,
                n_regions=n_regions,
                width=width,
                zero_based=zero_based,
                with_labels=False,
                n_jobs=n_jobs,
            )
            features = replace(features, is_train=None)
            return _finished(features, allow_missing)
        if kind is Kind.TABLE:
            images += read_file_names(path, options)
            sources.append(path)
        else:
            images += find_images(path) if kind is Kind.FOLDER else [path]
    return _finished(Dataset(paths=images, origin=origin, sources=sources), allow_missing)


def holds_features(path: Path) -> bool:
    """Whether `path` is a feature file."""
    return kind_of(path) in FEATURE_KINDS


def _existing(folder: Location | None) -> Path | None:
    if folder is None:
        return None
    require_path(Path(folder))
    return Path(folder)


def _refuse(arguments: list[str], path: Path, purpose: str) -> None:
    """Raise if any of `arguments` was given, since it would be ignored."""
    if arguments:
        raise InputError(Option(arguments[0]), f" is for {purpose}, and {path} is none. Drop it.")


def _relabelled(features: Dataset, path: Path) -> Dataset:
    require_path(path)
    labels = read_label_list(path, len(features))
    origin = f"{features.origin} ({path})"
    sources = [*features.sources, path]
    return replace(features, labels=labels, label_names=None, origin=origin, sources=sources)


def _read_images(path: Path, reader: FolderReader, split: Split | None = None) -> Dataset:
    kind = kind_of(path)
    if kind is Kind.FOLDER:
        return reader.read(path, split)
    if kind is Kind.TABLE:
        dataset = LabelFile(path, reader.options, split).read()
        if dataset.labels is None and reader.need_labels:
            raise no_label_column(path)
        return dataset
    if kind is not Kind.IMAGE:
        raise InputError(
            f"{path} is of an unknown format. Give a folder, a label file (CSV or list), or "
            "features (npy, npz or LIBSVM text)."
        )
    if reader.need_labels:
        raise InputError(f"{path} is one image. Give a folder per class, or a label file.")
    return Dataset(paths=[path], origin=str(path))


def _read_test(path: Path, train: Dataset, reader: FolderReader, n_jobs: int | None) -> Dataset:
    """Read a test set as its training set was read."""
    need_labels = train.labels is not None
    if holds_features(path) != (train.X is not None):
        raise InputError(f"{train.origin} and {path} must both be images, or both be features.")
    if train.X is None:
        return _read_images(path, replace(reader, need_labels=need_labels), Split.TEST)
    _, n_regions, d = train.X.shape
    zero_based = train.metadata.get("zero_based")
    test = read_features(
        path,
        n_regions=n_regions,
        width=n_regions * d,
        zero_based=None if zero_based is None else bool(zero_based),
        multilabel=need_labels and train.y.ndim == 2,
        n_jobs=n_jobs,
    )
    if need_labels and test.labels is None:
        raise InputError(f"{path} has no labels. Give ", Option("test"), " a file that has them.")
    return test


def _has_raw_labels(dataset: Dataset) -> bool:
    """Whether the labels are a label file's cells, or another program's 0/1 matrix."""
    if dataset.X is None:
        return bool(dataset.sources)
    return dataset.labels is not None and dataset.labels.ndim == 2 and not dataset.label_names


def _training_part(dataset: Dataset) -> Dataset:
    if dataset.is_train is None or dataset.is_train.all():
        return dataset
    note = f"{counted(int((~dataset.is_train).sum()), 'test image')} of {dataset.origin}"
    return replace(dataset.take(dataset.is_train), left_out=[*dataset.left_out, note])


def _finished(dataset: Dataset, allow_missing: bool) -> Dataset:
    if dataset.X is None and not allow_missing:
        for path in dataset.paths or []:
            require_path(path)  # a folder lists its broken links too
    for note in dataset.left_out:
        warnings.warn(f"Left out: {note}.", LeftOutWarning, stacklevel=3)
    return dataset


def split_readable(
    paths: list[Path],
    *,
    check: Callable[[Path], object] | None = None,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> tuple[list[int], list[tuple[Path, str]]]:
    """Decode every file, to find those that cannot be read.

    Parameters
    ----------
    paths : list of Path
    check : function of a path, optional
        Raises `ImageError` for an image that is of no use, as an encoder's `check_image` does.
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
    outcomes = map_in_threads(partial(_failure, check), paths, thread_count(n_jobs))
    reasons = list(progress_bar("Checking images", verbose, iterable=outcomes, total=len(paths)))
    rows = [row for row, reason in enumerate(reasons) if not reason]
    return rows, [(path, reason) for path, reason in zip(paths, reasons, strict=True) if reason]


def drop_unreadable(
    dataset: Dataset,
    *,
    check: Callable[[Path], object] | None = None,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> tuple[Dataset, list[tuple[Path, str]]]:
    """Return `dataset` without its unreadable images, and those files with the reasons.

    See `split_readable`, which does the same for files without labels.
    """
    rows, skipped = split_readable(dataset.paths or [], check=check, n_jobs=n_jobs, verbose=verbose)
    readable = dataset.take(rows)
    if skipped:
        readable.left_out = [*dataset.left_out, counted(len(skipped), "unreadable image")]
    return readable, skipped


def _failure(check: Callable[[Path], object] | None, path: Path) -> str | None:
    try:
        (check or partial(read_image, max_size=32))(path)  # the whole file, at the least cost
    except ImageError as error:
        return str(error)
    except OSError as error:
        return f"Cannot read {path}: {error.strerror}."
    return None
