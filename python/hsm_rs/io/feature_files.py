"""Region features on disk: a feature folder, npy, npz and LIBSVM text."""

import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from scipy import sparse

from hsm_rs._datasets.dataset import Dataset
from hsm_rs._datasets.file_kinds import Kind, kind_of
from hsm_rs._datasets.libsvm import read_libsvm
from hsm_rs._errors import InputError, Option
from hsm_rs._features import Features
from hsm_rs._files import archives, locations
from hsm_rs._files.feature_folder import FeatureFolder
from hsm_rs._region_features import RegionFeatures, check_region_count
from hsm_rs._runtime import batches, require_memory
from hsm_rs._stored.features import AnyFeatures, StoredFeatures, as_features
from hsm_rs._stored.rows import rows_at_a_time
from hsm_rs.io import model_file

_KIND = "a feature file"
_OTHER_KINDS = {Kind.FOLDER: "a folder", Kind.IMAGE: "an image", Kind.TABLE: "a list or a table"}
_FLAT = ("the features are flat rows. Give their number of regions as ", Option("n_regions"), ".")

FeatureSet = Dataset
type _Array = np.ndarray | archives.Stacked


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
        A feature folder or an npy file, which are memory-mapped; an npz file (ours, SciPy's, or one
        with X and y); or LIBSVM text, perhaps compressed by gzip or bzip2. The content decides.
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
    elif kind is Kind.FEATURE_FOLDER:
        features = _read_folder(FeatureFolder(path))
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
    features.sources = list(path.iterdir()) if path.is_dir() else [path]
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
    if isinstance(X, StoredFeatures):
        arrays = _streamed(X)
    elif isinstance(X, RegionFeatures):
        arrays = _sparse_arrays(X.matrix.data, X.matrix.indices, X.matrix.indptr, X.shape)
    else:
        arrays = {"X": X}
    _write(Path(path), arrays, features)


def write_folder_record(folder: FeatureFolder, rows: np.ndarray, data: Dataset) -> None:
    """Say that the stored `rows` of a feature folder are the images of `data`."""
    _write(folder.dataset_file, {"rows": rows}, replace(data, pipeline=None))


def _streamed(X: StoredFeatures) -> dict[str, _Array]:
    """Return arrays that load a few rows at a time as they are written."""
    runs = batches(len(X), 1, rows_at_a_time(X.width))
    if X.pattern is None:
        return {"X": archives.Stacked(X.dtype, X.shape, (X[rows].toarray() for rows in runs))}
    starts = np.r_[0, X.row_lengths().cumsum()]
    shape = (int(starts[-1]),)

    def stacked(name: str, dtype: np.dtype) -> archives.Stacked:
        return archives.Stacked(dtype, shape, (getattr(X[rows].matrix(), name) for rows in runs))

    values, columns = stacked("data", X.dtype), stacked("indices", np.dtype(np.int32))
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    return _sparse_arrays(values, columns, starts, X.shape)


def _sparse_arrays(
    values: _Array, columns: _Array, starts: np.ndarray, shape: tuple[int, ...]
) -> dict[str, _Array]:
    """Return CSR features under SciPy's names, so that its load_npz reads the file."""
    n, regions, words = shape
    facts = {"shape": (n, regions * words), "format": b"csr", "n_regions": regions}
    parts = {"data": values, "indices": columns, "indptr": starts}
    return parts | {name: np.asarray(fact) for name, fact in facts.items()}


def _write(path: Path, arrays: dict[str, _Array], features: Dataset) -> None:
    paths = features.paths and [Path(image) for image in features.paths]
    facts = {
        "version": archives.FORMAT_VERSION,
        "y": features.labels,
        "label_names": features.label_names,
        "paths": None if paths is None else [str(image) for image in paths],
        "anchor": paths and locations.anchor_of(paths, path),
        "is_train": features.is_train,
        "seen": features.seen,
        "marks": features.marks,
        "metadata": archives.pack_json(archives.plain_metadata(features.metadata)),
    }
    arrays = arrays | {name: _plain(fact) for name, fact in facts.items() if fact is not None}
    if features.pipeline is not None:
        manifest, state = model_file.pack(features.pipeline, path)
        arrays |= {"pipeline": archives.pack_json(manifest), **state}
    archives.write_archive(path, arrays)


def _plain(values: object) -> np.ndarray:
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype.hasobject else array  # strings from pandas


def _with_record(X: AnyFeatures, archive: Mapping[str, np.ndarray], path: Path) -> Dataset:
    """Return the features X with what `archive` says of their images."""
    features = Dataset(X, archive.get("y"), is_train=archive.get("is_train"))
    if features.labels is not None and features.labels.shape[1:] == (1,):
        features.labels = features.labels[:, 0]  # a column vector, as from MATLAB
    if features.is_train is not None:
        features.is_train = features.is_train.astype(bool)
    if "label_names" in archive:
        features.label_names = archive["label_names"].astype(str).tolist()
    if "paths" in archive:
        paths = [Path(name) for name in archive["paths"].astype(str)]
        root, from_file = map(str, archive.get("anchor", (".", ".")))
        features.paths = locations.relocated(paths, (root, from_file), path)
    if "metadata" in archive:
        features.metadata = dict(
            cast(Mapping[str, object], archives.unpack_json(archive["metadata"]))
        )
    if "seen" in archive:
        features.seen = archive["seen"].astype(bool)
    return features


def _read_folder(folder: FeatureFolder) -> Dataset:
    if not folder.dataset_file.exists():
        raise InputError(f"{folder.path} is unfinished. Repeat the command that began it.")
    with archives.open_archive(folder.dataset_file, _KIND) as archive:
        features = _with_record(folder.features(archive["rows"]), archive, folder.dataset_file)
        return replace(
            features, marks=archive["marks"], pipeline=model_file.load(folder.encoder_file)
        )


def _sparse_of(archive: Mapping[str, np.ndarray], path: Path) -> sparse.sparray | StoredFeatures:
    is_mapped = isinstance(archive, ChainMap) and "data" in archive.maps[0]
    if is_mapped and "n_regions" in archive and archive["format"] == b"csr":
        values, columns = archive["data"], archive["indices"]
        if (values.dtype, columns.dtype) == (np.float32, np.int32):
            (n, width), regions = archive["shape"].tolist(), int(archive["n_regions"])
            pattern = (archive["indptr"].astype(np.int64), columns)
            return StoredFeatures.over(Features(values, pattern, (n, regions, width // regions)))
    require_memory(
        path.stat().st_size, f"Reading {path}", "Free some memory, or use a smaller file."
    )
    X = sparse.load_npz(path)
    return archives.checked_sparse(X) if hasattr(X, "indptr") else X


def _read_npz(path: Path) -> Dataset:
    with archives.open_archive(path, _KIND, mappable=("X", "data", "indices")) as archive:
        version = int(archive.get("version", 1)) if "metadata" in archive else 1
        archives.check_version(version, path)
        X: AnyFeatures | sparse.sparray
        if "X" in archive:
            X = archive["X"]
        elif "format" in archive:
            X = _sparse_of(archive, path)
        elif len(archive) == 1:
            (X,) = archive.values()
        else:
            raise archives.FormatError(
                f"{path} holds {sorted(archive)} but no X. Save it with np.savez(path, X=X, y=y)."
            )
        if "n_regions" in archive:
            X = _as_regions(X, int(archive["n_regions"]))
        features = _with_record(X, archive, path)
        features.marks = archive.get("marks") if version > 1 else None
        if "pipeline" in archive:
            manifest = archives.unpack_json(archive["pipeline"])
            if version == 1:  # it held the model alone, and no marks
                metadata = archives.plain_metadata(features.metadata)
                manifest = {"version": 1, "model": manifest, "metadata": metadata}
                features.marks = marks_of_rows(_as_regions(X, None))
            features.pipeline = model_file.unpack(
                cast(model_file.Manifest, manifest), archive, path
            )
        return features


def marks_of_rows(X: AnyFeatures) -> np.ndarray:
    """Return marks for features whose pictures have none: equal pictures have equal features."""
    return as_features(X).marks()[:, None].repeat(2, axis=1)


def _as_regions(X: AnyFeatures | sparse.sparray, n_regions: int | None) -> AnyFeatures:
    if isinstance(X, RegionFeatures | StoredFeatures):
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
    for name in ("labels", "paths", "is_train", "seen", "marks"):
        values = getattr(features, name)
        if values is not None and np.shape(values)[:1] != (n,):
            raise ValueError(
                f"there are {n} rows of features, but {name} has shape {np.shape(values)}. "
                "Give one entry a row."
            )
