"""What LIBSVM text leaves unsaid: its first index, its width, and the kind of its labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from hsm_rs._datasets.dataset import Dataset, counted
from hsm_rs._datasets.labels import label_matrix
from hsm_rs._datasets.libsvm_text import Rows, parse_libsvm
from hsm_rs._datasets.options import Switch
from hsm_rs._errors import InputError, Option
from hsm_rs._region_features import RegionFeatures


def read_libsvm(
    path: Path,
    *,
    n_regions: int,
    width: int | None,
    zero_based: bool | None,
    label_names: Sequence[str] | None,
    multilabel: bool | None,
    with_labels: bool,
    n_jobs: int | None,
) -> Dataset:
    """Read a file, as `read_features` describes."""
    rows = parse_libsvm(path, n_jobs)
    follows_training = width is not None and zero_based is not None
    first, last = _index_range(rows)
    if zero_based is None:
        _refuse_kernel(path, rows, last)
        zero_based = _infer_base(path, first, last, n_regions, width)
    _check_base(path, zero_based, first, last, width)
    needed = max(last + zero_based, 1)
    if width is None and needed % n_regions:
        raise _unclear(path, last, n_regions, Option("width"))
    width = width or needed
    if needed > width and not follows_training:
        raise InputError(
            f"{path} has {needed} features, but {width} are expected. Raise ", Option("width"), "."
        )

    if not zero_based:
        rows.indices -= 1
    shape = (len(rows.lines), max(needed, width))
    matrix = sparse.csr_array((rows.values, rows.indices, rows.starts), shape=shape)
    dataset = Dataset(metadata={"zero_based": zero_based})
    if needed > width:
        matrix = matrix[:, :width]
        dataset.left_out.append(f"{counted(needed - width, 'column')} of {path} past {width}")
    dataset.X = RegionFeatures(matrix, n_regions)
    if with_labels:
        dataset.labels, dataset.label_names = _labels(path, rows, label_names, multilabel)
    return dataset


def _index_range(rows: Rows) -> tuple[int, int]:
    """The lowest and the highest index. Each row's are in order."""
    if not len(rows.indices):
        return 1, 0
    filled = rows.entry_counts > 0
    firsts = rows.indices[rows.starts[:-1][filled]]
    lasts = rows.indices[rows.starts[1:][filled] - 1]
    return int(firsts.min()), int(lasts.max())


def _refuse_kernel(path: Path, rows: Rows, last: int) -> None:
    """A precomputed kernel has each row's serial number at index 0, and a column for each."""
    starts = rows.starts[:-1]
    if len(starts) < 2 or not rows.entry_counts.all() or rows.indices[starts].any():
        return
    serials = rows.values[starts]
    are_serials = np.all((serials == serials.round()) & (serials >= 1) & (serials <= last))
    if are_serials and len(np.unique(serials)) == len(serials):
        raise InputError(
            f"{path} holds a precomputed kernel: index 0 numbers its rows. Give the features "
            "instead, or ",
            Switch("zero_based", "true"),
            " if these are features.",
        )


def _infer_base(path: Path, first: int, last: int, n_regions: int, width: int | None) -> bool:
    """Whether indices start at 0. An empty first column looks just like an empty last one."""
    if first == 0:
        return True
    if n_regions == 1:  # there is no region for a column to slip out of
        return False
    if width is None:
        if last % n_regions:
            raise _unclear(path, last, n_regions, Option("width"), " and ", Option("zero_based"))
    elif last == width - 1 or (last < width and first > 1):
        raise InputError(
            f"{path} has indices from {first} to {last} for {width} columns, so they may count "
            "from 0 or from 1. Give ",
            Switch("zero_based", "true"),
            " (as scikit-learn writes) or ",
            Switch("zero_based", "false"),
            " (as LIBSVM does).",
        )
    return False


def _unclear(path: Path, last: int, n_regions: int, *options: str | Option) -> InputError:
    return InputError(
        f"{path} ends at index {last}, which does not fill {n_regions} regions: columns at an end "
        "are zero in every row, or ",
        Option("n_regions"),
        " is wrong. Give ",
        *options,
        ".",
    )


def _check_base(path: Path, zero_based: bool, first: int, last: int, width: int | None) -> None:
    if first == 0 and not zero_based:
        found = "has index 0, but its indices are expected to start at 1"
    elif zero_based and first == 1 and last == width:
        found = f"has indices from 1 to {width}, but they are expected to start at 0"
    else:
        return
    raise InputError(
        f"{path} {found}. Number the features alike in every file, or read the training file with ",
        Switch("zero_based", "false" if zero_based else "true"),
        ".",
    )


def _labels(
    path: Path, rows: Rows, label_names: Sequence[str] | None, multilabel: bool | None
) -> tuple[np.ndarray | None, list[str] | None]:
    values, counts = rows.labels, rows.label_counts
    if label_names is None and not counts.any():
        return None, None
    if np.all((values == values.round()) & (abs(values) < 2**63)):
        values = values.astype(np.int64)
    if label_names is None and not multilabel and counts.max() == 1:
        if not counts.all():
            raise InputError(
                f"{path}, line {rows.lines[counts.argmin()]}: the row has no label. Add it or "
                "delete the row; for an image without tags, give ",
                Switch("multilabel", "true"),
                ".",
            )
        return values, None
    distinct, inverse = np.unique(values, return_inverse=True)
    names = [str(name) for name in (distinct if label_names is None else label_names)]
    columns = {name: column for column, name in enumerate(names)}
    for value in distinct:
        if str(value) not in columns:
            raise InputError(f"{path} has label {value}, which is not among the expected {names}.")
    places = np.array([columns[str(value)] for value in distinct], dtype=np.intp)
    matrix = label_matrix(len(counts), len(names))
    matrix[np.repeat(np.arange(len(counts)), counts), places[inverse]] = 1
    return matrix, names
