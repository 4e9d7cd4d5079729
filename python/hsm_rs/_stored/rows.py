"""Files of features that grow by rows, and are mapped to be read."""

import math
import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._region_features import RegionArray, RegionFeatures
from hsm_rs._runtime import available_memory, batches
from hsm_rs._runtime.memory import SMALL_ALLOCATION
from hsm_rs._stored.features import StoredFeatures, segments

#: The first rows' largest value is stored as 2^7 to 2^8. Later ones may be 256 times as large, and
#: those 2^21 times smaller keep all eleven bits.
_LARGEST_EXPONENT = 8
#: The share of the free memory that features may take. Training needs the rest.
_MEMORY_SHARE = 0.4
_LARGEST_BATCH = 1 << 28


def fits_in_memory(size: float) -> bool:
    """Return whether features of so many bytes are better held than written to a file."""
    return size <= SMALL_ALLOCATION or size <= _MEMORY_SHARE * available_memory()


def rows_at_a_time(width: int) -> int:
    """Return how many rows of `width` values to work on, where all of them may not fit."""
    size = min(max(available_memory() // 16, SMALL_ALLOCATION), _LARGEST_BATCH)
    return max(size // (4 * width), 1)


@dataclass(frozen=True)
class RowFormat:
    regions: int
    words: int
    sparse: bool
    #: "float16", "float32" or "float64".
    dtype: str
    #: A value is what is stored, times this power of two.
    scale: float

    @classmethod
    def suiting(cls, X: RegionArray, dtype: DTypeLike) -> RowFormat:
        x = Features.trusted(X)
        largest = max(x.values.max(initial=0), -x.values.min(initial=0))
        exponent = math.frexp(largest)[1] - _LARGEST_EXPONENT
        scale = 2.0**exponent if np.dtype(dtype) == np.float16 else 1.0
        return cls(*x.shape[1:], x.pattern is not None, np.dtype(dtype).name, scale)

    @property
    def width(self) -> int:
        return self.regions * self.words

    @property
    def column_dtype(self) -> np.dtype:
        return np.dtype(np.uint16 if self.dtype == "float16" else np.int32)

    @property
    def file_names(self) -> list[str]:
        return ["values", "starts", "columns"] if self.sparse else ["values"]


def _mapped(file: BinaryIO, dtype: DTypeLike, count: int) -> np.ndarray:
    file.flush()
    if os.fstat(file.fileno()).st_size < count * np.dtype(dtype).itemsize:
        raise ValueError(f"{file.name} is shorter than its rows")
    return np.asarray(np.memmap(file, dtype, "r", shape=count)) if count else np.zeros(0, dtype)


class RowFiles:
    """The open files that `format.file_names` lists. Only their first `count` rows matter."""

    def __init__(self, format: RowFormat, files: list[BinaryIO], count: int) -> None:
        self.format = format
        self.files = files
        self.count = count

    def features(self) -> StoredFeatures:
        """Map the rows. They outlast the open files."""
        format = self.format
        shape = (self.count, format.regions, format.words)
        if not format.sparse:
            values = _mapped(self.files[0], format.dtype, math.prod(shape)).reshape(shape)
            return StoredFeatures.over(Features(values, None, shape), format.scale)
        length = self.count * segments(format.width, format.dtype) + 1
        starts = _mapped(self.files[1], np.int64, length) if self.count else np.zeros(1, np.int64)
        values = _mapped(self.files[0], format.dtype, int(starts[-1]))
        columns = _mapped(self.files[2], format.column_dtype, len(values))
        return StoredFeatures.over(Features(values, (starts, columns), shape), format.scale)

    def trim(self) -> None:
        """Cut off what an interrupted writer left after the rows, and go to their end."""
        x = self.features()
        sizes = [array.nbytes if self.count else 0 for array in (x.values, *(x.pattern or ()))]
        del x  # some systems cannot cut a mapped file
        for file, size in zip(self.files, sizes, strict=True):
            if file.seek(0, os.SEEK_END) > size:
                file.truncate(size)
            file.seek(size)

    def _stored_values(self, values: np.ndarray) -> np.ndarray:
        if self.format.dtype != "float16":
            return values.astype(self.format.dtype, copy=False)
        scaled = values * np.float32(1 / self.format.scale)
        if max(scaled.max(initial=0), -scaled.min(initial=0)) > np.finfo(np.float16).max:
            raise ValueError(
                "Some features are hundreds of times larger than those of the first images, which "
                "16 bits cannot hold. Normalise them, or write an npz file."
            )
        return scaled.astype(np.float16)

    def _append_pattern(self, x: Features, pattern: tuple[np.ndarray, np.ndarray]) -> None:
        starts, columns = pattern
        _, starts_file, columns_file = self.files
        limits = np.arange(1, segments(x.width, self.format.dtype)) * _core.SEGMENT
        ends = [
            [*(first + np.searchsorted(columns[first:last], limits)), last]
            for first, last in pairwise(starts)
        ]
        before = columns_file.tell() // self.format.column_dtype.itemsize
        new = before + np.r_[0, np.ravel(ends)].astype(np.int64)
        starts_file.write(new[bool(self.count) :].data)
        columns_file.write(columns.astype(self.format.column_dtype).data)  # keeps the low bits

    def append(self, X: RegionArray) -> None:
        """Write, and not through a map: a full disk is then an error and not a signal."""
        if isinstance(X, RegionFeatures) != self.format.sparse:
            flat = X.reshape(len(X), -1) if isinstance(X, np.ndarray) else None
            X = X.toarray() if isinstance(X, RegionFeatures) else RegionFeatures(flat, X.shape[1])
        if isinstance(X, RegionFeatures) and not X.matrix.has_canonical_format:
            X = RegionFeatures(X.matrix.tocoo(), X.n_regions)
        features = Features.trusted(X)
        for rows in batches(len(X), 4 * features.width, 1 << 23):
            x = features[rows]
            self.files[0].write(self._stored_values(x.values).data)
            if x.pattern is not None:
                self._append_pattern(x, x.pattern)
            self.count += len(x)


def spill(parts: Iterable[RegionArray], dtype: DTypeLike) -> StoredFeatures:
    """Write features to nameless temporary files, which go when the result does."""
    with ExitStack() as stack:
        rows = None
        for X in parts:
            if rows is None:
                format = RowFormat.suiting(X, dtype)
                files = [stack.enter_context(tempfile.TemporaryFile()) for _ in format.file_names]
                rows = RowFiles(format, list(files), 0)
            try:
                rows.append(X)
            except OSError as error:
                remedy = "The features do not fit in memory; set TMPDIR to a disk with room"
                raise OSError(
                    error.errno, f"{error.strerror}. {remedy}", tempfile.gettempdir()
                ) from None
        assert rows is not None
        return rows.features()
