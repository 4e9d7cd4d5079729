"""The folds of a cross-validation, from whatever scikit-learn takes as `cv`."""

from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, check_cv

from hsm_rs._checks import check_count
from hsm_rs._targets import Targets

Folds: TypeAlias = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None


def _dealt(targets: Targets, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Deal the images out in order of class, which stratifies however small a class is."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(targets.weights))
    rows = rows[np.argsort(targets.groups[rows], kind="stable")]
    count = min(count, len(rows))
    return [(np.delete(rows, np.s_[k::count]), rows[k::count]) for k in range(count)]


def make_folds(
    cv: Folds, targets: Targets, groups: ArrayLike | None, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the numbers of each fold's training and test images."""
    rows = np.arange(len(targets.groups))
    if cv is None or isinstance(cv, Integral):
        count = check_count("cv", 5 if cv is None else cv, least=2)
        if groups is None:
            return _dealt(targets, count, seed)
        cv = StratifiedGroupKFold(count)
    pairs = list(check_cv(cv).split(rows[:, None], targets.groups, groups))
    try:
        folds = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
    except IndexError as error:
        raise ValueError(f"cv must give numbers or masks of {len(rows)} rows: {error}.") from None
    if not folds or not all(targets.weights[side].any() for fold in folds for side in fold):
        raise ValueError("cv gives no fold, or one with no weighted image to train or test on.")
    return folds
