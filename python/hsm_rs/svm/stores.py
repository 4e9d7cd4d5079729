"""Where the descent gets its scores: one Gram matrix, or the expanded features themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hsm_rs import _core
from hsm_rs._regions import Regions
from hsm_rs._runtime import available_memory, require_memory, serial_blas, zeros
from hsm_rs.kernel.additive import Exponent
from hsm_rs.kernel.exact import gram
from hsm_rs.kernel.expansion import ValueMap


@dataclass(frozen=True)
class Expansion:
    """The scalar kernel as the solver sees it: u(x) . v(z), or exact if there are no maps."""

    p: Exponent
    u: ValueMap | None = None
    v: ValueMap | None = None


def weighted_sums(run: _core.Job, x: Regions, v: ValueMap, coefficients: np.ndarray) -> np.ndarray:
    """Return sum_i coefficients[c, i] v(x_i), with shape (N, d * components, C)."""
    shape = (x.shape[1], x.shape[2] * v.n_components, len(coefficients))
    out = zeros(shape, np.float32, "The model", "Use fewer words or classes.")
    _core.weighted_sums(run, x, v.core(), np.ascontiguousarray(coefficients.T, np.float32), out)
    return out


def mix(R: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Multiply the regions of `sums` by R, or each class's by its own. `sums` is used up."""
    R = R.astype(np.float32)
    if R.ndim == 2 and np.array_equal(R, np.eye(len(R))):
        return sums
    with serial_blas():
        if R.ndim == 3:
            return np.ascontiguousarray((R @ sums.transpose(2, 0, 1).copy()).transpose(1, 2, 0))
        flat = sums.reshape(len(R), -1)
        for start in range(0, flat.shape[1], 4096):
            flat[:, start : start + 4096] = R @ flat[:, start : start + 4096]
    return sums


def scores(run: _core.Job, x: Regions, u: ValueMap, weights: np.ndarray) -> np.ndarray:
    """Return the (n, C) products of u(x) with weights of shape (N, d * components, C)."""
    out = zeros((len(x), weights.shape[-1]), np.float64, "The scores", "Take fewer rows at a time.")
    _core.scores(run, x, u.core(), weights, out)
    return out


@dataclass(frozen=True)
class GramStore:
    """Row j of `matrix` is the effect of image j on every score."""

    matrix: np.ndarray
    symmetric: bool = True

    @classmethod
    def build(cls, run: _core.Job, x: Regions, expansion: Expansion, R: np.ndarray) -> "GramStore":
        u, v = expansion.u, expansion.v
        if u is None or v is None:
            return cls(gram(run, expansion.p, R, x, None, np.float32))
        out = zeros((len(x), len(x)), np.float32, "The Gram matrix", 'Use store="stream".')
        _core.expanded_gram(run, (u.core(), v.core()), R, x, True, out)
        return cls(out, u is v)

    def diagonal(self, run: _core.Job) -> np.ndarray:
        return self.matrix.diagonal().astype(np.float64)[None]

    def scores(
        self, run: _core.Job, coefficients: np.ndarray, transposed: bool = False
    ) -> np.ndarray:
        """Return sum_j coefficients[c, j] K_ij, or K_ji, with shape (C, n)."""
        with serial_blas():
            product = coefficients.astype(np.float32) @ (
                self.matrix.T if transposed else self.matrix
            )
        return product.astype(np.float64)

    def descend(self, run: _core.Job, problems: Any, out: np.ndarray) -> Any:
        return _core.descend_gram(run, self.matrix, problems, out)


@dataclass(frozen=True)
class StreamStore:
    """Memory linear in n. R is one matrix, or one for each problem."""

    x: Regions
    u: ValueMap
    v: ValueMap
    R: np.ndarray

    @property
    def symmetric(self) -> bool:
        return self.u is self.v

    def _arguments(self) -> tuple[Any, ...]:
        width = _stream_components(self.u)
        u, v = (side.widened(width).core() for side in (self.u, self.v))
        return self.x, self.x.nonzeros, u, v, self.R

    def diagonal(self, run: _core.Job) -> np.ndarray:
        return _core.stream_diagonal(run, self._arguments()).reshape(len(self.x), -1).T

    def scores(
        self, run: _core.Job, coefficients: np.ndarray, transposed: bool = False
    ) -> np.ndarray:
        """Return sum_j coefficients[c, j] K_ij, or K_ji, with shape (C, n)."""
        u, v = (self.v, self.u) if transposed else (self.u, self.v)
        return scores(run, self.x, u, mix(self.R, weighted_sums(run, self.x, v, coefficients))).T

    def descend(self, run: _core.Job, problems: Any, out: np.ndarray) -> Any:
        _, regions, words = self.x.shape
        state = 8 * words * (regions * _stream_components(self.u) + 15)  # now, and a pass ago
        require_memory(len(out) * state, "The solver's weights", "Use fewer words or classes.")
        return _core.descend_stream(run, self._arguments(), problems, out)


Store = GramStore | StreamStore


def _stream_components(u: ValueMap) -> int:
    return 1 << (u.n_components - 1).bit_length()


def build_store(
    run: _core.Job, kind: str, x: Regions, expansion: Expansion, R: np.ndarray
) -> Store:
    if kind == "gram":
        return GramStore.build(run, x, expansion, R)
    assert expansion.u is not None and expansion.v is not None
    return StreamStore(x, expansion.u, expansion.v, R)


def choose_store(x: Regions, expansion: Expansion, R: np.ndarray, n_problems: int) -> str:
    """Return the faster store that fits in memory.

    Costs are processor cycles, fitted to the benchmarks. They ignore the number of threads, so
    that the model does not depend on it.
    """
    n, u = len(x), expansion.u
    if u is None:
        return "gram"
    size = 5 * n * n  # the matrix, and the packed images beside it
    if size > 1 << 24 and size > 0.6 * available_memory():
        return "stream"
    matrices = (len(R) if R.ndim == 3 else 1) * (1 if u is expansion.v else 2)
    per_pair = min(1.5 * x.density, 0.55) * x.width * u.n_components / 32
    by_gram = n * n * (matrices * (per_pair + 2) + 0.5 * n_problems)
    mixed = np.count_nonzero(R) > R.size // x.shape[1]
    step = 1 + mixed * -(-x.shape[1] * _stream_components(u) // 16)
    passes = min(1 + n / (4 * x.width), 2)  # more images than dimensions take more
    by_stream = x.nonzeros * passes * (200 + n_problems * (25 + 8 * step))
    return "gram" if by_gram <= by_stream else "stream"
