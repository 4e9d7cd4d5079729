"""Joining the training and test parts of a data set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from hsm_rs._datasets.dataset import Dataset
from hsm_rs._datasets.labels import as_tags, label_matrix
from hsm_rs._datasets.splits import Split, training_mask
from hsm_rs._errors import InputError
from hsm_rs._region_features import RegionFeatures
from hsm_rs._runtime import batches
from hsm_rs._stored.features import AnyFeatures, as_features, in_memory
from hsm_rs._stored.rows import fits_in_memory, rows_at_a_time, spill
from hsm_rs.io.model_file import fingerprint


def join(parts: Sequence[tuple[Dataset, Split]]) -> Dataset:
    """Return the rows of all parts in order, each part on its side of the split."""
    datasets = [dataset for dataset, _ in parts]
    first = datasets[0]
    joined = Dataset(
        X=_features(datasets),
        is_train=training_mask(split for dataset, split in parts for _ in range(len(dataset))),
        metadata=first.metadata,
        pipeline=first.pipeline,
        origin=" and ".join(dataset.origin for dataset in datasets),
        sources=[source for dataset in datasets for source in dataset.sources],
        left_out=[note for dataset in datasets for note in dataset.left_out],
    )
    if all(dataset.paths for dataset in datasets):
        joined.paths = [path for dataset in datasets for path in dataset.paths or []]
    if all(dataset.labels is not None for dataset in datasets):
        joined.labels, joined.label_names = _labels(datasets)
    if any(dataset.seen is not None for dataset in datasets):
        seen = [np.zeros(len(part), bool) if part.seen is None else part.seen for part in datasets]
        joined.seen = np.concatenate(seen)
    if len(marks := [part.marks for part in datasets if part.marks is not None]) == len(datasets):
        joined.marks = np.concatenate(marks)
    return joined


def extended(first: Dataset, second: Dataset) -> Dataset:
    """Return the images of both, less any features. Beside a split, those without one train."""
    if (first.labels is None) != (second.labels is None):
        raise InputError(
            f"Of {first.origin} and {second.origin}, only one has labels. Give all images labels, "
            "or none."
        )
    parts = [replace(part, X=None) for part in (first, second)]
    joined = join([(part, Split.TRAIN) for part in parts])
    masks = [np.ones(len(p), bool) if p.is_train is None else p.is_train for p in parts]
    has_split = any(part.is_train is not None for part in parts)
    return replace(joined, is_train=np.concatenate(masks) if has_split else None)


def _labels(datasets: list[Dataset]) -> tuple[np.ndarray, list[str] | None]:
    if all(dataset.y.ndim == 1 for dataset in datasets):
        return np.concatenate([dataset.y for dataset in datasets]), None
    # A part may order its columns otherwise, or lack those that it does not use.
    datasets = [as_tags(dataset) for dataset in datasets]
    names = list(dict.fromkeys(name for part in datasets for name in part.label_names or []))
    matrices = [label_matrix(len(dataset), len(names)) for dataset in datasets]
    for matrix, dataset in zip(matrices, datasets, strict=True):
        matrix[:, [names.index(name) for name in dataset.label_names or []]] = dataset.y
    return np.concatenate(matrices), names


def _features(datasets: list[Dataset]) -> AnyFeatures | None:
    arrays = [dataset.X for dataset in datasets if dataset.X is not None]
    if not arrays:
        return None
    names = " and ".join(dataset.origin for dataset in datasets)
    if len({fingerprint(part.pipeline[0]) for part in datasets if part.pipeline}) > 1:
        raise InputError(f"{names} have different codebooks. Encode both with one model.")
    parts = list(map(as_features, arrays))
    _, n_regions, d = arrays[0].shape
    if not fits_in_memory(sum(2 * x.nbytes for x in parts)):
        step = rows_at_a_time(n_regions * d)
        runs = (in_memory(X[rows]) for X in arrays for rows in batches(len(X), 1, step))
        return spill(runs, np.result_type(np.float32, *(x.dtype for x in parts)))
    rows = [x.matrix() for x in parts]
    if any(map(sparse.issparse, rows)):
        return RegionFeatures(sparse.vstack(list(map(sparse.csr_array, rows))), n_regions)
    return np.concatenate(rows).reshape(-1, n_regions, d)
