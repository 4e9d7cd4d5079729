"""The forms that scores take, and what those of held-out images say about a model."""

from dataclasses import dataclass

import numpy as np

from hsm_rs._metrics import mean_average_precision
from hsm_rs._schema import Saved
from hsm_rs._svm.problems import balanced
from hsm_rs._targets import Targets


def decision_values(of_svms: np.ndarray, multilabel: bool) -> np.ndarray:
    """Return (n, C) scores, or (n,) for two classes, from the (n, SVMs) scores of a model."""
    if multilabel or of_svms.shape[1] > 2:
        return of_svms
    return of_svms[:, 0] if of_svms.shape[1] == 1 else (of_svms[:, 1] - of_svms[:, 0]) / 2


def class_scores(values: np.ndarray) -> np.ndarray:
    """Return (n, C) scores, even from the one decision value of two classes."""
    return np.stack([-values, values], axis=1) if values.ndim == 1 else values


def quality(values: np.ndarray, test: Targets) -> float:
    """Return the mean per-class accuracy, or the mean average precision, of decision values."""
    if test.is_multilabel:
        truth = test.membership().T
        known = (test.weights @ truth).any()
        return mean_average_precision(truth, values, weights=test.weights[:, None]) if known else 0
    is_right = class_scores(values).argmax(axis=1) == test.groups
    weights = test.weights * balanced(test.group_weights())[test.groups]
    return float(weights[is_right].sum() / weights.sum())


@dataclass(frozen=True, eq=False)
class HeldOut(Saved):
    """Training images, as scored by SVMs that were trained without them.

    Attributes
    ----------
    rows : ndarray of shape (m,)
        Their places in the training set.
    scores : ndarray of shape (m, C), or (m,) for two classes
    score : float
        Their mean per-class accuracy, or with tags their mean average precision.
    """

    rows: np.ndarray
    scores: np.ndarray
    score: float
