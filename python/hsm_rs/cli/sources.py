"""Reading what the user points a command at. Images are a `FeatureSet` that has no X yet."""

import hashlib
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsm_rs._runtime import batches, progress_bar
from hsm_rs.cli import say
from hsm_rs.cli.models import check_same_encoder
from hsm_rs.io import _folders, archives
from hsm_rs.io.datasets import Dataset, drop_unreadable, read_dataset
from hsm_rs.io.feature_files import FeatureSet, read_features
from hsm_rs.recipes import configure

_TABLES = (".csv", ".tsv")


def check_output(output: str | None, *inputs: str | None) -> None:
    """Fail before the work, not after it, and never write over an input."""
    if output is not None and archives.writable_path(output) in [
        Path(p).resolve() for p in inputs if p
    ]:
        raise ValueError(f"{output} is also an input. Choose another name for the output.")


def _holds_features(path: Path) -> bool:
    _folders.require_path(path)
    return path.is_file() and path.suffix.lower() not in _TABLES and not _folders.is_image(path)


def _unlabelled(paths: Sequence[str]) -> Dataset:
    images = _folders.find_images(paths)
    return Dataset(images, np.zeros(len(images)))


def _images(args: Namespace, dataset: Dataset, labelled: bool) -> FeatureSet:
    if getattr(args, "skip_unreadable", False):
        dataset, skipped = drop_unreadable(dataset, n_jobs=args.jobs, verbose=not args.quiet)
        for _, reason in skipped:
            say(f"skipped: {reason}")
        if not len(dataset):
            raise ValueError("No image could be read.")
    labels = dataset.labels if labelled else None
    return FeatureSet(None, labels, dataset.label_names, dataset.paths, dataset.is_train)


def _read_labels(path: str, count: int) -> np.ndarray:
    with archives.reading(path, "a list of labels (npy, or UTF-8 text with one a line)"):
        if path.lower().endswith(".npy"):
            labels = np.load(path)
        else:
            lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
            labels = np.array([line.strip() for line in lines if line.strip()])
    if labels.shape[:1] != (count,):
        raise ValueError(f"{path} has labels of shape {labels.shape} for {count} rows of features.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def read_source(args: Namespace, name: str, *, need_labels: bool) -> FeatureSet:
    """Read a data set or a feature file."""
    path, labels = Path(name), getattr(args, "labels", None)
    if _holds_features(path):
        data = read_features(
            path, n_regions=getattr(args, "regions", None), width=getattr(args, "width", None)
        )
        if labels:
            data.labels, data.label_names = _read_labels(labels, len(data.X)), None
        if data.labels is None and need_labels:
            raise ValueError(f"{name} has no labels. Give them with --labels FILE.")
        return data
    if labels:
        raise ValueError("--labels is for features. For images, give the label CSV as the data.")
    if path.is_dir():  # class folders and a CSV both label their images
        table = any(entry.suffix.lower() in _TABLES for entry in _folders.entries(path))
        classes = len(_folders.subfolders(path)) > 1 and not _folders.images_in(path)
        labelled = need_labels or table or classes
    elif not (labelled := path.suffix.lower() in _TABLES) and need_labels:
        raise ValueError(f"{name} is one image. Give a folder per class, or a label CSV.")
    if not labelled:
        return _images(args, _unlabelled([name]), False)
    return _images(
        args, read_dataset(path, allow_missing=getattr(args, "skip_unreadable", False)), True
    )


def fingerprints(paths: Sequence[Path]) -> list[str]:
    """Return a mark of each file's content, which survives renaming it."""
    return [hashlib.sha256(path.read_bytes()).hexdigest()[:12] for path in paths]


def describe(data: FeatureSet) -> dict[str, Any]:
    """Return what a model must remember about its training data to read more like it."""
    shape = None if data.X is None else list(data.X.shape[1:])
    return {
        "label_names": data.label_names,
        "zero_based": data.metadata.get("zero_based"),
        "shape": shape,
    }


def read_queries(
    args: Namespace, names: Sequence[str], first_step: Any, trained: Mapping[str, Any]
) -> FeatureSet:
    """Read what a model is applied to. `first_step` is the model's first step on features."""
    if len(names) > 1 or not _holds_features(Path(names[0])):
        if len(names) == 1 and Path(names[0]).suffix.lower() in _TABLES:
            return read_source(args, names[0], need_labels=False)
        return _images(args, _unlabelled(names), False)
    regions, words = trained.get("shape") or getattr(first_step, "region_shape_", (None, None))
    return read_features(
        names[0],
        n_regions=args.regions or regions,
        width=regions and regions * words,
        zero_based=trained.get("zero_based"),
    )


def row_names(data: FeatureSet) -> list[Any]:
    """Return each row's path, or else its number from 0."""
    return list(range(len(data.X))) if data.paths is None else list(map(str, data.paths))


def feature_batches(args: Namespace, data: FeatureSet, name: str, encoder: Any) -> Iterator[Any]:
    """Yield the features of `data` in order, holding only some images' at a time."""
    if data.X is not None:
        check_same_encoder(encoder, data, name)
        yield data.X
        return
    if encoder is None:
        raise ValueError(
            f"The model was trained on features, so it cannot read the images in {name}."
        )
    assert data.paths is not None
    configure(encoder, verbose=False)
    with progress_bar("Encoding", not args.quiet, total=len(data.paths)) as bar:
        for rows in batches(len(data.paths), 1, 4096 if args.scheduler else 256):
            yield encoder.transform(data.paths[rows])
            bar.update(rows.stop - rows.start)
