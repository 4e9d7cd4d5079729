"""R as estimators get it: learned from labels, given by the user, or the identity."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hsm_rs._checks import check_choice, check_count, check_number, number_or_auto, real_array
from hsm_rs._regions import Regions, check_regions
from hsm_rs._runtime import job, serial_blas
from hsm_rs._targets import Targets, check_targets
from hsm_rs.kernel.additive import Exponent, kernel_exponent
from hsm_rs.kernel.affinity import affinity
from hsm_rs.kernel.expansion import Distribution, ValueMap, exact_map, learning_map
from hsm_rs.kernel.sdp import relate


@dataclass(frozen=True)
class Relationship:
    """The arguments `relationship`, `gamma` and `relationship_penalty`, validated."""

    kind: str
    given: np.ndarray | None
    gamma: Any
    penalty: str

    @classmethod
    def check(cls, relationship: Any, kinds: list[str], gamma: Any, penalty: str) -> "Relationship":
        number_or_auto("gamma", gamma)
        check_choice("relationship_penalty", penalty, ["l2", "l1"])
        if relationship is None or isinstance(relationship, str):
            check_choice("relationship, if not an array,", relationship, kinds)
            return cls(str(relationship), None, gamma, penalty)
        return cls("given", _check_matrix(relationship, "per_class" in kinds), gamma, penalty)

    @property
    def needs_labels(self) -> bool:
        return self.kind in ("shared", "per_class")

    @property
    def flat_regions(self) -> int | None:
        """N for flat input: R's size, or 1 where N does not matter."""
        if self.given is not None:
            return self.given.shape[-1]
        return 1 if self.kind == "identity" else None

    def fixed(self, x: Regions) -> np.ndarray:
        """Return the user's R, or else the identity."""
        if self.given is None:
            return np.eye(x.shape[1])
        if self.given.shape[-1] != x.shape[1]:
            raise ValueError(
                f"relationship has shape {self.given.shape}, but X has {x.shape[1]} regions."
            )
        return self.given

    def learn(
        self, x: Regions, phi: ValueMap, targets: Targets, n_jobs: int | None
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return R, A and gamma. phi is centred, because Eq. 6 breaks on imbalanced labels."""
        per_class = self.kind == "per_class"
        A = affinity(x, phi, targets, per_class=per_class, centre=True, n_jobs=n_jobs)
        R, gamma = relate(A, self.gamma, self.penalty)
        return R, A, gamma


def _check_matrix(relationship: Any, allow_stack: bool) -> np.ndarray:
    R = real_array("relationship", relationship)
    if R.ndim not in (2, 2 + allow_stack) or R.shape[-1] != R.shape[-2] or not R.size:
        raise ValueError(f"relationship must be a square (N, N) matrix, got shape {R.shape}.")
    size = np.abs(R).max()
    if not 1e-6 <= size <= 1e6:
        raise ValueError(f"relationship's largest entry is {size:g}; scale it to about 1.")
    if np.abs(R - R.swapaxes(-1, -2)).max() > 1e-6 * size:
        raise ValueError("relationship must be symmetric. Use (R + R.T) / 2.")
    R = (R + R.swapaxes(-1, -2)) / 2
    with serial_blas():
        least = np.linalg.eigvalsh(R).min()
    if least < -1e-6 * size * R.shape[-1]:
        raise ValueError(
            f"relationship must be positive semidefinite, but has the eigenvalue {least:.3g}. "
            "learn_relationship(-R, gamma=0.5) gives the nearest one with a unit diagonal."
        )
    return R


def relating_map(x: Regions, p: Exponent, weights: np.ndarray, n_jobs: int | None) -> ValueMap:
    """Return the map through which estimators learn R."""
    phi = exact_map(p)
    if phi is not None:
        return phi
    assert p is not None
    return learning_map(Distribution.of(job(n_jobs), x, weights), p, x.width)


def _variation(matrices: np.ndarray) -> float:
    mean = matrices.mean(axis=0)
    deviation = np.linalg.norm(matrices - mean, axis=(1, 2)).mean()
    return float(deviation / np.linalg.norm(mean)) if deviation else 0.0


def relationship_stability(
    X: Any,
    y: Any,
    *,
    kernel: str = "chi2",
    p: float | None = None,
    gamma: float | str = "auto",
    penalty: str = "l2",
    n_subsets: int = 5,
    fraction: float = 0.1,
    n_regions: int | None = None,
    random_state: Any = None,
    n_jobs: int | None = -1,
) -> tuple[float, float]:
    """Measure how much A and R vary between random subsets of the images (Eq. 8).

    Parameters
    ----------
    X, y, kernel, p, n_regions, n_jobs
        As in `affinity_matrix`.
    gamma, penalty
        As in `learn_relationship`.
    n_subsets : int
    fraction : float
        The share of each class in a subset, rounded up.
    random_state : int, RandomState or None

    Returns
    -------
    s_A, s_R : float
        The mean distance from the mean matrix, relative to its norm. s_R leaves out the diagonal.
    """
    exponent, choice = (
        kernel_exponent(kernel, p),
        Relationship.check("shared", ["shared"], gamma, penalty),
    )
    if check_number("fraction", fraction) > 1:
        raise ValueError(f"fraction must be at most 1; got {fraction!r}.")
    x = check_regions(X, signed=exponent is None, n_regions=n_regions, n_jobs=n_jobs)
    targets, random = check_targets(y, len(x)), check_random_state(random_state)
    phi = relating_map(x, exponent, targets.weights, n_jobs)
    results = []
    for _ in range(check_count("n_subsets", n_subsets, least=2)):
        chosen = np.zeros(len(x))
        for group in range(targets.n_groups):
            rows = random.permutation(np.flatnonzero(targets.groups == group))
            chosen[rows[: int(np.ceil(fraction * len(rows) - 1e-9))]] = 1
        results.append(choice.learn(x, phi, replace(targets, weights=chosen), n_jobs)[:2])
    R, A = np.array(results).swapaxes(0, 1)
    return _variation(A), _variation(R - np.eye(x.shape[1]))
