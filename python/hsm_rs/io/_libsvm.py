"""LIBSVM text: sparse rows, whose width and first index the file does not state."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from hsm_rs.io.archives import reading


def read_libsvm(
    path: Path,
    n_regions: int,
    width: int | None,
    zero_based: bool | None,
    label_names: Sequence[str] | None,
) -> tuple[sparse.csr_array, np.ndarray, list[str] | None, bool]:
    """Return the CSR matrix, the labels, their names if multi-label, and `zero_based` as used."""
    with reading(path, "a feature file (npy, npz or LIBSVM text)"):
        # Indices are loaded as written, so that the choice of base is ours to report.
        raw, label_sets = load_svmlight_file(
            str(path), dtype=np.float32, multilabel=True, zero_based=True
        )
    has_zero = bool(raw.nnz and raw.indices.min() == 0)
    if zero_based is None:
        zero_based = has_zero
    if has_zero and not zero_based:
        raise ValueError(
            f"{path} has index 0, but its indices are expected to start at 1. Number the features "
            "alike in every file, or read the training file with zero_based=True."
        )
    indices = raw.indices if zero_based else raw.indices - 1
    needed = int(indices.max(initial=0)) + 1
    if width is None:
        width = needed + -needed % n_regions  # the last features may be zero in every row
    elif needed > width:
        raise ValueError(
            f"{path} has {needed} features, but {width} are expected. Use the same features and "
            "numbering as in the training file, or read that file with the full width."
        )
    matrix = sparse.csr_array((raw.data, indices, raw.indptr), shape=(raw.shape[0], width))
    return matrix, *_labels(path, label_sets, label_names), zero_based


def _labels(
    path: Path, label_sets: list[tuple[float, ...]], label_names: Sequence[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    values = np.array([label for labels in label_sets for label in labels])
    if not np.isfinite(values).all():
        raise ValueError(f"{path} has a label that is NaN or infinite. Fix or delete its row.")
    if np.all(values == values.round()):
        values = values.astype(np.int64)
    counts = [len(labels) for labels in label_sets]
    if label_names is None and all(count == 1 for count in counts):
        return values, None
    names = [str(name) for name in (np.unique(values) if label_names is None else label_names)]
    columns = {name: column for column, name in enumerate(names)}
    matrix = np.zeros((len(counts), len(names)), dtype=np.int64)
    for row, value in zip(np.repeat(np.arange(len(counts)), counts), values, strict=True):
        if str(value) not in columns:
            raise ValueError(f"{path} has label {value}, which is not among the expected {names}.")
        matrix[row, columns[str(value)]] = 1
    return matrix, names
