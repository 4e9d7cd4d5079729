"""Region features on disk: npy, npz and LIBSVM text."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from hsm_rs._errors import InputError, Option
from hsm_rs.features import RegionFeatures, check_region_count
from hsm_rs.io import archives, model_state
from hsm_rs.io._dataset import Dataset, Features
from hsm_rs.io._file_kinds import Kind, kind_of
from hsm_rs.io._libsvm import read_libsvm

_KIND = "a feature file"
_OTHER_KINDS = {Kind.FOLDER: "a folder", Kind.IMAGE: "an image", Kind.TABLE: "a list or a table"}
_FLAT = ("the features are flat rows. Give their number of regions as ", Option("n_regions"), ".")

FeatureSet = Dataset


def read_features(
    path: str | os.PathLike[str],
    *,
    n_regions: int | None = None,
    width: int | None = None,
    zero_based: bool | None = None,
    label_names: Sequence[str] | None = None,
    multilabel: bool | None = None,
    with_labels: bool = True,
    n_jobs: int | None = -1,
) -> Dataset:
    """Read region features, with labels where the file has them.

    Parameters
    ----------
    path : path
        An npy file (memory-mapped); an npz file (ours, SciPy's, or one with X and y); or LIBSVM
        text, perhaps compressed by gzip or bzip2. The content decides.
    n_regions : int, optional
        N. Required where the file holds flat rows.
    width : int, optional
        The expected N * d. LIBSVM rows are padded to it. If `zero_based` is given too, as for a
        test file, their further columns are ignored.
    zero_based : bool, optional
        Whether LIBSVM indices start at 0. By default they do if index 0 occurs, and a file that
        leaves it open is an error. Give a test file its training file's ``metadata["zero_based"]``.
    label_names : sequence of str, optional
        Read LIBSVM labels as a 0/1 matrix with these columns, those of the training file.
    multilabel : bool, optional
        If true, LIBSVM labels are tags even if no row has several, and a row may have none.
    with_labels : bool, default=True
        If false, the file's labels are ignored, faults and all.
    n_jobs : int, default=-1
        Threads that parse LIBSVM text.

    Returns
    -------
    Dataset
    """
    path = Path(path)
    if n_regions is not None:
        check_region_count(n_regions, width or 0)
    kind = kind_of(path)
    if kind is Kind.NPY:
        with archives.reading(path, _KIND):
            features = Dataset(np.load(path, mmap_mode="r"))
    elif kind is Kind.NPZ:
        features = _read_npz(path)
    elif kind is not Kind.LIBSVM:
        found = _OTHER_KINDS.get(kind, "of an unknown format")
        raise InputError(f"{path} is {found}, not a feature file (npy, npz or LIBSVM text).")
    elif n_regions is None:
        raise InputError(f"{path}: ", *_FLAT)
    else:
        features = read_libsvm(
            path,
            n_regions=n_regions,
            width=width,
            zero_based=zero_based,
            label_names=label_names,
            multilabel=multilabel,
            with_labels=with_labels,
            n_jobs=n_jobs,
        )
    if not with_labels:
        features.labels = features.label_names = None
    features.origin = str(path)
    features.sources = [path]
    try:
        features.X = _as_regions(features.X, n_regions)
        _check_rows(features)
    except ValueError as error:
        raise InputError(f"{path}: ", *error.args) from error
    _, found_regions, d = features.X.shape
    if n_regions not in (None, found_regions) or width not in (None, found_regions * d):
        expected = f"{n_regions or found_regions} regions and {width or found_regions * d} values"
        raise ValueError(
            f"{path} holds features of shape {features.X.shape}, but {expected} an image are "
            "expected. Encode every file with the same settings."
        )
    return features


def write_features(path: str | os.PathLike[str], features: Dataset) -> None:
    """Write features as npz, atomically.

    Parameters
    ----------
    path : path
        Used as it is: no extension is added.
    features : Dataset
    """
    X = _as_regions(features.X, None)
    _check_rows(features)
    arrays: dict[str, object] = {"X": X}
    if isinstance(X, RegionFeatures):  # under SciPy's names, so that its load_npz reads the file
        arrays = {name: getattr(X.matrix, name) for name in ("data", "indices", "indptr", "shape")}
        arrays |= {"format": b"csr", "n_regions": X.n_regions}
    arrays |= {
        "y": features.labels,
        "label_names": features.label_names,
        "paths": None if features.paths is None else [os.fspath(p) for p in features.paths],
        "is_train": features.is_train,
        "seen": features.seen,
        "metadata": archives.pack_json(archives.plain_metadata(features.metadata)),
    }
    if features.pipeline is not None:
        state: dict[str, np.ndarray] = {}
        state["pipeline"] = archives.pack_json(model_state.encode(features.pipeline, state))
        arrays |= state
    archives.write_archive(path, {k: _plain(v) for k, v in arrays.items() if v is not None})


def _plain(values: object) -> np.ndarray:
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype.hasobject else array  # strings from pandas


def _read_npz(path: Path) -> Dataset:
    with archives.open_archive(path, _KIND) as archive:
        X: Features | sparse.sparray
        if "X" in archive:
            X = archive["X"]
        elif "format" in archive:
            X = sparse.load_npz(path)
            X = archives.checked_sparse(X) if hasattr(X, "indptr") else X
        elif len(archive) == 1:
            (X,) = archive.values()
        else:
            raise archives.FormatError(
                f"{path} holds {sorted(archive)} but no X. Save it with np.savez(path, X=X, y=y)."
            )
        if "n_regions" in archive:
            X = _as_regions(X, int(archive["n_regions"]))
        features = Dataset(X, archive.get("y"), is_train=archive.get("is_train"))
        if features.labels is not None and features.labels.shape[1:] == (1,):
            features.labels = features.labels[:, 0]  # a column vector, as from MATLAB
        if features.is_train is not None:
            features.is_train = features.is_train.astype(bool)
        if "label_names" in archive:
            features.label_names = archive["label_names"].astype(str).tolist()
        if "paths" in archive:
            features.paths = [Path(name) for name in archive["paths"].astype(str)]
        if "metadata" in archive:
            features.metadata = dict(archives.unpack_json(archive["metadata"]))
        if "seen" in archive:
            features.seen = archive["seen"].astype(bool)
        if "pipeline" in archive:
            features.pipeline = model_state.decode(
                archives.unpack_json(archive["pipeline"]), archive
            )
        return features


def _as_regions(X: Features | sparse.sparray, n_regions: int | None) -> Features:
    if isinstance(X, RegionFeatures):
        return X
    if X.dtype.kind not in "buif" or X.ndim not in (2, 3) or 0 in X.shape:
        raise ValueError(
            "features must be real numbers of shape (n, N, d) or (n, N * d), with at least one "
            f"row; got {X.dtype} of shape {X.shape}."
        )
    if X.ndim == 3:
        return X
    if n_regions is None:
        raise InputError(*_FLAT)
    check_region_count(n_regions, X.shape[1])
    return RegionFeatures(X, n_regions) if sparse.issparse(X) else X.reshape(len(X), n_regions, -1)


def _check_rows(features: Dataset) -> None:
    n = len(features)
    for name in ("labels", "paths", "is_train", "seen"):
        values = getattr(features, name)
        if values is not None and np.shape(values)[:1] != (n,):
            raise ValueError(
                f"there are {n} rows of features, but {name} has shape {np.shape(values)}. "
                "Give one entry a row."
            )
