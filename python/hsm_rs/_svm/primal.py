"""The squared hinge in the primal, for many rows, by passes over the images.

With M the root of R, m the weighted mean and s^2 the variance, image i is the vector
z_i = [M (u(x_i) - m), s]. Each problem minimises the objective that the dual descent does,

    f(w) = |w|^2 / 2 + sum_i C_i max(0, 1 - y_i w . z_i)^2,

and its duality gap is half the squared length of the gradient.

All problems step together, each to the least f that four directions reach: its preconditioned
gradient, its last step, w itself and the intercept. The first two are conjugate gradients. The
others cost no pass, and are where f bends most, since the images that count lie near one plane.

A round scores every image, and keeps the pairs of an image and a problem that lie near the margin.
Its steps read only those, until they have moved far enough to bring others near.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hsm_rs import _core
from hsm_rs._runtime import batches
from hsm_rs._svm.descent import Settings
from hsm_rs._svm.margins import Duals, Margins, Pairs
from hsm_rs._svm.primal_space import Space, row_dots
from hsm_rs._svm.problems import Problems

#: The first step sees so many negative images for each positive one, and at least so many.
_NEGATIVES, _LEAST_NEGATIVES = 5, 1000
#: A round keeps the pairs within twice what the last one moved the scores, and within these.
_FIRST_REACH, _REACH = 0.2, 0.3
#: The pairs of a rare label cost little, so they are kept so many times as far.
_LEEWAY = 4
#: A round ends once the gaps of `_MOST` of its problems have fallen to `_DROP` of what they were.
_MOST, _DROP = 0.75, 0.02
#: It also ends at this share of the tolerance, since the pairs that it left out may add to the gap.
_SAFETY = 0.7
#: A smaller share of f is rounding.
_RESOLUTION = 1e-8


class Optimum(NamedTuple):
    """Arrays have a row for each problem."""

    w: np.ndarray
    alpha: sparse.csr_array
    gap: np.ndarray
    steps: np.ndarray
    converged: np.ndarray


class _Point(NamedTuple):
    duals: Duals
    gradient: np.ndarray
    objective: np.ndarray
    #: The duality gap over the objective.
    gap: np.ndarray


class _Move(NamedTuple):
    vectors: np.ndarray
    #: What they add to each pair's score.
    changes: np.ndarray


@dataclass
class _Round:
    """Some problems' vectors, and the margins whose scores move with them."""

    run: _core.Job
    space: Space
    w: np.ndarray
    margins: Margins
    last: _Move | None = None

    def point(self) -> _Point:
        duals = self.margins.duals(self.run)
        gradient = self.w - self.space.sums(self.margins.pairs, duals.values)
        objective = row_dots(self.w, self.w) / 2 + duals.losses
        gap = row_dots(gradient, gradient) / 2 / np.maximum(objective, 1e-300)
        return _Point(duals, gradient, objective, gap)

    def step(self, direction: np.ndarray) -> None:
        margins, constant = self.margins, self.space.constant
        last = self.last or _Move(np.zeros_like(self.w), np.zeros_like(margins.scores))
        vectors = [direction, last.vectors, self.w]
        # The fourth direction adds 1 to every score. Without an intercept it is too long to take.
        intercept = 1 / constant if constant else 1e100
        products = np.full((len(self.w), 4, 4), intercept**2)
        for i, vector in enumerate(vectors):
            products[:, i, 3] = products[:, 3, i] = intercept * vector[:, -1].astype(np.float64)
            for j in range(i + 1):
                products[:, i, j] = products[:, j, i] = row_dots(vector, vectors[j])
        changes = (self.space.products(margins.pairs, direction), last.changes)
        lengths = margins.best_lengths(self.run, changes, products[:, 2], products)

        factors = lengths.astype(np.float32)
        moved = sum(factors[:, [i]] * vector for i, vector in enumerate(vectors[1:], 1))
        moved = moved + factors[:, [0]] * direction
        moved[:, -1] += lengths[:, 3] * intercept if constant else 0
        self.last = _Move(moved, margins.changes_of(self.run, changes, lengths))
        self.w = self.w + moved
        np.add(margins.scores, self.last.changes, out=margins.scores)

    def descend(
        self, point: _Point, reach: np.ndarray, tol: float, most: int
    ) -> tuple[int, np.ndarray]:
        """Step from `point`. Return how often, and the typical change of the scores."""
        start = self.w
        enough = np.maximum(_SAFETY * tol, _DROP * np.minimum(point.gap, 1))
        precondition = self.space.preconditioner(point.duals.masses)
        for steps in range(1, most + 1):
            self.step(precondition(point.gradient))
            change = self.space.typical_change(self.w - start)
            if steps == most or np.mean(change > reach) > 0.5:
                break
            before, point = point.objective, self.point()
            is_stuck = ~(before - point.objective > _RESOLUTION * before)
            if np.mean(is_stuck | (point.gap <= enough)) > _MOST:
                break
        return steps, change


def _discriminants(run: _core.Job, space: Space, problems: Problems) -> np.ndarray:
    """Return Fisher's discriminants, with the lengths and intercepts that suit a sample.

    Few pairs are inside the margin there, where at zero all are.
    """
    count, n = problems.positive.shape
    positives = np.count_nonzero(problems.positive, axis=1)
    thinning = np.maximum(n // np.maximum(_NEGATIVES * positives, _LEAST_NEGATIVES), 1)
    runs = batches(n, count, 1 << 20)
    blocks = ((rows, np.zeros((rows.stop - rows.start, count), np.float32)) for rows in runs)
    margins = Margins.choose(run, blocks, problems, np.ones((count, 2)), thinning)
    duals = replace(margins, scores=np.where(margins.costs > 0, 0, np.float32(-1))).duals(run)
    sums = space.sums(margins.pairs, duals.values)
    sums[:, -1] = 0
    sample = _Round(run, space, np.zeros_like(sums), margins)
    sample.step(space.preconditioner(3 * duals.masses)(sums))
    return sample.w


def _start(run: _core.Job, space: Space, problems: Problems) -> np.ndarray:
    if problems.vectors is not None:
        return problems.vectors.copy()
    if problems.start is None:
        return _discriminants(run, space, problems)
    alpha = sparse.csc_array(problems.start)
    pairs = Pairs(alpha.indptr.astype(np.int64), alpha.indices.astype(np.uint32), len(problems))
    return space.sums(pairs, alpha.data.astype(np.float32))


def minimise(run: _core.Job, space: Space, problems: Problems, settings: Settings) -> Optimum:
    """Solve `problems`, whose costs include C. One that is solved leaves the rounds."""
    w = _start(run, space, problems)
    gap, objective = np.full((2, len(w)), np.inf)
    reach, caution = np.full(len(w), _FIRST_REACH), np.ones(len(w))
    shares = problems.positive.mean(axis=1, keepdims=True)
    leeway = np.where(np.hstack([1 - shares, shares]) < 0.25, _LEEWAY, 1)
    steps, converged = np.zeros(len(w), int), np.zeros(len(w), bool)
    alphas, order = [], []
    running = np.arange(len(w))
    while True:
        limits = 1 + (caution * reach)[running, None] * leeway[running]
        margins = Margins.choose(run, space.scores(w[running]), problems[running], limits)
        point = _Round(run, space, w[running], margins).point()
        gained = objective[running] - point.objective
        gap[running], objective[running] = point.gap, point.objective
        is_stuck = np.abs(gained) <= 10 * _RESOLUTION * point.objective
        converged[running] = is_stuck | (point.gap <= settings.tol)
        # Where pairs that were left out have undone a round's gain, fewer are left out.
        caution[running[gained < 0]] *= 2

        most = settings.max_iter - steps[running].max()
        goes_on = ~converged[running] & np.isfinite(point.gap) & (most > 0)
        if not goes_on.all():
            alphas.append(margins.matrix(point.duals.values)[~goes_on])
            order.append(running[~goes_on])
            if not goes_on.any():
                break
            running, limits = running[goes_on], limits[goes_on]
            margins = margins.of_problems(goes_on)
            point = _Point(margins.duals(run), *(part[goes_on] for part in point[1:]))
        current = _Round(run, space, w[running], margins)
        taken, change = current.descend(point, limits.min(axis=1) - 1, settings.tol, most)
        w[running], reach[running] = current.w, np.minimum(2 * change, _REACH)
        steps[running] += taken
    alpha = sparse.vstack(alphas, format="csr")[np.argsort(np.concatenate(order))]
    return Optimum(w, alpha, gap, steps, converged)
