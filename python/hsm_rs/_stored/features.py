"""Some rows of features that need not fit in memory."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from xxhash import xxh3_64_intdigest

from hsm_rs import _core
from hsm_rs._features import Features, Matrix, joined_spans
from hsm_rs._region_features import RegionArray, RegionFeatures, Rows
from hsm_rs._runtime import batches, job, require_memory, zeros


def segments(width: int, dtype: DTypeLike) -> int:
    """Return the starts that a sparse row has: in 16 bits, one for each 65,536 columns."""
    return -(-width // _core.SEGMENT) if np.dtype(dtype) == np.float16 else 1


@dataclass(frozen=True, repr=False)
class StoredFeatures(Features):
    """Region features in a mapped file, as `read_features` gives those of a folder.

    They have a `shape` of (n, N, d), and go wherever an array of features does. Classifiers and
    indexes read them in place, and so does a selection such as ``X[rows]``.
    """

    #: The stored row of each image.
    selection: np.ndarray = None  # type: ignore[assignment]
    #: What multiplies half floats.
    scale: float = 1.0

    @classmethod
    def over(cls, x: Features, scale: float = 1.0) -> StoredFeatures:
        """Wrap all the rows of `x`, whose values may be half floats."""
        selection = np.arange(len(x), dtype=np.uint32)
        return cls(x.values, x.pattern, x.shape, selection=selection, scale=scale)

    def __repr__(self) -> str:
        kind = "dense" if self.pattern is None else "sparse"
        return f"<StoredFeatures of shape {self.shape}, {kind} {self.values.dtype}>"

    @property
    def bits(self) -> np.ndarray:
        """Half floats, as the core takes them."""
        return self.values.view(np.uint16)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.values, np.float32)

    def __getitem__(self, rows: Rows) -> StoredFeatures:
        if isinstance(rows, tuple) and rows[1:] == (Ellipsis,):  # scikit-learn writes X[rows, ...]
            rows = rows[0]
        selection = np.array(self.selection[rows], ndmin=1)  # type: ignore[index]
        return replace(self, selection=selection, shape=(len(selection), *self.shape[1:]))

    def _starts(self, starts: np.ndarray) -> np.ndarray:
        """Return, for each image, the `starts` of its segments and then its end."""
        count = segments(self.width, self.values.dtype)
        return starts[self.selection[:, None].astype(np.int64) * count + np.arange(count + 1)]

    def row_lengths(self) -> np.ndarray:
        """Return the number of values that each image has stored."""
        if self.pattern is None:
            return np.full(len(self), self.width)
        return np.ptp(self._starts(self.pattern[0]), axis=1)

    @property
    def nbytes(self) -> int:
        each = self.values.itemsize + (0 if self.pattern is None else self.pattern[1].itemsize)
        return each * int(self.row_lengths().sum())

    def gathered(self) -> StoredFeatures:
        """Return a copy of these rows alone, in memory and in their stored form."""
        require_memory(self.nbytes, "A copy of the features", "Take fewer rows.")
        if self.pattern is None:
            own = Features(self.values[self.selection], None, self.shape)
        else:
            starts = self._starts(self.pattern[0])
            firsts, ends = starts[:, 0], starts[:, -1]
            values = joined_spans(self.values, firsts, ends)
            columns = joined_spans(self.pattern[1], firsts, ends)
            own = Features(values, (np.r_[0, np.diff(starts).cumsum()], columns), self.shape)
        selection = np.arange(len(self), dtype=np.uint32)
        return replace(self, values=own.values, pattern=own.pattern, selection=selection)

    def __getstate__(self) -> dict[str, object]:
        """Another process gets these rows, and not the whole file."""
        return vars(self.gathered())

    def marks(self) -> np.ndarray:
        if self.values.dtype != np.float16:
            runs = batches(len(self), 8 * self.width, 1 << 24)
            return np.concatenate([self[rows].loaded().marks() for rows in runs])
        if self.pattern is None:
            rows = (self.values[row] for row in self.selection)
        else:
            starts = self._starts(self.pattern[0])
            rows = (self.values[first:last] for first, last in starts[:, [0, -1]])
        return np.array([xxh3_64_intdigest(row.data) for row in rows], np.uint64)

    def dense_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        part = self[rows]
        if self.values.dtype != np.float16:
            return part.loaded().dense_rows(np.arange(len(part)))
        out = zeros((len(part), self.width), np.float32, "The features", "Take fewer rows.")
        identity = _core.Map("identity", None, 1.0, 0, 0, None)
        _core.feature_map(job(-1), part, identity, np.eye(self.shape[1]), out)
        return out

    def _in_full_width(self, pattern: tuple[np.ndarray, np.ndarray]) -> Features:
        """Return sparse rows that have been gathered, as float32 and whole columns."""
        starts, lows = pattern
        count = segments(self.width, np.float16)
        require_memory(8 * len(lows), "The features", "Take fewer rows.")
        columns = lows.astype(np.int32)
        for i, (first, last) in enumerate(pairwise(starts.tolist()) if count > 1 else ()):
            columns[first:last] += i % count * _core.SEGMENT
        values = np.multiply(self.values, self.scale, dtype=np.float32)
        return Features(values, (starts[::count].copy(), columns), self.shape)

    def loaded(self) -> Features:
        if self.values.dtype == np.float16 and self.pattern is None:
            x = Features.trusted(self.dense_rows(slice(None)).reshape(self.shape))
        else:
            own = self.gathered()
            x = Features(own.values, own.pattern, self.shape)
            if own.pattern is not None and self.values.dtype == np.float16:
                x = own._in_full_width(own.pattern)
        return replace(x, largest=self.largest, density=self.density)

    def matrix(self) -> Matrix:
        return self.loaded().matrix()

    def words(self, span: slice) -> Features:
        runs = batches(len(self), 8 * self.width, 1 << 25)
        parts = [self[rows].loaded().words(span).matrix() for rows in runs]
        matrix = np.vstack(parts) if self.pattern is None else sparse.vstack(parts, format="csr")
        return Features.trusted(matrix, self.shape[1])

    def compact(self, dtype: DTypeLike = np.float32) -> RegionArray:
        return self.loaded().compact(dtype)

    def load(self) -> RegionArray:
        """Return the features in memory: an array, or RegionFeatures if they are sparse."""
        x = self.loaded()
        return x.values if x.pattern is None else RegionFeatures(x.matrix(), self.shape[1])

    def toarray(self) -> np.ndarray:
        """Return the dense (n, N, d) array."""
        features = self.load()
        return features.toarray() if isinstance(features, RegionFeatures) else features

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.toarray(), dtype)


#: Region features in memory or on disk.
type AnyFeatures = RegionArray | StoredFeatures


def as_features(X: AnyFeatures) -> Features:
    """Wrap features that are known to be valid."""
    return X if isinstance(X, Features) else Features.trusted(X)


def in_memory(X: AnyFeatures) -> RegionArray:
    return X.load() if isinstance(X, StoredFeatures) else X


def select(X: AnyFeatures, rows: np.ndarray) -> AnyFeatures:
    """Return `X[rows]`. The rows of a mapped array stay in their file."""
    if isinstance(X, np.memmap) and X.flags.c_contiguous and X.flags.aligned:
        is_readable = X.dtype.isnative and X.dtype.char in "efd"
        X = StoredFeatures.over(Features.trusted(X)) if is_readable else X
    return X[rows]
