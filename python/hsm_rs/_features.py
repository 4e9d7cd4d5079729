"""Region features in any form, validated once into what the core borrows."""

import tempfile
from dataclasses import dataclass, replace
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from xxhash import xxh3_64_intdigest

from hsm_rs import _core
from hsm_rs._checks import real_array
from hsm_rs._errors import InputError, Option
from hsm_rs._region_features import RegionArray, RegionFeatures, check_region_count
from hsm_rs._runtime import batches, job, require_memory

type Matrix = np.ndarray | sparse.csr_array
#: The largest value must lie in this range where products of values are summed in float32.
FLOAT32_RANGE = (1e-15, 1e15)


def joined_spans(array: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a copy of `array[first:end]` for each pair, one after another."""
    spans = map(slice, firsts.tolist(), ends.tolist(), strict=True)
    return np.concatenate([array[:0], *(array[span] for span in spans)])


@dataclass(frozen=True)
class Features:
    """Finite, C-ordered float32 or float64 features; CSR with sorted columns if `pattern`."""

    values: np.ndarray
    pattern: tuple[np.ndarray, np.ndarray] | None
    shape: tuple[int, int, int]
    #: Whether the user gave (n, N * d).
    flat: bool = False
    largest: float = 0.0
    density: float = 1.0
    #: Only `StoredFeatures` have one.
    selection: np.ndarray | None = None

    @classmethod
    def trusted(cls, X: Matrix | RegionFeatures, n_regions: int | None = None) -> Features:
        """Wrap an array, CSR matrix or RegionFeatures that is known to be valid."""
        if isinstance(X, RegionFeatures):
            X, n_regions = X.matrix, X.n_regions
        regions = X.shape[1] if X.ndim == 3 else n_regions or 1
        shape = (X.shape[0], regions, X.shape[2] if X.ndim == 3 else X.shape[1] // regions)
        if isinstance(X, np.ndarray):
            return cls(np.ascontiguousarray(X).reshape(shape), None, shape)
        starts, columns = np.require(X.indptr, np.int64, "C"), np.require(X.indices, np.int32, "C")
        return cls(np.ascontiguousarray(X.data), (starts, columns), shape)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[1] * self.shape[2]

    @property
    def nonzeros(self) -> int:
        return round(self.density * len(self) * self.width)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def loaded(self) -> Features:
        """Return features whose `values` and `pattern` are those of their own rows, in full."""
        return self

    def matrix(self) -> Matrix:
        """Return the (n, N * d) array or CSR matrix, sharing memory."""
        if self.pattern is None:
            return self.values.reshape(len(self), self.width)
        starts, columns = self.pattern
        # SciPy would widen the columns to match 64-bit starts.
        starts = starts.astype(np.int32) if len(columns) < 2**31 else starts
        return sparse.csr_array((self.values, columns, starts), (len(self), self.width))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + sum(part.nbytes for part in self.pattern or ())

    def dense_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of a few images, as flat rows."""
        if self.pattern is None:
            return self.matrix()[rows]
        starts, columns = self.pattern
        out = np.zeros((len(rows), self.width), self.values.dtype)
        for image, start, end in zip(out, starts[rows], starts[rows + 1], strict=True):
            image[columns[start:end]] = self.values[start:end]
        return out

    def marks(self) -> np.ndarray:
        """Return a hash of each image's values, which tells copies among features of one form."""
        if self.pattern is None:
            return np.array([xxh3_64_intdigest(row.data) for row in self.values], np.uint64)
        starts, columns = self.pattern
        marks = [
            xxh3_64_intdigest(self.values[span].data, xxh3_64_intdigest(columns[span].data))
            for span in starmap(slice, pairwise(starts))
        ]
        return np.array(marks, np.uint64)

    def sample_mark(self) -> int:
        """Return one hash of a few images, which tells these features from as many others."""
        return xxh3_64_intdigest(self[np.arange(0, len(self), len(self) // 8 + 1)].marks().data)

    def like_input(self, matrix: Matrix, n_regions: int) -> Matrix | RegionFeatures:
        """Give an (n, width) result the form in which the user gave these features."""
        if self.flat:
            return matrix
        if sparse.issparse(matrix):
            return RegionFeatures(matrix, n_regions)
        return matrix.reshape(len(matrix), n_regions, matrix.shape[1] // n_regions)

    def __getitem__(self, rows: slice | np.ndarray) -> Features:
        """Select images; a slice shares memory."""
        if self.pattern is None:
            part = Features.trusted(self.values[rows])
        elif isinstance(rows, slice):
            first, last, _ = rows.indices(len(self))
            starts = self.pattern[0][first : last + 1]
            span = slice(starts[0], starts[-1])
            pattern = (starts - starts[0], self.pattern[1][span])
            part = Features(self.values[span], pattern, (last - first, *self.shape[1:]))
        else:
            starts, columns = self.pattern
            firsts, ends = starts[:-1][rows], starts[1:][rows]
            values, columns = (joined_spans(of, firsts, ends) for of in (self.values, columns))
            starts = np.cumulative_sum(ends - firsts, include_initial=True)
            part = Features(values, (starts, columns), (len(firsts), *self.shape[1:]))
        return replace(part, flat=self.flat, largest=self.largest, density=self.density)

    def words(self, span: slice) -> Features:
        """Return a copy of some words of every region."""
        if self.pattern is None:
            return Features.trusted(self.values[:, :, span])
        columns = np.arange(self.width).reshape(self.shape[1:])[:, span].ravel()
        return Features.trusted(self.matrix()[:, columns], self.shape[1])

    def compact(self, dtype: DTypeLike = np.float32) -> RegionArray:
        """Return a copy to keep in a model, sparse if that is smaller."""
        if self.pattern is None and self.density > 0.5:
            return np.array(self.values, dtype)
        if self.pattern is not None:
            return RegionFeatures(self.matrix().astype(dtype), self.shape[1])
        parts = batches(len(self), self.width, 1 << 22)
        blocks = [_compressed(self.matrix()[rows]).astype(dtype, copy=False) for rows in parts]
        return RegionFeatures(sparse.vstack(blocks, format="csr"), self.shape[1])


#: Region features as users give them, and flat rows of either kind.
type FeatureInput = ArrayLike | RegionFeatures | Features | sparse.sparray | sparse.spmatrix


def _compressed(rows: np.ndarray) -> sparse.csr_array:
    """Return a few dense rows as CSR, several times faster than SciPy does."""
    places = np.flatnonzero(rows != 0)
    starts = np.searchsorted(places, np.arange(len(rows) + 1) * rows.shape[1]).astype(np.int32)
    columns = places.astype(np.uint32) % np.uint32(rows.shape[1])
    return sparse.csr_array((rows.ravel()[places], columns.view(np.int32), starts), rows.shape)


def column_names(regions: int, words: int) -> np.ndarray:
    """Return the names of flat rows' columns."""
    return np.array([f"region{p}_{t}" for p in range(regions) for t in range(words)], object)


def _as_floats(X: FeatureInput, name: str, keep_precision: bool) -> Matrix:
    """Return X as an array or CSR matrix that the core can read, copying only if it must."""
    if not (
        isinstance(X, (np.ndarray, sparse.csr_array, sparse.csr_matrix))
        and X.dtype.kind in "biuf"
        and X.ndim > 1
        and all(X.shape)
    ):
        from sklearn.utils import check_array

        if isinstance(
            X, sparse.csc_array | sparse.csc_matrix | sparse.bsr_array | sparse.bsr_matrix
        ):
            X.copy().check_format(full_check=True)  # converting bad indices would corrupt memory
        X = check_array(
            X, accept_sparse="csr", allow_nd=True, ensure_all_finite=False, input_name=name
        )
    if isinstance(X, np.ma.MaskedArray) and X.mask.any():
        raise ValueError(f"{name} has masked values. Fill them first, with {name}.filled(0).")
    if X.dtype.kind == "O":  # nested lists of anything
        X = real_array(name, X)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its type is {X.dtype}.")
    wide = X.dtype.itemsize > 4 if X.dtype.kind == "f" else keep_precision
    dtype = np.dtype(np.float64 if wide else np.float32)
    if sparse.issparse(X):
        return X if X.dtype == dtype else X.astype(dtype)
    if X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned:
        return np.asarray(X)
    if not isinstance(X, np.memmap):
        require_memory(X.size * dtype.itemsize, f"A {dtype} copy of {name}", "Memory-map it.")
        return np.array(X, dtype, order="C")
    with tempfile.TemporaryFile() as file:  # it may be larger than memory
        # Written, not mapped: a full disk is then an error and not a signal.
        for rows in batches(len(X), X[0].size * dtype.itemsize, 1 << 22):
            file.write(np.ascontiguousarray(X[rows], dtype).data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=X.shape))


def _region_count(X: Matrix | Features, name: str, given: int | None, n_regions: int | None) -> int:
    """Return N, from the input's own shape or else from `n_regions`."""
    ndim = len(X.shape)
    if ndim not in (2, 3) or 0 in X.shape[1:] or (ndim == 3 and sparse.issparse(X)):
        raise ValueError(f"{name} must have shape (n, N, d) or (n, N * d), got {X.shape}.")
    if ndim == 2 and X.shape[1] >= 2**31:
        raise ValueError(f"{name} has {X.shape[1]:,} columns; the limit is 2^31 - 1.")
    count = X.shape[1] if ndim == 3 else given
    if count is None:
        if n_regions is None:
            raise InputError(
                f"{name} is flat, {X.shape}, so its regions are unknown. Give ",
                Option("n_regions"),
                ", the N of (n, N * d) features, or pass an (n, N, d) array.",
            )
        check_region_count(n_regions, X.shape[1])
        count = int(n_regions)
    elif n_regions is not None and n_regions != count:
        raise ValueError(f"{name} has {count} regions, but n_regions or R says {n_regions!r}.")
    if count > _core.MAX_REGIONS:
        raise ValueError(f"{name} has {count:,} regions; the limit is {_core.MAX_REGIONS:,}.")
    return count


def check_features(
    X: FeatureInput,
    *,
    signed: bool,
    n_regions: int | None = None,
    flat_regions: int | None = None,
    like: tuple[str, tuple[int, ...]] | None = None,
    keep_precision: bool = False,
    name: str = "X",
    n_jobs: int | None = -1,
) -> Features:
    """Validate region features. The user's arrays are never changed.

    `flat_regions` is the N of flat input without `n_regions`, where N is known or does not matter.
    `like` names what expects a certain (N, d). `keep_precision` is for results computed in the
    input's precision: integers then become float64, and float64 may use its whole range.
    """
    given = X.n_regions if isinstance(X, RegionFeatures) else None
    matrix = X.matrix if isinstance(X, RegionFeatures) else X
    if not isinstance(matrix, Features):
        matrix = _as_floats(matrix, name, keep_precision)
    flat = given is None and len(matrix.shape) == 2
    if like is not None:
        owner, (flat_regions, words) = like
        if flat and matrix.shape[1] != flat_regions * words:
            raise ValueError(
                f"{name} has {matrix.shape[1]} features, but {owner} is expecting "
                f"{flat_regions * words} features as input: (n, {flat_regions}, {words})."
            )
    if flat and n_regions is None:
        n_regions = flat_regions
    count = _region_count(matrix, name, given, n_regions)
    x = matrix if isinstance(matrix, Features) else Features.trusted(matrix, count)
    if like is not None and x.shape[1:] != tuple(like[1]):
        raise ValueError(
            f"{name} has shape {x.shape}, but {owner} is expecting (n, {flat_regions}, {words})."
        )

    summary = _core.summarise(job(n_jobs), x)
    if summary.unsorted:
        tidy = sparse.csr_array(x.matrix(), copy=True)
        tidy.has_canonical_format = tidy.has_sorted_indices = False
        tidy.sum_duplicates()
        x = Features.trusted(tidy, x.shape[1])
        summary = _core.summarise(job(n_jobs), x)
    if summary.non_finite:
        raise ValueError(f"{name} contains NaN or infinity. Remove or replace those values.")
    if summary.minimum < 0 and not signed:
        raise InputError(
            f"Negative values in data: {name} goes down to {summary.minimum:g}, and this kernel "
            "needs values of at least 0. For signed features, use ",
            Option("kernel", "linear"),
            ".",
        )
    largest = max(summary.maximum, -summary.minimum)
    low, high = (1e-140, 1e140) if keep_precision and x.dtype == float else FLOAT32_RANGE
    if largest > high or (like is None and 0 < largest < low):
        raise ValueError(
            f"The largest value of {name} is {largest:g}, outside the supported range of {low:g} "
            f"to {high:g}. Multiply {name} by a constant."
        )
    return replace(
        x, flat=flat, largest=largest, density=summary.nonzeros / max(len(x) * x.width, 1)
    )
