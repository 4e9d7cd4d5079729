"""From labels and weights to binary problems, one against the rest."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hsm_rs._checks import check_choice, real_array
from hsm_rs._targets import Targets

ClassWeight = Mapping[Hashable, float] | str | None


@dataclass(frozen=True)
class Problems:
    """Arrays have a row for each problem and a column for each image; `costs` may have one row."""

    positive: np.ndarray
    #: Sample weights times class weights.
    costs: np.ndarray
    #: The signed dual variables to start from.
    start: np.ndarray | sparse.csr_array | None = None
    #: The primal solver's own vectors, which it prefers to start from.
    vectors: np.ndarray | None = None

    @classmethod
    def of(cls, targets: Targets, class_weight: ClassWeight, per_class: bool = False) -> Problems:
        """Two classes need only one problem, unless each has its own R."""
        positive = targets.membership()
        costs = _class_factors(targets, positive, class_weight) * targets.weights
        binary = len(positive) == 2 and not targets.is_multilabel and not per_class
        return cls(positive[1:] if binary else positive, costs)

    def __len__(self) -> int:
        return len(self.positive)

    def without(self, images: np.ndarray) -> Problems:
        costs = self.costs.copy()
        costs[:, images] = 0
        return replace(self, costs=costs)

    def __getitem__(self, rows: slice | np.ndarray) -> Problems:
        costs = self.costs[rows] if len(self.costs) > 1 else self.costs
        start, vectors = (
            None if part is None else part[rows] for part in (self.start, self.vectors)
        )
        return Problems(self.positive[rows], costs, start, vectors)


def balanced(counts: np.ndarray) -> np.ndarray:
    """Return the factors that give every class that occurs the same total weight."""
    return counts.sum() / np.count_nonzero(counts) / np.where(counts > 0, counts, np.inf)


def _listed(class_weight: Mapping[Hashable, float], classes: list[Hashable]) -> np.ndarray:
    unknown = [label for label in class_weight if label not in classes]
    if unknown and any(label not in class_weight for label in classes):
        raise ValueError(f"class_weight names {unknown}, which are not among the classes of y.")
    factors = real_array("class_weight", [class_weight.get(label, 1.0) for label in classes])
    if factors.min() < 0:
        raise ValueError("class_weight must not be negative.")
    return factors


def _class_factors(targets: Targets, positive: np.ndarray, class_weight: ClassWeight) -> np.ndarray:
    if isinstance(class_weight, Mapping):
        factors = _listed(class_weight, targets.classes.tolist())
        if not targets.is_multilabel:
            return factors[None, targets.groups]
        return np.where(positive, factors[:, None], 1.0)
    check_choice("class_weight", class_weight, ["balanced", None], ", or a dict")
    if class_weight is None:
        return np.ones((1, 1))
    if not targets.is_multilabel:
        return balanced(targets.group_weights())[None, targets.groups]
    # Each label is balanced against its absence.
    rows = positive.astype(np.intp)
    return np.array([balanced(np.bincount(row, targets.weights, 2))[row] for row in rows])
