"""Atomic writes, and npz archives that are checked before they are trusted."""

import errno
import json
import math
import os
import secrets
import shutil
import socket
import tempfile
import zipfile
import zlib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO, cast

import numpy as np
import psutil
from numpy.lib import format as npy
from scipy import sparse

from hsm_rs._runtime import require_memory
from hsm_rs._stored.rows import fits_in_memory

FORMAT_VERSION = 2

type Json = bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None


class FormatError(ValueError):
    """A file that cannot be used. The message names it."""


def check_version(version: int, file: Path) -> None:
    if version > FORMAT_VERSION:
        raise FormatError(
            f"{file} is in the newer format {version}; this version of hsm_rs reads up to "
            f"{FORMAT_VERSION}. Upgrade hsm-rs."
        )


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


def require_disk(path: Path, size: int) -> None:
    """Raise before writing `size` bytes at `path` that its disk has no room for."""
    if size > (free := shutil.disk_usage(path.parent).free):
        message = f"No space for {size / 1e6:,.1f} MB; {free / 1e6:,.1f} MB is free on this disk"
        raise OSError(errno.ENOSPC, message, str(path))


def _temporary_beside(target: Path) -> Path:
    """Return a name that tells its writer, and delete what writers that were killed have left."""
    prefix = f".hsm-{zlib.crc32(socket.gethostname().encode()):08x}"
    for leftover in target.parent.glob(f"{prefix}-*-*.tmp"):
        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(leftover.name.split("-")[2])):
                leftover.unlink()
    return target.with_name(f"{prefix}-{os.getpid()}-{secrets.token_hex(4)}.tmp")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only once the block has ended without an error."""
    target = writable_path(path)
    partial = _temporary_beside(target)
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


@dataclass
class Stacked:
    """An array that is written a part at a time, since the whole may not fit in memory."""

    dtype: np.dtype
    shape: tuple[int, ...]
    parts: Iterable[np.ndarray]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def write_archive(path: str | os.PathLike[str], arrays: Mapping[str, np.ndarray | Stacked]) -> None:
    """Write an uncompressed npz atomically. Unlike `numpy.savez`, this never pickles."""
    require_disk(writable_path(path), sum(array.nbytes for array in arrays.values()))
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, np.ndarray):
                    npy.write_array(member, array, allow_pickle=False)
                    continue
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                npy.write_array_header_1_0(member, header)
                for part in array.parts:
                    member.write(np.ascontiguousarray(part, array.dtype).data)


@contextmanager
def reading(path: str | os.PathLike[str], kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on bad content into a `FormatError`."""
    try:
        yield
    except FormatError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        raise FormatError(
            f"{path} is cut short, damaged or not {kind} ({error}). Check the path, or copy or "
            "create the file again."
        ) from error


@contextmanager
def open_archive(
    path: str | os.PathLike[str],
    kind: str,
    max_bytes: float = math.inf,
    mappable: Sequence[str] = (),
) -> Iterator[Mapping[str, np.ndarray]]:
    """Yield an npz file's arrays, each read on access, once their sizes are known to be safe.

    If they do not fit in memory, the arrays `mappable` are copied to temporary files and mapped.
    """
    with open(path, "rb") as file, reading(path, kind), zipfile.ZipFile(file) as listing:
        members = listing.infolist()
        size = sum(member.file_size for member in members)
        if size > max_bytes:
            raise FormatError(
                f"{path} unpacks to {size:,} bytes, over the limit of {max_bytes:,} for {kind}."
            )
        names = {f"{name}.npy": name for name in mappable if not fits_in_memory(size)}
        large = [member for member in members if member.filename in names]
        size -= sum(member.file_size for member in large)
        require_memory(size, f"Reading {path}", "Free some memory, or use a smaller file.")
        for member in members:
            _check_member(listing, member)
        mapped = {names[member.filename]: _mapped_copy(listing, member) for member in large}
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield ChainMap(mapped, archive)  # type: ignore[arg-type]


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    short = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(stream)


def _mapped_copy(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    """In the archive itself the array may be compressed, and is not aligned."""
    with archive.open(member) as stream, tempfile.TemporaryFile() as file:
        shape, is_fortran, dtype = _read_header(stream)
        require_disk(Path(tempfile.gettempdir(), member.filename), member.file_size)
        shutil.copyfileobj(stream, file, 1 << 22)
        file.flush()
        return np.memmap(file, dtype, "r", shape=shape, order="F" if is_fortran else "C")


def _check_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """NumPy allocates what an array's header claims, so compare that with the member's size."""
    with archive.open(member) as stream:
        shape, _, dtype = _read_header(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds pickled objects, not numbers or strings")
        if stream.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise ValueError(f"{member.filename} does not have the size that it states")


def checked_sparse(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return a CSR or CSC matrix read from a file, once its indices are known to be in bounds."""
    matrix.check_format(full_check=True)
    if np.any(np.diff(matrix.indptr) < 0):  # SciPy skips this when the last offset is 0
        raise ValueError("the offsets of a sparse matrix decrease")
    return matrix


def pack_json(value: object) -> np.ndarray:
    """Return `value` as the bytes of strict JSON, for an archive to hold."""
    return np.frombuffer(json.dumps(value, allow_nan=False).encode(), dtype=np.uint8)


def unpack_json(array: np.ndarray) -> Json:
    """Undo `pack_json`."""
    return json.loads(array.tobytes())


def plain_metadata(metadata: Mapping[str, object] | None) -> dict[str, Json]:
    """Return a user's metadata as a dict, once it is known to be JSON."""
    try:
        return cast(dict[str, Json], unpack_json(pack_json({**(metadata or {})})))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"metadata must be a dict of strings, finite numbers, lists and dicts ({error})."
        ) from error
