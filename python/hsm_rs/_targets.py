"""Labels and sample weights."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from hsm_rs._checks import real_array


@dataclass(frozen=True)
class Targets:
    """Validated labels, with images grouped by class or, if multi-label, by set of labels."""

    classes: np.ndarray
    #: (n,) the group of each image.
    groups: np.ndarray
    #: (groups, classes) 0/1 if multi-label; None if each group is one class.
    label_sets: np.ndarray | None
    weights: np.ndarray
    #: The headings of a multi-label frame.
    names: list[str] | None = None

    @classmethod
    def unlabelled(cls, n: int) -> Targets:
        return cls(np.zeros(1), np.zeros(n, np.uint32), None, np.ones(n))

    @property
    def is_multilabel(self) -> bool:
        return self.label_sets is not None

    @property
    def n_groups(self) -> int:
        return len(self.classes if self.label_sets is None else self.label_sets)

    def __getitem__(self, rows: np.ndarray) -> Targets:
        """Select images. Label sets that none of them has are dropped."""
        part = replace(self, groups=self.groups[rows], weights=self.weights[rows])
        if self.label_sets is None:
            return part
        kept, groups = np.unique(part.groups, return_inverse=True)
        return replace(part, groups=groups.astype(np.uint32), label_sets=self.label_sets[kept])

    def membership(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return which of `rows` have each label, as (classes, rows) booleans."""
        groups = self.groups[rows]
        if self.label_sets is None:
            return groups == np.arange(len(self.classes))[:, None]
        return np.ascontiguousarray(self.label_sets[groups].T)

    def group_weights(self) -> np.ndarray:
        return np.bincount(self.groups, self.weights, self.n_groups)


def _check_weights(sample_weight: ArrayLike | None, n: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n)
    weights = real_array("sample_weight", sample_weight)
    weights = np.full(n, weights) if weights.ndim == 0 else weights
    if weights.shape != (n,):
        raise ValueError(f"sample_weight must have shape ({n},), got {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, and needs a weight that is not zero.")
    return weights


def check_targets(
    labels: ArrayLike | None, n: int, sample_weight: ArrayLike | None = None
) -> Targets:
    """Validate `n` labels, or an (n, C) 0/1 matrix."""
    if labels is None:
        raise ValueError("Learning requires y to be passed, but the target y is None.")
    y = sparse.csr_array(labels).toarray() if sparse.issparse(labels) else np.asarray(labels)
    if y.ndim not in (1, 2) or len(y) != n:
        raise ValueError(f"y must have shape ({n},) or ({n}, C) to match X, got {y.shape}.")
    weights = _check_weights(sample_weight, n)
    if y.ndim == 2 and y.shape[1] > 1:
        if not np.isin(y, (0, 1)).all():
            raise ValueError("A multi-label y must hold only 0 and 1, with a column a label.")
        label_sets, groups = np.unique(y.astype(bool), axis=0, return_inverse=True)
        names = [str(name) for name in getattr(labels, "columns", [])] or None
        groups = groups.astype(np.uint32)
        targets = Targets(np.arange(y.shape[1]), groups, label_sets, weights, names)
    else:
        if y.dtype.kind not in "biuUS" or y.ndim == 2:
            y = _check_unusual_labels(column_or_1d(y, warn=True))
        classes, groups = np.unique(y, return_inverse=True)
        targets = Targets(classes, groups.astype(np.uint32), None, weights)
    if np.count_nonzero(targets.group_weights()) < 2:
        raise ValueError("The training images are all of one class; at least two are needed.")
    return targets


def _check_unusual_labels(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "O" and len({isinstance(label, str) for label in y}) > 1:
        raise ValueError("y mixes text with missing values or numbers. Give every image a label.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError("y contains NaN or infinity. Give every image a label.")
    check_classification_targets(y)
    return y
