"""Atomic writes, and npz archives that are checked before they are trusted."""

import json
import math
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from hsm_rs._runtime import require_memory


class FormatError(ValueError):
    """A file that cannot be used. The message names it."""


def writable_path(path: str | os.PathLike[str]) -> Path:
    """Return the file that writing to `path` replaces. Long jobs call this before they start."""
    target = Path(path).resolve()  # write through a link, as open() does
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it.")
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: its folder is read-only. Choose another.")
    return target


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only once the block has ended without an error."""
    target = writable_path(path)
    partial = target.with_name(f".hsm-{secrets.token_hex(8)}.tmp")
    try:
        with open(partial, "xb") as file:  # tempfile's would be readable by the owner only
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_archive(path: str | os.PathLike[str], arrays: Mapping[str, np.ndarray]) -> None:
    """Write an uncompressed npz atomically. Unlike `numpy.savez`, this never pickles."""
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


@contextmanager
def reading(path: str | os.PathLike[str], kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on bad content into a `FormatError`."""
    try:
        yield
    except (FormatError, MemoryError):
        raise
    except Exception as error:
        raise FormatError(
            f"{path} is cut short, damaged or not {kind} ({error}). Check the path, or copy or "
            "create the file again."
        ) from error


@contextmanager
def open_archive(
    path: str | os.PathLike[str], kind: str, max_bytes: float = math.inf
) -> Iterator[Mapping[str, np.ndarray]]:
    """Yield an npz file's arrays, each read on access, once their sizes are known to be safe."""
    with open(path, "rb") as file, reading(path, kind), zipfile.ZipFile(file) as listing:
        members = listing.infolist()
        size = sum(member.file_size for member in members)
        if size > max_bytes:
            raise FormatError(
                f"{path} unpacks to {size:,} bytes, over the limit of {max_bytes:,} for {kind}."
            )
        require_memory(size, f"Reading {path}", "Free some memory, or use a smaller file.")
        for member in members:
            _check_member(listing, member)
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield archive


def _check_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """NumPy allocates what an array's header claims, so compare that with the member's size."""
    with archive.open(member) as stream:
        short = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds pickled objects, not numbers or strings")
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} does not have the size that it states")


def checked_sparse(matrix: Any) -> Any:
    """Return a CSR or CSC matrix read from a file, once its indices are known to be in bounds."""
    matrix.check_format(full_check=True)
    if np.any(np.diff(matrix.indptr) < 0):  # SciPy skips this when the last offset is 0
        raise ValueError("the offsets of a sparse matrix decrease")
    return matrix


def pack_json(value: Any) -> np.ndarray:
    """Return `value` as the bytes of strict JSON, for an archive to hold."""
    return np.frombuffer(json.dumps(value, allow_nan=False).encode(), dtype=np.uint8)


def unpack_json(array: np.ndarray) -> Any:
    """Undo `pack_json`."""
    return json.loads(array.tobytes())


def plain_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return a user's metadata as a dict, once it is known to be JSON."""
    try:
        return unpack_json(pack_json({**(metadata or {})}))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"metadata must be a dict of strings, finite numbers, lists and dicts ({error})."
        ) from error
