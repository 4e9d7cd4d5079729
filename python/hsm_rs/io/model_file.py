"""The model file: an npz archive with a JSON manifest, and no pickle."""

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from hsm_rs.io.archives import (
    FormatError,
    open_archive,
    pack_json,
    plain_metadata,
    unpack_json,
    write_archive,
)
from hsm_rs.io.model_state import decode, encode

FORMAT_NAME = "hsm_rs model"
FORMAT_VERSION = 1
MAX_MODEL_BYTES = 32 << 30
_MAX_HEADER_BYTES = 1024  # of an array in the archive


def checksum(model: Any, arrays: Mapping[str, np.ndarray]) -> int:
    """Return a CRC-32 that ties the parts together; the archive's own cover each one alone."""
    value = zlib.crc32(pack_json(model).data)
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name} {array.dtype.str} {list(array.shape)}".encode(), value)
        value = zlib.crc32(np.ravel(array).view(np.uint8).data, value)
    return value


def save(
    model: Any, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None
) -> None:
    """Write a model. An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    model : estimator or Pipeline
        One of ours, fitted or not, or a Pipeline of them.
    path : path
        Used as it is: no extension is added.
    metadata : dict, optional
        JSON values to keep with the model; see `read_metadata`.

    Raises
    ------
    TypeError
        If the model holds a class or value that the format does not know.
    """
    arrays: dict[str, np.ndarray] = {}
    manifest = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "metadata": plain_metadata(metadata),
        "model": encode(model, arrays),
    }
    manifest["checksum"] = checksum(manifest["model"], arrays)
    arrays["manifest"] = pack_json(manifest)
    size = sum(array.nbytes + _MAX_HEADER_BYTES for array in arrays.values())
    if size > MAX_MODEL_BYTES:
        raise ValueError(
            f"Cannot save {path}: the model takes {size:,} bytes, over the limit of "
            f"{MAX_MODEL_BYTES:,}. Use fewer words or regions, or pickle it."
        )
    write_archive(path, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : path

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
        model = decode(manifest["model"], arrays)
        if manifest["checksum"] != checksum(manifest["model"], arrays):
            raise ValueError("its parts were changed after it was saved")
        return model


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the `metadata` given to `save` (empty if none), without loading the model."""
    with _open_model(path) as (manifest, _):
        return dict(manifest["metadata"])


@contextmanager
def _open_model(
    path: str | os.PathLike[str],
) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    with open_archive(path, "an hsm_rs model file", MAX_MODEL_BYTES) as archive:
        manifest = unpack_json(archive["manifest"]) if "manifest" in archive else {}
        if manifest.get("format") != FORMAT_NAME:
            raise FormatError(
                f"{path} is not an hsm_rs model file. Give one written by `hsm train` or `save`."
            )
        if manifest["version"] > FORMAT_VERSION:
            raise FormatError(
                f"{path} is in the newer format {manifest['version']}; this version of hsm_rs "
                f"reads up to {FORMAT_VERSION}. Upgrade hsm-rs."
            )
        yield manifest, archive
