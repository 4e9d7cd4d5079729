"""The descent on one store: centring, the automatic C, and the call into the core."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Protocol

import numpy as np

from hsm_rs import _core
from hsm_rs._errors import InputError, Option
from hsm_rs._runtime import zeros
from hsm_rs._svm.problems import Problems

#: The automatic C is this divided by the variance: the mean of K(x, x), centred if the kernel is.
AUTO_C = 10.0
#: The duality gap that is enough for SVMs which only score held-out images.
ROUGH_TOLERANCE = 0.01


class Store(Protocol):
    """Where the descent gets its scores. Results have a row for each R."""

    @property
    def symmetric(self) -> bool: ...

    def diagonal(self, run: _core.Job) -> np.ndarray:
        """Return K_ii."""

    def means(self, run: _core.Job, shares: np.ndarray, transposed: bool = False) -> np.ndarray:
        """Return sum_j shares_j K_ij, or K_ji."""

    def descend(self, run: _core.Job, descent: "Descent") -> list[_core.Report]: ...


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
    def of(cls, run: _core.Job, store: Store, weights: np.ndarray, centre: bool) -> "Centring":
        shares = weights / weights.sum()
        diagonal = store.diagonal(run)
        left = store.means(run, shares) if centre else np.zeros_like(diagonal)
        right = (
            store.means(run, shares, transposed=True) if centre and not store.symmetric else left
        )
        mean = (diagonal * shares).sum(axis=1)
        overall = (left * shares).sum(axis=1)
        # Identical images have no variance beyond rounding; any positive scale serves then.
        variance = np.where(mean > 0, np.maximum(mean - overall, 1e-5 * mean), 1.0)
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
    alpha: np.ndarray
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

    @classmethod
    def join(cls, parts: list["Solution"]) -> "Solution":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def coefficients_of(alpha: np.ndarray, mean_weights: np.ndarray | None) -> np.ndarray:
    """Return each image's factor of K(x, x_i). A centred image is itself less the weighted mean."""
    if mean_weights is None:
        return alpha
    return alpha - np.outer(alpha.sum(axis=1), mean_weights / mean_weights.sum())


def descend(
    run: _core.Job,
    store: Store,
    centring: Centring,
    problems: Problems,
    settings: Settings,
    probes: np.ndarray,
) -> Solution:
    """Solve every problem on one store, and score the images `probes`."""
    automatic = AUTO_C * settings.C_factor * settings.inflation / centring.variance
    C = automatic if settings.C is None else np.array([settings.C])
    costs = problems.costs * C[:, None]
    if costs.max() * centring.variance.max() > 1e25 or not costs.any():
        raise InputError(
            "C times the weights is out of range for these features. Use ", Option("C", "auto"), "."
        )
    descent = Descent(
        **vars(centring),
        positive=problems.positive,
        costs=costs,
        start=problems.start,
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
    reports = store.descend(run, descent)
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
    store: Store,
    centring: Centring,
    problems: Problems,
    settings: Settings,
    folds: Sequence[np.ndarray],
) -> np.ndarray:
    """Solve again without each fold, on the same store, and score that fold."""
    rough = replace(settings, tol=max(settings.tol, ROUGH_TOLERANCE))
    solutions = (descend(run, store, centring, problems.without(f), rough, f) for f in folds)
    return np.hstack([solution.scores for solution in solutions])
