"""The folds of a cross-validation: from whatever scikit-learn takes as `cv`, or our own."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, check_cv

from hsm_rs._checks import check_count
from hsm_rs._features import Features
from hsm_rs._targets import Targets

type Folds = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None

#: Few images go in more folds, since a model of fewer still would be much worse than the real one.
_FOLDS, _FOLDS_OF_FEW, _FEW = 5, 10, 500
#: So many held-out images are enough to calibrate on.
_ENOUGH = 5000


def _dealt(rows: np.ndarray, targets: Targets, count: int, seed: int) -> list[np.ndarray]:
    """Deal `rows` out in order of class, which stratifies however small a class is."""
    rows = np.random.default_rng(seed).permutation(rows)
    rows = rows[np.argsort(targets.groups[rows], kind="stable")]
    return [rows[k::count] for k in range(min(count, len(rows)))]


def held_out_folds(
    x: Features, targets: Targets, seed: int, costly: bool = False
) -> list[np.ndarray]:
    """Return sets of rows to leave out in turn: all rows between them or, of many, a sample.

    Copies of an image leave together. The only image of a class stays. If each fold is
    `costly`, there are few.
    """
    weighted = np.flatnonzero(targets.weights)
    _, first, copy_of = np.unique(x.marks()[weighted], return_index=True, return_inverse=True)
    originals = weighted[first][copy_of]
    rows = np.unique(originals)
    is_few = len(rows) <= _FEW and not costly
    count = _FOLDS_OF_FEW if is_few else max(_FOLDS, len(rows) // _ENOUGH)
    if not targets.is_multilabel:
        sizes = np.bincount(targets.groups[rows])
        has_company = sizes[targets.groups] > 1
        rows = np.extract(has_company[rows], rows)
        # A fold that took from only some classes would make just those rarer, and so less likely.
        count = min(count, int(sizes.max()))
    folds = _dealt(rows, targets, count, seed) if len(rows) > 1 else []
    wanted = -(-_ENOUGH * len(folds) // max(len(rows), 1))
    return [weighted[np.isin(originals, fold)] for fold in folds[:wanted]]


def make_folds(
    cv: Folds, targets: Targets, groups: ArrayLike | None, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the numbers of each fold's training and test images."""
    rows = np.arange(len(targets.groups))
    if cv is None or isinstance(cv, Integral):
        count = check_count("cv", 5 if cv is None else cv, least=2)
        if groups is None:
            weighted = np.flatnonzero(targets.weights)
            tests = _dealt(weighted, targets, count, seed)
            return [(np.setdiff1d(weighted, test), test) for test in tests]
        cv = StratifiedGroupKFold(count)
    pairs = list(check_cv(cv).split(rows[:, None], targets.groups, groups))
    try:
        folds = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
    except IndexError as error:
        raise ValueError(f"cv must give numbers or masks of {len(rows)} rows: {error}.") from None
    if not folds or not all(targets.weights[side].any() for fold in folds for side in fold):
        raise ValueError("cv gives no fold, or one with no weighted image to train or test on.")
    return folds
