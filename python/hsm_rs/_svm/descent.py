"""What every solver takes and gives, and the dual descent on one store."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Protocol

import numpy as np
from scipy import sparse

from hsm_rs import _core
from hsm_rs._errors import InputError, Option
from hsm_rs._runtime import zeros
from hsm_rs._svm.problems import Problems

#: The automatic C is this divided by the variance: the mean of K(x, x), centred if the kernel is.
AUTO_C = 10.0
#: The duality gap that is enough for SVMs which only score held-out images.
ROUGH_TOLERANCE = 0.01


class Solver(Protocol):
    def solve(
        self, run: _core.Job, problems: Problems, settings: Settings, probes: np.ndarray
    ) -> Solution:
        """Solve every problem, and score the images `probes`."""


class Store(Protocol):
    """The training images under some R, in the form that one way of solving needs."""

    def solver(self, run: _core.Job, weights: np.ndarray, centre: bool) -> Solver:
        """`weights` give the mean and the variance. Without `centre` there is no intercept."""


class DualStore:
    """Where the descent gets its scores. Results have a row for each R."""

    symmetric: bool

    def diagonal(self, run: _core.Job) -> np.ndarray:
        """Return K_ii."""
        raise NotImplementedError

    def means(self, run: _core.Job, shares: np.ndarray, transposed: bool = False) -> np.ndarray:
        """Return sum_j shares_j K_ij, or K_ji."""
        raise NotImplementedError

    def descend(self, run: _core.Job, descent: Descent) -> list[_core.Report]:
        raise NotImplementedError

    def solver(self, run: _core.Job, weights: np.ndarray, centre: bool) -> Solver:
        return DualSolver(self, Centring.of(run, self, weights, centre))


@dataclass(frozen=True)
class Settings:
    """The solver's arguments, validated. `C` is None for "auto"."""

    C: float | None
    squared: bool
    fit_intercept: bool
    store: str
    tol: float
    max_iter: int
    seed: int
    n_jobs: int | None
    verbose: int
    #: Multiplies the automatic C.
    C_factor: float = 1.0
    #: How many times wild values have inflated the variance.
    inflation: float = 1.0


def variance_of(mean_diagonal: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Take the means of K_ii and of K_ij. Where all images are the same, any scale serves."""
    return np.where(mean_diagonal > 0, np.maximum(mean_diagonal - mean, 1e-5 * mean_diagonal), 1.0)


@dataclass(frozen=True)
class Centring:
    """The correction K_ij - left_i - right_j + constant, and the scale of the result.

    Arrays have a row for each R.
    """

    diagonal: np.ndarray
    left: np.ndarray
    right: np.ndarray
    constant: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, run: _core.Job, store: DualStore, weights: np.ndarray, centre: bool) -> Centring:
        shares = weights / weights.sum()
        diagonal = store.diagonal(run)
        left = store.means(run, shares) if centre else np.zeros_like(diagonal)
        right = (
            store.means(run, shares, transposed=True) if centre and not store.symmetric else left
        )
        mean = (diagonal * shares).sum(axis=1)
        overall = (left * shares).sum(axis=1)
        variance = variance_of(mean, overall)
        # The intercept is a constant feature whose square is the variance.
        return cls(diagonal, left, right, (overall + variance) * centre, variance)


@dataclass(frozen=True)
class Descent(Centring):
    """What the core's descent reads, and the two arrays that it fills."""

    positive: np.ndarray
    costs: np.ndarray
    start: np.ndarray | None
    squared: bool
    tol: float
    max_iter: int
    seed: int
    probes: np.ndarray
    alpha: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Solution:
    """Arrays have a row for each problem."""

    #: The dual variables, times the sign of the label.
    alpha: np.ndarray | sparse.csr_array
    bias: np.ndarray
    C: np.ndarray
    #: The solver's own scores of the images that were asked for.
    scores: np.ndarray
    passes: np.ndarray
    gap: np.ndarray
    converged: np.ndarray
    diverged: np.ndarray
    #: The scores of each fold's images, one fold after another, by SVMs that did not see them.
    held_out: np.ndarray
    #: From the primal solver: its own vectors, and the model's, which multiply u(x).
    vectors: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def join(cls, parts: list[Solution]) -> Solution:
        if len(parts) == 1:
            return parts[0]
        return cls(*(_stacked([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def as_start(self, problems: Problems) -> Problems:
        return replace(problems, start=self.alpha, vectors=self.vectors)


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return parts[0] if parts[0] is None else np.concatenate(parts)


def _dense(alpha: np.ndarray | sparse.csr_array) -> np.ndarray:
    return alpha if isinstance(alpha, np.ndarray) else alpha.toarray().astype(np.float64)


def coefficients_of(
    alpha: np.ndarray | sparse.csr_array, mean_weights: np.ndarray | None
) -> np.ndarray:
    """Return each image's factor of K(x, x_i). A centred image is itself less the weighted mean."""
    alpha = _dense(alpha)
    if mean_weights is None:
        return alpha
    return alpha - np.outer(alpha.sum(axis=1), mean_weights / mean_weights.sum())


def scaled_costs(
    problems: Problems, settings: Settings, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return C, for each R, and the problems' costs times it."""
    automatic = AUTO_C * settings.C_factor * settings.inflation / variance
    C = automatic if settings.C is None else np.array([settings.C])
    costs = problems.costs * C[:, None]
    if costs.max() * variance.max() > 1e25 or not costs.any():
        raise InputError(
            "C times the weights is out of range for these features. Use ", Option("C", "auto"), "."
        )
    return C, costs


@dataclass(frozen=True)
class DualSolver:
    store: DualStore
    centring: Centring

    def solve(
        self, run: _core.Job, problems: Problems, settings: Settings, probes: np.ndarray
    ) -> Solution:
        centring = self.centring
        C, costs = scaled_costs(problems, settings, centring.variance)
        descent = Descent(
            **vars(centring),
            positive=problems.positive,
            costs=costs,
            start=None if problems.start is None else _dense(problems.start),
            squared=settings.squared,
            tol=settings.tol,
            max_iter=settings.max_iter,
            seed=settings.seed,
            probes=probes.astype(np.uint32),
            alpha=zeros(
                problems.positive.shape, np.float64, "The dual variables", "Use fewer classes."
            ),
            scores=np.zeros((len(problems), len(probes))),
        )
        reports = self.store.descend(run, descent)
        bias = np.einsum("ci,ci->c", descent.alpha, centring.constant[:, None] - centring.right)
        return Solution(
            alpha=descent.alpha,
            bias=bias,
            C=np.broadcast_to(C, len(problems)),
            scores=descent.scores,
            passes=np.array([report.passes for report in reports]),
            gap=np.array([report.gap for report in reports]),
            converged=np.array([report.converged for report in reports]),
            diverged=np.array([report.diverged for report in reports]),
            held_out=np.zeros((len(problems), 0)),
        )


def held_out_scores(
    run: _core.Job,
    solver: Solver,
    problems: Problems,
    settings: Settings,
    folds: Sequence[np.ndarray],
) -> np.ndarray:
    """Solve again without each fold, and score that fold."""
    rough = replace(settings, tol=max(settings.tol, ROUGH_TOLERANCE))
    return np.hstack([solver.solve(run, problems.without(f), rough, f).scores for f in folds])
