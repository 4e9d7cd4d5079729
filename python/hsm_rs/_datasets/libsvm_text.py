"""LIBSVM text as it is written, parsed by the core."""

import bz2
import gzip
import io
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np

from hsm_rs import _core
from hsm_rs._datasets.file_kinds import BZIP2_MAGIC, GZIP_MAGIC
from hsm_rs._files.archives import FormatError, reading
from hsm_rs._runtime import job, require_memory

#: Text that cannot be mapped is read this much at a time.
_BLOCK_BYTES = 1 << 25
_REMEDY = "Free some memory, or use fewer rows."


@dataclass
class Rows:
    """The labels and the entries of all rows, one row after another."""

    #: (n, 3): each row's line, its number of labels, and its number of entries.
    rows: np.ndarray
    labels: np.ndarray
    indices: np.ndarray
    values: np.ndarray

    @property
    def lines(self) -> np.ndarray:
        return self.rows[:, 0]

    @property
    def label_counts(self) -> np.ndarray:
        return self.rows[:, 1]

    @property
    def entry_counts(self) -> np.ndarray:
        return self.rows[:, 2]

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each row's entries start, and where the last one's end."""
        # Beside 64-bit offsets, SciPy would copy the indices to 64 bits too.
        dtype = np.int32 if len(self.indices) < 2**31 else np.int64
        return np.append(0, self.entry_counts.cumsum()).astype(dtype)


def parse_libsvm(path: Path, n_jobs: int | None) -> Rows:
    """Parse a file that is plain, or compressed by gzip or bzip2."""
    run = job(n_jobs)
    parts = []
    first_line = 1
    for block in _blocks(path):
        text = np.frombuffer(block, np.uint8)
        plan = _core.LibsvmPlan(run, text)
        part = _allocate(path, plan)
        try:
            plan.parse(run, text, first_line, part)
        except ValueError as error:
            raise FormatError(
                f"{path}, {error}. Fix or delete the line: LIBSVM text has rows such as "
                "'1 3:0.5 7:2'."
            ) from None
        parts.append(part)
        first_line += plan.lines
    if not any(len(part.rows) for part in parts):
        raise FormatError(f"{path} is empty, but features need at least one row. Check the path.")
    return parts[0] if len(parts) == 1 else _joined(path, parts)


def _blocks(path: Path) -> Iterator[bytes | mmap.mmap]:
    """Yield the text in blocks of whole lines."""
    with open(path, "rb") as file, reading(path, "LIBSVM text"):
        head = file.peek()
        text: io.BufferedIOBase = file
        if head.startswith(GZIP_MAGIC):
            text = gzip.GzipFile(fileobj=file)
        elif head.startswith(BZIP2_MAGIC):
            text = bz2.BZ2File(file)
        elif mapped := _mapped(file):
            yield mapped
            return
        while block := text.read(_BLOCK_BYTES):
            yield block + text.readline()
            require_memory(2 * len(block), f"Reading more of {path}", _REMEDY)


def _mapped(file: io.BufferedReader) -> mmap.mmap | None:
    try:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError, ValueError:  # the address space is capped, or the file system cannot map
        return None


def _allocate(path: Path, plan: _core.LibsvmPlan) -> Rows:
    size = 8 * (3 * plan.rows + plan.labels + plan.entries)
    require_memory(size, f"The features in {path}", _REMEDY)
    return Rows(
        rows=np.empty((plan.rows, 3), np.int64),
        labels=np.empty(plan.labels, np.float64),
        indices=np.empty(plan.entries, np.int32),
        values=np.empty(plan.entries, np.float32),
    )


def _joined(path: Path, parts: list[Rows]) -> Rows:
    columns = [[getattr(part, field.name) for part in parts] for field in fields(Rows)]
    size = sum(array.nbytes for arrays in columns for array in arrays)
    require_memory(size, f"The features in {path}", _REMEDY)
    return Rows(*map(np.concatenate, columns))
