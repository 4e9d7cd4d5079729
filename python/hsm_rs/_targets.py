"""Labels and sample weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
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

    @property
    def n_groups(self) -> int:
        return len(self.classes if self.label_sets is None else self.label_sets)

    def membership(self) -> np.ndarray:
        """Return which images have each label, as (classes, n) booleans."""
        if self.label_sets is None:
            return self.groups == np.arange(len(self.classes))[:, None]
        return np.ascontiguousarray(self.label_sets[self.groups].T)

    def group_weights(self) -> np.ndarray:
        return np.bincount(self.groups, self.weights, self.n_groups)


def _check_weights(sample_weight: Any, n: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n)
    weights = real_array("sample_weight", sample_weight)
    weights = np.full(n, weights) if weights.ndim == 0 else weights
    if weights.shape != (n,):
        raise ValueError(f"sample_weight must have shape ({n},), got {weights.shape}.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, and needs a weight that is not zero.")
    return weights


def check_targets(y: Any, n: int, sample_weight: Any = None) -> Targets:
    """Validate `n` labels, or an (n, C) 0/1 matrix."""
    if y is None:
        raise ValueError("Learning requires y to be passed, but the target y is None.")
    y = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if y.ndim not in (1, 2) or len(y) != n:
        raise ValueError(f"y must have shape ({n},) or ({n}, C) to match X, got {y.shape}.")
    weights = _check_weights(sample_weight, n)
    if y.ndim == 2 and y.shape[1] > 1:
        if not np.isin(y, (0, 1)).all():
            raise ValueError("A multi-label y must hold only 0 and 1, with a column a label.")
        label_sets, groups = np.unique(y.astype(bool), axis=0, return_inverse=True)
        targets = Targets(np.arange(y.shape[1]), groups.astype(np.uint32), label_sets, weights)
    else:
        if y.dtype.kind not in "biuUS" or y.ndim == 2:
            y = _check_unusual_labels(column_or_1d(y, warn=True))
        classes, groups = np.unique(y, return_inverse=True)
        targets = Targets(classes, groups.astype(np.uint32), None, weights)
    if np.count_nonzero(targets.group_weights()) < 2:
        raise ValueError(
            "y has only one class among the images with a weight; at least two are needed."
        )
    return targets


def _check_unusual_labels(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind == "O" and len({isinstance(label, str) for label in y}) > 1:
        raise ValueError("y mixes text with missing values or numbers. Give every image a label.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError("y contains NaN or infinity. Give every image a label.")
    check_classification_targets(y)
    return y
