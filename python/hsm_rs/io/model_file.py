"""The model file: an npz archive with a JSON manifest, and no pickle."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypedDict, cast

import numpy as np
from sklearn.base import BaseEstimator

import hsm_rs
from hsm_rs._files.archives import (
    FORMAT_VERSION,
    FormatError,
    Json,
    check_version,
    open_archive,
    pack_json,
    plain_metadata,
    unpack_json,
    write_archive,
)
from hsm_rs._files.migrations import MODEL_MIGRATIONS, OBJECT_MIGRATIONS
from hsm_rs._files.notation import Reader, Writer

FORMAT_NAME = "hsm_rs model"
MAX_MODEL_BYTES = 32 << 30
_MAX_HEADER_BYTES = 1024  # of an array in the archive
#: The attribute in which a loaded model carries its file's metadata on to the next `save`.
_METADATA = "_saved_metadata"


class Manifest(TypedDict):
    format: str
    version: int
    metadata: dict[str, Json]
    model: Json
    checksum: int


def checksum(model: Json, arrays: Mapping[str, np.ndarray]) -> int:
    """Return a CRC-32 that ties the parts together; the archive's own cover each one alone."""
    value = zlib.crc32(pack_json(model).data)
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name} {array.dtype.str} {list(array.shape)}".encode(), value)
        value = zlib.crc32(np.ravel(array).view(np.uint8).data, value)
    return value


def pack(
    model: object, file: Path, metadata: Mapping[str, object] | None = None
) -> tuple[Manifest, dict[str, np.ndarray]]:
    """Return the manifest and the arrays that hold `model` in `file`. Feature files use it too."""
    writer = Writer(file)
    tree = writer.write(model)
    manifest = Manifest(
        format=FORMAT_NAME,
        version=FORMAT_VERSION,
        metadata=plain_metadata(metadata),
        model=tree,
        checksum=checksum(tree, writer.arrays),
    )
    return manifest, writer.arrays


def fingerprint(estimator: BaseEstimator) -> int:
    """Return a number that changes with anything that an estimator's results depend on."""
    writer = Writer(Path(), omitted=("training_", "paths_", "n_jobs", "verbose"))
    return checksum(writer.write(estimator), writer.arrays)


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is meant as a model or an index. If it is damaged, `load` says so."""
    if not zipfile.is_zipfile(path):
        return os.fspath(path).endswith(".hsm")
    with zipfile.ZipFile(path) as archive:
        return "manifest.npy" in archive.namelist()


def unpack(manifest: Manifest, arrays: Mapping[str, np.ndarray], file: Path) -> BaseEstimator:
    """Undo `pack`, of this format or an earlier one."""
    for name in hsm_rs.__all__:  # a class is known once its module is imported
        getattr(hsm_rs, name)
    versions = range(manifest["version"], FORMAT_VERSION)
    model = Reader(file, arrays, [OBJECT_MIGRATIONS[v] for v in versions]).read(manifest["model"])
    for version in versions:
        MODEL_MIGRATIONS[version](model, manifest["metadata"], file)
    return model


def save(
    model: BaseEstimator,
    path: str | os.PathLike[str],
    *,
    metadata: Mapping[str, object] | None = None,
) -> None:
    """Write a model. An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    model : estimator or Pipeline
        One of ours, fitted or not, or a Pipeline of them.
    path : path
        Used as it is: no extension is added.
    metadata : dict, optional
        JSON values to keep with the model; see `read_metadata`. By default a model that was
        loaded keeps those of its file.

    Raises
    ------
    TypeError
        If the model holds a class or value that the format does not know.
    """
    kept = getattr(model, _METADATA, None) if metadata is None else metadata
    manifest, arrays = pack(model, Path(path), kept)
    arrays["manifest"] = pack_json(manifest)
    size = sum(array.nbytes + _MAX_HEADER_BYTES for array in arrays.values())
    if size > MAX_MODEL_BYTES:
        raise ValueError(
            f"Cannot save {path}: the model takes {size:,} bytes, over the limit of "
            f"{MAX_MODEL_BYTES:,}. Use fewer words or regions, or pickle it."
        )
    write_archive(path, arrays)


def load(path: str | os.PathLike[str]) -> BaseEstimator:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path
        A model file.

    Returns
    -------
    estimator or Pipeline

    Raises
    ------
    ValueError
        If the file is cut short, damaged, too large, from a newer format or not a model file.
    """
    with _open_model(path) as (manifest, archive):
        # Read each array once, so that memory stays within the size that was checked.
        arrays = {name: archive[name] for name in archive if name != "manifest"}
        if manifest["checksum"] != checksum(manifest["model"], arrays):
            raise ValueError("its parts were changed after it was saved")
        model = unpack(manifest, arrays, Path(path))
    if manifest["metadata"]:
        with suppress(TypeError):  # a plain value, not an estimator
            vars(model)[_METADATA] = manifest["metadata"]
    return model


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Json]:
    """Return the `metadata` given to `save` (empty if none), without loading the model."""
    with _open_model(path) as (manifest, _):
        return dict(manifest["metadata"])


@contextmanager
def _open_model(
    path: str | os.PathLike[str],
) -> Iterator[tuple[Manifest, Mapping[str, np.ndarray]]]:
    with open_archive(path, "an hsm_rs model file", MAX_MODEL_BYTES) as archive:
        manifest = cast(Manifest, unpack_json(archive["manifest"]) if "manifest" in archive else {})
        if manifest.get("format") != FORMAT_NAME:
            raise FormatError(
                f"{path} is not an hsm_rs model file. Give one written by `hsm train` or `save`."
            )
        check_version(manifest["version"], Path(path))
        yield manifest, archive
