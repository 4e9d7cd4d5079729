"""Where the descent gets its scores: one Gram matrix, or the mapped features themselves."""

from dataclasses import dataclass

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import batches, serial_blas
from hsm_rs._svm.descent import Descent, DualStore
from hsm_rs._svm.models import PrimalModel, mixed, weighted_sums


@dataclass(frozen=True)
class GramStore(DualStore):
    """Row j of `matrix` is the effect of image j on every score."""

    matrix: np.ndarray
    symmetric: bool = True

    def diagonal(self, run: _core.Job) -> np.ndarray:
        return self.matrix.diagonal().astype(np.float64)[None]

    def means(self, run: _core.Job, shares: np.ndarray, transposed: bool = False) -> np.ndarray:
        matrix = self.matrix.T if transposed else self.matrix
        out = np.zeros((1, len(matrix)))
        with serial_blas():
            for rows in batches(len(matrix), 1, 256):  # float32 holds only short sums
                out += shares[rows].astype(np.float32) @ matrix[rows]
        return out

    def descend(self, run: _core.Job, descent: Descent) -> list[_core.Report]:
        return _core.descend_gram(run, self.matrix, descent)


def stream_components(u: ValueMap) -> int:
    """Return the components that streaming pads a map to: a power of two."""
    return 1 << (u.n_components - 1).bit_length()


class StreamStore(DualStore):
    """Memory linear in n. R is one matrix, or one for each problem."""

    def __init__(self, x: Features, u: ValueMap, v: ValueMap, R: np.ndarray) -> None:
        self.x = x
        self.u, self.v = u, v
        self.R = R
        self.symmetric = u is v
        self.nonzeros = x.nonzeros
        self.core_u = u.widened(stream_components(u)).core()
        self.core_v = v.widened(stream_components(v)).core()

    def diagonal(self, run: _core.Job) -> np.ndarray:
        return _core.stream_diagonal(run, self).reshape(len(self.x), -1).T

    def means(self, run: _core.Job, shares: np.ndarray, transposed: bool = False) -> np.ndarray:
        u, v = (self.v, self.u) if transposed else (self.u, self.v)
        weights = mixed(run, self.R, weighted_sums(run, self.x, v, shares[None]))
        return PrimalModel(u, weights, np.zeros(weights.shape[-1])).scores(run, self.x).T

    def descend(self, run: _core.Job, descent: Descent) -> list[_core.Report]:
        return _core.descend_stream(run, self, descent)
