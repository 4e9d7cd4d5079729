"""The primal solver as training sees it: a store that holds nothing but the features."""

from dataclasses import dataclass, replace

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import available_memory, batches
from hsm_rs._svm.descent import Settings, Solution, scaled_costs, variance_of
from hsm_rs._svm.margins import Pairs
from hsm_rs._svm.passes import Passes, SharedPasses
from hsm_rs._svm.primal import minimise
from hsm_rs._svm.primal_space import Space
from hsm_rs._svm.problems import Problems
from hsm_rs._svm.stores import StreamStore

#: A problem's bytes for each value of its vector, and for each image, if many are near its margin.
_BYTES_A_VALUE, _BYTES_AN_IMAGE = 56, 12


@dataclass(frozen=True)
class PrimalSolver:
    x: Features
    space: Space
    variance: np.ndarray

    def _solve_together(
        self, run: _core.Job, problems: Problems, settings: Settings, probes: np.ndarray
    ) -> Solution:
        C, costs = scaled_costs(problems, settings, self.variance)
        found = minimise(run, self.space, replace(problems, costs=costs), settings)
        weights, bias = self.space.unfolded(found.w)
        passes = Passes(self.x[probes], self.space.u, settings.n_jobs)
        scores = np.vstack([products for _, products in passes.all_products(weights)]) + bias
        return Solution(
            alpha=found.alpha,
            bias=bias.astype(np.float64),
            C=np.broadcast_to(C, len(problems)),
            scores=scores.T.astype(np.float64),
            passes=found.steps,
            gap=found.gap,
            converged=found.converged,
            diverged=~np.isfinite(found.gap),
            held_out=np.zeros((len(problems), 0)),
            vectors=found.w,
            weights=weights,
        )

    def solve(
        self, run: _core.Job, problems: Problems, settings: Settings, probes: np.ndarray
    ) -> Solution:
        """Take as many problems at a time as memory holds."""
        each = _BYTES_A_VALUE * self.space.dimension + _BYTES_AN_IMAGE * len(self.x)
        groups = batches(len(problems), each, available_memory() // 2)
        return Solution.join(
            [self._solve_together(run, problems[c], settings, probes) for c in groups]
        )


@dataclass(frozen=True)
class PrimalStore:
    x: Features
    u: ValueMap
    R: np.ndarray
    passes: Passes | SharedPasses

    def _mean_diagonal(self, run: _core.Job, shares: np.ndarray) -> float:
        if np.count_nonzero(self.R) > np.count_nonzero(self.R.diagonal()):
            return float(StreamStore(self.x, self.u, self.u, self.R).diagonal(run)[0] @ shares)
        return float(_core.region_energies(run, self.x, self.u.core(), shares) @ self.R.diagonal())

    def solver(self, run: _core.Job, weights: np.ndarray, centre: bool) -> PrimalSolver:
        shares = weights / weights.sum()
        everyone = Pairs(np.arange(len(shares) + 1), np.zeros(len(shares), np.uint32), 1)
        mean = self.passes.sums(everyone, shares.astype(np.float32) * centre)[0]
        by_region = mean.reshape(len(self.R), -1).astype(np.float64)
        overall = np.vdot(self.R, by_region @ by_region.T)
        variance = variance_of(np.array([self._mean_diagonal(run, shares)]), overall)
        constant = float(np.sqrt(variance[0])) * centre
        space = Space.of(run, self.passes, self.x, self.u, self.R, weights, mean, constant)
        return PrimalSolver(self.x, space, variance)
