"""Passes over the training images, through the value map: here, or where a cluster keeps them.

Each pass gives a result for each row, or a sum over the rows, so shards can take it apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import batches, cluster, job, zeros
from hsm_rs._runtime.residents import Residents
from hsm_rs._svm.margins import Pairs
from hsm_rs._svm.models import PrimalModel

if TYPE_CHECKING:
    from distributed import Client

_SHARD_BYTES = 1 << 28
#: Scores that are held at a time.
_SCORES = 1 << 20
#: From this share of non-zeros on, a dense product is faster than scoring by non-zeros.
_DENSE_FROM = 0.4


@dataclass(frozen=True)
class Passes:
    """Vectors have a row of N * d * components values for each problem."""

    x: Features
    u: ValueMap
    n_jobs: int | None

    def all_products(self, vectors: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of rows, with u(x_i) . vectors[c] for all of their pairs."""
        run = job(self.n_jobs)
        runs = batches(len(self.x), len(vectors), _SCORES)
        if self.x.density < _DENSE_FROM:
            weights = np.ascontiguousarray(vectors.T)
            model = PrimalModel(self.u, weights, np.zeros(len(vectors)))
            yield from ((rows, model.scores(run, self.x[rows]).astype(np.float32)) for rows in runs)
            return
        for rows in runs:
            out = np.zeros((rows.stop - rows.start, len(vectors)), np.float32)
            _core.dense_products(run, self.x[rows], self.u.core(), vectors, out)
            yield rows, out

    def products(self, pairs: Pairs, vectors: np.ndarray) -> np.ndarray:
        """Return u(x_i) . vectors[c] for each pair (i, c)."""
        out = np.zeros(len(pairs.problems), np.float32)
        _core.pair_products(job(self.n_jobs), self.x, self.u.core(), pairs, vectors, out)
        return out

    def sums(self, pairs: Pairs, factors: np.ndarray) -> np.ndarray:
        """Return, for each problem, the sum of u(x_i) times the factors of its pairs."""
        shape = (pairs.count, self.x.width * self.u.n_components)
        out = zeros(shape, np.float32, "The solver", "Use fewer words or classes.")
        _core.pair_sums(job(self.n_jobs), self.x, self.u.core(), pairs, factors, out)
        return out


def _all_products(vectors: np.ndarray, shard: Passes) -> np.ndarray:
    return np.vstack([products for _, products in shard.all_products(vectors)])


def _products(vectors: np.ndarray, shard: Passes, pairs: Pairs) -> np.ndarray:
    return shard.products(pairs, vectors)


@dataclass(frozen=True)
class SharedPasses:
    """The same, on workers that each keep some runs of the rows."""

    runs: list[slice]
    shards: Residents[Passes]

    @classmethod
    def of(cls, client: Client, whole: Passes) -> SharedPasses:
        """A shard is held several times over as it arrives, so none is large."""
        largest = (
            min(cluster.worker_memory() // 8, _SHARD_BYTES) * len(whole.x) // max(whole.x.nbytes, 1)
        )
        runs = cluster.shards(len(whole.x), max(largest, 1))
        return cls(runs, Residents(client, [replace(whole, x=whole.x[rows]) for rows in runs]))

    def all_products(self, vectors: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        results = self.shards.map(partial(_all_products, vectors), [()] * len(self.runs))
        return zip(self.runs, results, strict=True)

    def products(self, pairs: Pairs, vectors: np.ndarray) -> np.ndarray:
        parts = [(pairs[rows],) for rows in self.runs]
        return np.concatenate(list(self.shards.map(partial(_products, vectors), parts)))

    def sums(self, pairs: Pairs, factors: np.ndarray) -> np.ndarray:
        parts = [(pairs[rows], factors[pairs.span(rows)]) for rows in self.runs]
        total = sum(part.astype(np.float64) for part in self.shards.map(Passes.sums, parts))
        return np.asarray(total, np.float32)
