"""R as estimators get it: learned from labels, given by the user, or the identity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from hsm_rs import _core
from hsm_rs._checks import Seed, check_choice, check_count, check_number, number_or_auto, real_array
from hsm_rs._features import FeatureInput, Features, check_features
from hsm_rs._kernel.additive import Exponent, kernel_exponent
from hsm_rs._kernel.affinity import affinity
from hsm_rs._kernel.names import PENALTIES
from hsm_rs._kernel.region_weights import pair_weights
from hsm_rs._kernel.sdp import relate
from hsm_rs._kernel.survey import Survey, survey
from hsm_rs._kernel.value_maps import Fineness, ValueMap, choose_map
from hsm_rs._runtime import job, serial_blas
from hsm_rs._targets import Targets, check_targets


class Related(NamedTuple):
    """R, with the affinity and the gamma that gave it if Eq. 7 did."""

    R: np.ndarray
    A: np.ndarray | None = None
    gamma: np.ndarray | None = None


def learning_view(
    run: _core.Job,
    x: Features,
    p: Exponent,
    targets: Targets,
    n_components: int | None = None,
    centre: bool = True,
) -> tuple[Survey, ValueMap]:
    """Inspect the features, and return the findings with the map through which they are learned."""
    found = survey(run, x, p, targets, centre=centre)
    phi = choose_map(
        run, x, p, found.weights, Fineness.for_learning(x.width, found.bulk), n_components
    )
    return found, phi.relative_to(found.origin)


@dataclass(frozen=True)
class RelationshipChoice:
    """The arguments `relationship`, `gamma` (None for "auto") and the penalty, validated."""

    kind: str
    given: np.ndarray | None
    gamma: float | None
    penalty: str

    @classmethod
    def check(
        cls, relationship: ArrayLike, kinds: Sequence[str], gamma: float | str, penalty: str
    ) -> RelationshipChoice:
        value = number_or_auto("gamma", gamma)
        check_choice("relationship_penalty", penalty, PENALTIES)
        if relationship is None or isinstance(relationship, str):
            check_choice("relationship", relationship, kinds, ", or an array")
            return cls(str(relationship), None, value, penalty)
        return cls("given", _check_matrix(relationship, "per_class" in kinds), value, penalty)

    @property
    def needs_labels(self) -> bool:
        return self.kind in ("shared", "weighted", "per_class")

    @property
    def flat_regions(self) -> int | None:
        """N for flat input: R's size, or 1 where N does not matter."""
        if self.given is not None:
            return self.given.shape[-1]
        return 1 if self.kind == "identity" else None

    def fixed(self, x: Features) -> np.ndarray:
        """Return the user's R, or else the identity."""
        if self.given is None:
            return np.eye(x.shape[1])
        if self.given.shape[-1] != x.shape[1]:
            raise ValueError(
                f"relationship has shape {self.given.shape}, but X has {x.shape[1]} regions."
            )
        return self.given

    def learn(
        self, run: _core.Job, x: Features, found: Survey, phi: ValueMap, targets: Targets
    ) -> Related:
        """Solve Eq. 7, given the results of `learning_view`."""
        tame = replace(targets, weights=targets.weights * (found.weights > 0))
        A = affinity(run, x, phi, tame, per_class=self.kind == "per_class")
        R, gamma = relate(A, self.gamma, self.penalty)
        if self.kind == "weighted":
            R = R * pair_weights(run, x, phi, tame, A)
        return Related(R, A, gamma)


def root_of(R: np.ndarray) -> np.ndarray:
    """Return the symmetric M with M M = R."""
    eigenvalues, vectors = np.linalg.eigh(R)
    return (vectors * np.sqrt(eigenvalues.clip(0))) @ vectors.T


def _check_matrix(relationship: ArrayLike, allow_stack: bool) -> np.ndarray:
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


def _variation(matrices: np.ndarray) -> float:
    mean = matrices.mean(axis=0)
    deviation = np.linalg.norm(matrices - mean, axis=(1, 2)).mean()
    return float(deviation / np.linalg.norm(mean)) if deviation else 0.0


def relationship_stability(
    X: FeatureInput,
    y: ArrayLike,
    *,
    kernel: str = "chi2",
    p: float | None = None,
    gamma: float | str = "auto",
    penalty: str = "l2",
    n_subsets: int = 5,
    fraction: float = 0.1,
    n_regions: int | None = None,
    random_state: Seed = None,
    n_jobs: int | None = -1,
) -> tuple[float, float]:
    """Measure how much A and R vary between random subsets of the images (Eq. 8).

    Parameters
    ----------
    X : array of shape (n, N, d), RegionFeatures, or flat with `n_regions`
        Region features.
    y : array of shape (n,), or 0/1 array of shape (n, C)
        The classes, or a column for each label.
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}, default="chi2"
        How two regions are compared: by 2ab / (a + b), min(a, b), sqrt(ab), ab, or a power mean.
        All but "linear" refuse negative values.
    p : float <= 0, optional
        The exponent of "power_mean".
    n_regions : int, optional
        N, for flat input of shape (n, N * d).
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.
    gamma : float or "auto", default="auto"
        How strongly R is held to the identity. "auto" suits the scale of the features.
    penalty : {"l2", "l1"}, default="l2"
        What gamma multiplies: the squares of R, or its absolute values.
    n_subsets : int, default=5
        How many subsets are drawn.
    fraction : float, default=0.1
        The share of each class in a subset, rounded up.
    random_state : int, RandomState or None, default=None
        Seeds the random draws; None gives new ones each time.

    Returns
    -------
    s_A, s_R : float
        The mean distance from the mean matrix, relative to its norm. s_R leaves out the diagonal.
    """
    exponent = kernel_exponent(kernel, p)
    choice = RelationshipChoice.check("shared", ["shared"], gamma, penalty)
    check_number("fraction", fraction, most=1)
    x = check_features(X, signed=exponent is None, n_regions=n_regions, n_jobs=n_jobs)
    targets = check_targets(y, len(x))
    run = job(n_jobs)
    random = check_random_state(random_state)
    found, phi = learning_view(run, x, exponent, targets)
    results = []
    for _ in range(check_count("n_subsets", n_subsets, least=2)):
        chosen = np.zeros(len(x))
        for group in range(targets.n_groups):
            rows = random.permutation(np.flatnonzero(targets.groups == group))
            chosen[rows[: int(np.ceil(fraction * len(rows) - 1e-9))]] = 1
        results.append(choice.learn(run, x, found, phi, replace(targets, weights=chosen))[:2])
    R, A = np.array(results).swapaxes(0, 1)
    return _variation(A), _variation(R - np.eye(x.shape[1]))
