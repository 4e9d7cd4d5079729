"""The sparse holder of region features."""

from dataclasses import dataclass
from numbers import Integral
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hsm_rs._checks import check_count
from hsm_rs._errors import InputError, Option
from hsm_rs._runtime import require_memory
from hsm_rs._schema import Saved

type Rows = int | slice | ArrayLike


@dataclass(eq=False)
class RegionFeatures(Saved):
    """Sparse region features: a CSR matrix that knows its number of regions.

    Parameters
    ----------
    matrix : sparse matrix or array of shape (n, N * d)
        One image a row, with region-major columns.
    n_regions : int
        N, the regions of an image.

    Examples
    --------
    >>> X = RegionFeatures(np.eye(6), n_regions=2)
    >>> X.shape, X[:4].shape
    ((6, 2, 3), (4, 2, 3))
    """

    matrix: sparse.csr_array
    n_regions: int

    def __post_init__(self) -> None:
        self.matrix = sparse.csr_array(self.matrix)
        if self.matrix.ndim != 2:
            raise ValueError(f"matrix must have shape (n, N * d), got {self.matrix.shape}.")
        check_region_count(self.n_regions, self.matrix.shape[1])

    @property
    def shape(self) -> tuple[int, int, int]:
        """(n, N, d)."""
        n, width = self.matrix.shape
        return n, self.n_regions, width // self.n_regions

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: Rows | tuple[Rows, EllipsisType]) -> RegionFeatures:
        if isinstance(rows, tuple):  # scikit-learn writes X[rows, ...]
            if len(rows) != 2 or rows[1] is not Ellipsis:
                raise IndexError("RegionFeatures is indexed by rows only; use .matrix for columns.")
            rows = rows[0]
        return RegionFeatures(
            self.matrix[[rows] if isinstance(rows, Integral) else rows], self.n_regions
        )

    def toarray(self) -> np.ndarray:
        """Return the dense (n, N, d) array."""
        size = len(self) * self.matrix.shape[1] * self.matrix.dtype.itemsize
        require_memory(size, "The dense features", "Keep them sparse, or take fewer rows.")
        return self.matrix.toarray().reshape(self.shape)


#: Region features as the library returns them.
type RegionArray = np.ndarray | RegionFeatures


def check_region_count(n_regions: object, width: int) -> None:
    """Raise unless flat rows of `width` values split into `n_regions` regions."""
    if width % check_count("n_regions", n_regions):
        raise InputError(
            Option("n_regions"),
            f" is {n_regions}, which does not divide the {width} columns. Give the N of "
            "(n, N * d) features, or pass an (n, N, d) array.",
        )
