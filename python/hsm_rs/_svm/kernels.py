"""The kernel as a solver sees it. Each kind builds its stores, and the model that it keeps."""

from dataclasses import dataclass

import numpy as np

from hsm_rs import _core
from hsm_rs._errors import Option
from hsm_rs._features import Features
from hsm_rs._kernel.additive import Exponent
from hsm_rs._kernel.exact import gram_from
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import zeros
from hsm_rs._svm.costs import Cost, Workload
from hsm_rs._svm.descent import Store
from hsm_rs._svm.models import DualModel, PrimalModel, mixed, weighted_sums
from hsm_rs._svm.stores import GramStore, StreamStore, stream_components


@dataclass(frozen=True)
class MappedKernel:
    """k(x, z) = u(x) . v(z). Only the solver "ga" has two different maps."""

    u: ValueMap
    v: ValueMap
    #: Whether the Gram matrix may be built from 16-bit values.
    rounded: bool = False

    @property
    def core_u(self) -> _core.Map:
        return self.u.core()

    @property
    def core_v(self) -> _core.Map:
        return self.v.core()

    def takes_shortcut(self, kind: str) -> bool:
        """Return whether the store `kind` may hold rounded products. Exact maps never do."""
        return self.rounded and kind == "gram" and self.u.n_components > 1

    def costs(self, x: Features, R: np.ndarray, n_problems: int) -> dict[str, Cost]:
        """Return the cost of each store that can hold this kernel."""
        work = Workload(x, self.u.n_components, R, n_problems)
        is_symmetric = self.u is self.v
        costs = {"gram": work.gram(is_symmetric), "stream": work.stream(stream_components(self.u))}
        return costs | {"primal": work.primal()} if is_symmetric else costs

    def store(self, run: _core.Job, kind: str, x: Features, R: np.ndarray) -> Store:
        if kind == "stream":
            return StreamStore(x, self.u, self.v, R)
        return GramStore(self.gram(run, x, R), self.u is self.v)

    def gram(self, run: _core.Job, x: Features, R: np.ndarray) -> np.ndarray:
        remedy = ("Use ", Option("store", "stream"), ".")
        matrix = zeros((len(x), len(x)), np.float32, "The Gram matrix", *remedy)
        _core.expanded_gram(run, self, R, x, matrix)
        return matrix

    def model(
        self, run: _core.Job, x: Features, R: np.ndarray, coefficients: np.ndarray, bias: np.ndarray
    ) -> PrimalModel:
        weights = mixed(run, R, weighted_sums(run, x, self.v, coefficients))
        return PrimalModel(self.u, weights, bias)


@dataclass(frozen=True)
class ExactKernel:
    """The power mean itself, which only a Gram matrix can hold."""

    p: Exponent
    origin: np.ndarray | None

    @staticmethod
    def cycles(n: int, x: Features, R: np.ndarray) -> float:
        """Return the cycles of half a Gram matrix of `x` with n images. One takes eight terms."""
        return n / 2 * x.nonzeros * np.count_nonzero(R) / x.shape[1] / 8

    def costs(self, x: Features, R: np.ndarray, n_problems: int) -> dict[str, Cost]:
        return {"gram": Cost(self.cycles(len(x), x, R), 0)}

    def store(self, run: _core.Job, kind: str, x: Features, R: np.ndarray) -> Store:
        return GramStore(gram_from(run, self.p, R, self.origin, x, None))

    def model(
        self, run: _core.Job, x: Features, R: np.ndarray, coefficients: np.ndarray, bias: np.ndarray
    ) -> DualModel:
        rows = np.union1d([0], np.flatnonzero(coefficients.any(axis=0)))  # never none
        dtype = np.float32 if self.origin is None else x.dtype
        support = (x if len(rows) == len(x) else x[rows]).compact(dtype)
        return DualModel(self.p, R, self.origin, support, coefficients[:, rows].T, bias)


Kernel = MappedKernel | ExactKernel
