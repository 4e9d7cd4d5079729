"""The pairs of an image and a problem that the primal solver works on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hsm_rs import _core
from hsm_rs._kernel.exact import inverse_norms
from hsm_rs._runtime import require_memory
from hsm_rs._svm.problems import Problems

#: A step combines two given directions, the scores themselves, and a constant of 1.
DIRECTIONS = 4
#: The search for its lengths ends when this share of the gain is left, or after so many trials.
_UNCLAIMED, _MOST_TRIALS = 0.01, 40

#: What the two given directions add to each pair's score.
Changes = tuple[np.ndarray, np.ndarray]


def _solved(matrices: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Solve small systems whose directions may be of any scale, zero, or the same."""
    scales = inverse_norms(np.einsum("cii->ci", matrices))
    unit = matrices * scales[:, :, None] * scales[:, None] + 1e-7 * np.eye(DIRECTIONS)
    return scales * np.linalg.solve(unit, (scales * sides)[..., None])[..., 0]


@dataclass(frozen=True)
class Pairs:
    """The first pair of each image, and each pair's problem, of which there are `count`."""

    starts: np.ndarray
    problems: np.ndarray
    count: int

    def span(self, images: slice) -> slice:
        return slice(self.starts[images.start], self.starts[images.stop])

    def __getitem__(self, images: slice) -> Pairs:
        span = self.span(images)
        starts = self.starts[images.start : images.stop + 1] - span.start
        return Pairs(starts, self.problems[span], self.count)


class Duals(NamedTuple):
    #: Each pair's dual variable, times the sign of its label.
    values: np.ndarray
    #: For each problem: its loss, and the cost of its pairs inside the margin.
    losses: np.ndarray
    masses: np.ndarray


@dataclass(frozen=True)
class Margins:
    """Pairs with their costs, which have the sign of the label, and their scores."""

    pairs: Pairs
    costs: np.ndarray
    scores: np.ndarray

    @classmethod
    def choose(
        cls,
        run: _core.Job,
        blocks: Iterable[tuple[slice, np.ndarray]],
        problems: Problems,
        limits: np.ndarray,
        thinning: np.ndarray | None = None,
    ) -> Margins:
        """Keep the pairs whose margin is below a limit, from runs of rows' scores.

        Each problem has two `limits`: for negative pairs, and for positive ones.
        Of a problem's negative pairs, about one in `thinning` is kept, and stands for the others.
        """
        every = [1] * len(limits) if thinning is None else thinning.tolist()
        parts: list[dict[str, np.ndarray]] = []
        for rows, scores in blocks:
            positive, costs = problems.positive[:, rows], problems.costs[:, rows]
            parts.append(_core.choose_pairs(run, scores, positive, costs, limits.tolist(), every))
            # Joining them, and then a step, each take as much again.
            size = 12 * sum(len(part["costs"]) for part in parts)
            require_memory(size, "The margins", "Use fewer classes.")
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        starts = np.r_[0, joined["counts"].cumsum(dtype=np.int64)]
        pairs = Pairs(starts, joined["problems"], len(problems))
        return cls(pairs, joined["costs"], joined["scores"])

    def of_problems(self, is_kept: np.ndarray) -> Margins:
        """Return the pairs of some problems, which are numbered anew."""
        kept = np.flatnonzero(is_kept[self.pairs.problems])
        numbers = (is_kept.cumsum() - 1).astype(np.uint32)[self.pairs.problems[kept]]
        pairs = Pairs(np.searchsorted(kept, self.pairs.starts), numbers, int(is_kept.sum()))
        return Margins(pairs, self.costs[kept], self.scores[kept])

    def duals(self, run: _core.Job) -> Duals:
        values = np.empty_like(self.costs)
        return Duals(values, *np.transpose(_core.margin_duals(run, self, values)))

    def _expansion(
        self, run: _core.Job, changes: Changes, lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each problem's loss at `lengths`, with its gradient and its Hessian."""
        terms = _core.margin_expansion(run, self, changes, lengths).reshape(len(lengths), -1)
        rows, columns = np.tril_indices(DIRECTIONS)
        hessians = np.empty((len(lengths), DIRECTIONS, DIRECTIONS))
        hessians[:, rows, columns] = hessians[:, columns, rows] = terms[:, 1 + DIRECTIONS :]
        return terms[:, 0], terms[:, 1 : 1 + DIRECTIONS], hessians

    def best_lengths(
        self, run: _core.Job, changes: Changes, slopes: np.ndarray, products: np.ndarray
    ) -> np.ndarray:
        """Return the t of each problem that minimises its loss + slopes . t + t' products t / 2.

        t has a length for each of the `DIRECTIONS`. This is Newton's method, with steps halved
        until they gain.
        """
        best, step = np.zeros((2, *slopes.shape))
        least = np.full(len(slopes), np.inf)
        gained, promised = np.zeros((2, len(slopes)))
        for trial in range(_MOST_TRIALS):
            lengths = best + step
            losses, gradients, hessians = self._expansion(run, changes, lengths)
            pulls = np.einsum("cij,cj->ci", products, lengths)
            values = losses + np.vecdot(slopes + pulls / 2, lengths)
            gradients = gradients + slopes + pulls
            newton = -_solved(hessians + products, gradients)
            gains = values < least
            gained[gains] += (least - values)[gains] if trial else 0
            best[gains], least[gains] = lengths[gains], values[gains]
            step = np.where(gains[:, None], newton, step / 2)
            promised = np.where(gains, -np.vecdot(gradients, newton) / 2, promised / 2)
            at_stake = np.minimum(gained, losses + np.vecdot(pulls, lengths) / 2)
            if (promised <= _UNCLAIMED * at_stake + 1e-10 * np.abs(least)).all():
                break
        return best

    def changes_of(self, run: _core.Job, changes: Changes, lengths: np.ndarray) -> np.ndarray:
        """Return what a step of `lengths` adds to each pair's score."""
        out = np.empty_like(self.scores)
        _core.margin_changes(run, self, changes, lengths, out)
        return out

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """Return a value for each pair as a (problems, images) matrix."""
        shape = (self.pairs.count, len(self.pairs.starts) - 1)
        parts = (values, self.pairs.problems.view(np.int32), self.pairs.starts)
        matrix = sparse.csc_array(parts, shape).tocsr()
        matrix.eliminate_zeros()
        return matrix
