"""One-against-rest SVMs on a store: centring, the automatic C, the descent, and the model."""

from dataclasses import dataclass, fields, replace

import numpy as np

from hsm_rs import _core
from hsm_rs._cluster import map_shards, shards
from hsm_rs._regions import Regions
from hsm_rs._runtime import reporting_job, require_memory
from hsm_rs.svm.stores import Expansion, Store, build_store

#: The automatic C is this divided by the mean of K(x, x).
AUTO_C = 10.0


@dataclass(frozen=True)
class Settings:
    """What all problems of one fit share. `C` is None for "auto"."""

    C: float | None
    squared: bool
    fit_intercept: bool
    tol: float
    max_iter: int
    seed: int
    n_jobs: int | None
    verbose: bool | int
    #: Multiplies the automatic C.
    C_factor: float = 1.0


@dataclass(frozen=True)
class Labels:
    """The binary problems. Arrays have a row for each problem, or `costs` one for all."""

    positive: np.ndarray
    #: Sample weights times class weights.
    costs: np.ndarray
    #: Sample weights, (n,), under which the kernel is centred.
    weights: np.ndarray
    start: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.positive)

    def __getitem__(self, rows: slice) -> "Labels":
        costs = self.costs[rows] if len(self.costs) > 1 else self.costs
        start = None if self.start is None else self.start[rows]
        return Labels(self.positive[rows], costs, self.weights, start)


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
        shares, diagonal = weights[None] / weights.sum(), store.diagonal(run)
        left = right = np.zeros_like(diagonal)
        if centre:
            left = right = store.scores(run, shares)
            if not store.symmetric:
                right = store.scores(run, shares, transposed=True)
        mean, overall = (diagonal * shares).sum(axis=1), (left * shares).sum(axis=1)
        # Identical images have no variance beyond rounding; any positive scale serves then.
        variance = np.where(mean > 0, np.maximum(mean - overall, 1e-5 * mean), 1.0)
        # The intercept is a constant feature whose square is the variance.
        return cls(diagonal, left, right, (overall + variance) * centre, variance)


@dataclass(frozen=True)
class Solution:
    """A row for each problem, whose score is sum_j coefficients_j K(x, x_j) + intercept."""

    dual: np.ndarray
    coefficients: np.ndarray
    intercept: np.ndarray
    C: np.ndarray
    n_iter: np.ndarray
    gap: np.ndarray
    converged: np.ndarray
    diverged: np.ndarray

    @classmethod
    def join(cls, parts: list["Solution"]) -> "Solution":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class _Problems:
    """What the core's descent reads."""

    positive: np.ndarray
    costs: np.ndarray
    diagonal: np.ndarray
    left: np.ndarray
    right: np.ndarray
    constant: np.ndarray
    start: np.ndarray | None
    squared: bool
    tol: float
    max_iter: int
    seed: int
    probes: np.ndarray


def descend(
    run: _core.Job, store: Store, centring: Centring, labels: Labels, settings: Settings
) -> Solution:
    """Solve every problem of `labels` on one store."""
    require_memory(56 * labels.positive.size, "The dual variables", "Train on fewer classes.")
    C = (
        settings.C_factor * AUTO_C / centring.variance
        if settings.C is None
        else np.array([settings.C])
    )
    costs, right, constant = labels.costs * C[:, None], centring.right, centring.constant
    if costs.max() * centring.variance.max() > 1e25 or not costs.any():
        raise ValueError('C times the weights is out of range for these features. Use C="auto".')
    kernel = (centring.diagonal, centring.left, right, constant)
    stop = (settings.squared, settings.tol, settings.max_iter, settings.seed)
    problems = _Problems(labels.positive, costs, *kernel, labels.start, *stop, np.zeros(0, np.uint32))
    dual = np.zeros(labels.positive.shape)
    *reports, _ = map(np.array, zip(*store.descend(run, problems, dual), strict=True))

    total, coefficients = dual.sum(axis=1), dual
    if settings.fit_intercept:  # each centred image is itself less the weighted mean
        coefficients = dual - np.outer(total, labels.weights / labels.weights.sum())
    intercept = constant * total - np.einsum("ci,ci->c", dual, np.broadcast_to(right, dual.shape))
    return Solution(dual, coefficients, intercept, np.broadcast_to(C, len(dual)), *reports)


def _train_block(
    x: Regions, expansion: Expansion, kind: str, settings: Settings, R: np.ndarray, labels: Labels
) -> Solution:
    if kind == "gram" and R.ndim == 3:  # one matrix at a time
        parts = [
            _train_block(x, expansion, kind, settings, one, labels[c : c + 1])
            for c, one in enumerate(R)
        ]
        return Solution.join(parts)
    with reporting_job(settings.n_jobs, "Kernel", settings.verbose) as run:
        store = build_store(run, kind, x, expansion, R)
        centring = Centring.of(run, store, labels.weights, settings.fit_intercept)
    with reporting_job(settings.n_jobs, "SVMs", settings.verbose) as run:
        return descend(run, store, centring, labels, settings)


def train(
    x: Regions, expansion: Expansion, kind: str, settings: Settings, R: np.ndarray, labels: Labels
) -> Solution:
    """Solve all problems in the store `kind`, by blocks of classes if there is a cluster."""
    blocks = shards(len(labels))
    if len(blocks) > 1:
        settings = replace(settings, verbose=False)
    tasks = [(R[rows] if R.ndim == 3 else R, labels[rows]) for rows in blocks]
    return Solution.join(list(map_shards(_train_block, tasks, x, expansion, kind, settings)))
