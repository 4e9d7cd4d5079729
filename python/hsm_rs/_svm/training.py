"""Training under a given R: where it runs, in which store, and whether its result holds."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hsm_rs import _core
from hsm_rs._errors import Advice, InputError, Option
from hsm_rs._features import Features
from hsm_rs._kernel.survey import Survey
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import available_memory, cluster, job, reporting_job, thread_count
from hsm_rs._runtime.memory import SMALL_ALLOCATION
from hsm_rs._stored.rows import fits_in_memory
from hsm_rs._svm.costs import CYCLES_A_SECOND
from hsm_rs._svm.descent import (
    Settings,
    Solution,
    Solver,
    Store,
    coefficients_of,
    held_out_scores,
)
from hsm_rs._svm.kernels import Kernel, MappedKernel
from hsm_rs._svm.models import Model, PrimalModel
from hsm_rs._svm.passes import Passes, SharedPasses
from hsm_rs._svm.primal_store import PrimalStore
from hsm_rs._svm.problems import Problems

#: Training images that the kept model must score as the solver did.
_PROBES = 16
#: How far those scores may differ, beside a margin of 1: after a shortcut, and at all.
_SHORTCUT_ERROR, _LARGEST_ERROR = 0.02, 0.1
#: Beyond this `Survey.inflation`, the descent cannot resolve the ordinary values.
_LARGEST_INFLATION = 100.0
#: The passes that the primal solver typically takes.
_PASSES = 100
#: What the dual descent takes for each image and problem. The primal solver can do with less.
_STREAM_BYTES = 50
#: Streaming visits the rows in no order, which a disk does well only for rows of so many bytes.
_LONG_ROW = 1 << 16


@dataclass(frozen=True)
class Result:
    model: Model
    solution: Solution
    store: str


@dataclass(frozen=True)
class Trainer:
    """One training set, with all that is settled before R is."""

    x: Features
    survey: Survey
    #: The symmetric map through which R is learned.
    phi: ValueMap
    kernel: Kernel
    settings: Settings
    #: Sets of rows that are also scored by SVMs trained without them.
    folds: Sequence[np.ndarray] = ()

    def __post_init__(self) -> None:
        if self.survey.blank:
            raise ValueError(
                "The features of all or nearly all training images are zero, so nothing tells "
                "their classes apart. An image gets such features if it has no contrast."
            )
        if self.settings.C is None and self.survey.inflation > _LARGEST_INFLATION:
            raise InputError(f"No good model can be learned. {self.survey.culprit}")

    @property
    def mean_weights(self) -> np.ndarray | None:
        """The weights of the mean on which the kernel is centred, if it is."""
        return self.survey.weights if self.settings.fit_intercept else None

    @property
    def probes(self) -> np.ndarray:
        rows = np.flatnonzero(self.survey.weights)
        return rows[:: -(-len(rows) // _PROBES)]

    def through_phi(self) -> Trainer:
        return replace(self, kernel=MappedKernel(self.phi, self.phi, self.survey.even))

    def store_costs(
        self, R: np.ndarray, n_problems: int, solves: float, matrices: int = 1
    ) -> dict[str, float]:
        """Return the cycles of each store that may be used here, holding so many Gram matrices."""
        estimates = self.kernel.costs(self.x, R, n_problems)
        costs = {kind: cost.total(solves) for kind, cost in estimates.items()}
        if not self.settings.squared:
            costs.pop("primal", None)
        if self.settings.store not in ("auto", *costs):
            raise InputError(
                Option("store", "primal"), " needs the loss squared_hinge and the solver sl."
            )
        if self.settings.store != "auto":
            return {self.settings.store: costs[self.settings.store]}
        values = len(self.x) + self.x.width * self.phi.n_components // 4
        if "stream" in costs and not _has_room(_gram_bytes(self.x, matrices)):
            del costs["gram"]
        if "primal" in costs and not _has_room(_STREAM_BYTES * n_problems * values):
            del costs["stream"]
        has_short_rows = self.x.nbytes < _LONG_ROW * len(self.x)
        if "primal" in costs and has_short_rows and not fits_in_memory(self.x.nbytes):
            costs.pop("stream", None)
        return costs

    def _worth_sharing(self, kind: str, cycles: float, R: np.ndarray, n_problems: int) -> bool:
        # Each worker would build the same matrix, and the primal solver divides the rows instead.
        if (kind == "gram" and R.ndim == 2) or kind == "primal":
            return False
        sent = self.x.nbytes
        threads = min(thread_count(self.settings.n_jobs), n_problems)
        if not cluster.worth_sharing(cycles / CYCLES_A_SECOND, n_problems, sent, threads):
            return False
        # A worker holds the features twice as they arrive, and two states for each problem.
        states = 8 * self.x.width * 2 * self.phi.n_components * n_problems // cluster.worker_count()
        return (
            3 * sent + (_gram_bytes(self.x) if kind == "gram" else states) < cluster.worker_memory()
        )

    def _divides_rows(self, cycles: float) -> bool:
        """Return whether the primal solver's passes are better taken by a cluster's workers."""
        if self.settings.store == "primal" or not fits_in_memory(self.x.nbytes):
            return True
        each = self.x.nbytes // max(cluster.worker_count(), 1)
        threads = thread_count(self.settings.n_jobs)
        return cluster.worth_sharing(cycles / CYCLES_A_SECOND, len(self.x), each, threads, _PASSES)

    def stores(self, kind: str, cycles: float) -> Callable[[_core.Job, np.ndarray], Store]:
        """Return what builds the store `kind`, whose solving takes `cycles`, under any R."""
        if kind != "primal" or not isinstance(self.kernel, MappedKernel):
            return lambda run, R: self.kernel.store(run, kind, self.x, R)
        here = Passes(self.x, self.kernel.u, self.settings.n_jobs)
        client = cluster.dask_client()
        passes = SharedPasses.of(client, here) if client and self._divides_rows(cycles) else here
        return lambda run, R: PrimalStore(self.x, here.u, R, passes)

    def _solve_on(self, solver: Solver, problems: Problems) -> Solution:
        settings = self.settings
        with reporting_job(settings.n_jobs, "SVMs", settings.verbose) as run:
            solution = solver.solve(run, problems, settings, self.probes)
            if not self.folds:
                return solution
            scores = held_out_scores(run, solver, solution.as_start(problems), settings, self.folds)
        return replace(solution, held_out=scores)

    def _solve_here(self, kind: str, cycles: float, block: tuple[np.ndarray, Problems]) -> Solution:
        R, problems = block
        blocks = [block]
        if kind != "stream" and R.ndim == 3:  # one R at a time
            blocks = [(one, problems[c : c + 1]) for c, one in enumerate(R)]
        settings = self.settings
        store_of = self.stores(kind, cycles)
        solutions = []
        for one, own in blocks:
            with reporting_job(settings.n_jobs, "Kernel", settings.verbose) as run:
                solver = store_of(run, one).solver(run, self.survey.weights, settings.fit_intercept)
            solutions.append(self._solve_on(solver, own))
            del solver  # before the next is built
        return Solution.join(solutions)

    def solve(self, R: np.ndarray, problems: Problems) -> tuple[Solution, str]:
        """Solve in the cheapest store, by blocks of classes if a cluster would be faster.

        The store does not depend on threads, workers or folds, so neither does the model.
        """
        costs = self.store_costs(R, len(problems), solves=1)
        kind = min(costs, key=costs.__getitem__)
        if not self._worth_sharing(kind, costs[kind], R, len(problems)):
            return self._solve_here(kind, costs[kind], (R, problems)), kind
        quiet = replace(self, settings=replace(self.settings, verbose=False))
        blocks = [(R[c] if R.ndim == 3 else R, problems[c]) for c in cluster.shards(len(problems))]
        solutions = cluster.map_shards(partial(quiet._solve_here, kind, costs[kind]), blocks)
        return Solution.join(list(solutions)), kind

    def score_without(self, fold: np.ndarray, R: np.ndarray, problems: Problems) -> np.ndarray:
        """Return the scores of the rows `fold` by SVMs that are trained under R without them."""
        return replace(self, folds=[fold]).solve(R, problems.without(fold))[0].held_out

    def train(self, R: np.ndarray, problems: Problems) -> Result:
        """Return the model, once it is known to be the one that the solver found."""
        solution, kind = self.solve(R, problems)
        kernel = self.kernel
        run = job(self.settings.n_jobs)
        mapped = kernel if isinstance(kernel, MappedKernel) else None
        diverged = solution.diverged.any()
        if mapped and mapped.u is not mapped.v and (diverged or solution.gap.max() > 0.9):
            cause = " diverged, since its kernel is not symmetric; "
            message = (Option("solver", "ga"), cause, Option("solver", "sl"), " was used instead.")
            warnings.warn(ConvergenceWarning(Advice(*message)), stacklevel=4)
            return self.through_phi().train(R, problems)

        error = np.inf
        model: Model
        if mapped and solution.weights is not None:  # it is the solver's own
            weights = solution.weights.T.copy().reshape(self.x.shape[1], -1, len(problems))
            model, error = PrimalModel(mapped.u, weights, solution.bias), 0.0
        elif not diverged:
            coefficients = coefficients_of(solution.alpha, self.mean_weights)
            model = kernel.model(run, self.x, R, coefficients, solution.bias)
            scores = model.scores(run, self.x[self.probes]).T
            error = (np.abs(scores - solution.scores) / np.maximum(np.abs(scores), 1)).max()
        if mapped and mapped.takes_shortcut(kind) and not error <= _SHORTCUT_ERROR:
            return replace(self, kernel=replace(mapped, rounded=False)).train(R, problems)
        self._judge(solution, error)
        return Result(model, solution, kind)

    def _judge(self, solution: Solution, error: float) -> None:
        """Raise, or warn if the solver was only stopped early."""
        culprit = self.survey.culprit
        gap = solution.gap.max()
        if solution.diverged.any() or (solution.converged.all() and not error <= _LARGEST_ERROR):
            symptom = f"scores are off by {error:.2g}" if np.isfinite(error) else "solver diverged"
            raise InputError(
                f"Float32 cannot hold this problem: the {symptom}. ",
                culprit or "Lower C, fit an intercept, or bring the features to a similar scale.",
            )
        if solution.converged.all():
            return
        if culprit and self.settings.C is None and gap > 0.1:
            raise InputError(f"The solver stopped far from a good model. {culprit}")
        warnings.warn(
            f"The solver stopped after max_iter={self.settings.max_iter} passes at a relative "
            f"duality gap of {gap:.2g}, above tol. {culprit or 'Raise max_iter, or lower C.'}",
            ConvergenceWarning,
            stacklevel=5,
        )


def _gram_bytes(x: Features, matrices: int = 1) -> int:
    """Return the memory of so many Gram matrices, with as much again as one for all the rest."""
    return (matrices + 1) * 4 * len(x) ** 2


def _has_room(size: int) -> bool:
    return size <= SMALL_ALLOCATION or size <= available_memory()
