"""Choosing gamma and C by cross-validation, for the price of a few fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.model_selection import check_cv

from hsm_rs import _core
from hsm_rs._checks import check_choice, check_count, check_number, is_auto
from hsm_rs._regions import Regions
from hsm_rs._runtime import available_memory, job, progress_bar
from hsm_rs._targets import Targets, check_targets
from hsm_rs.kernel.affinity import affinity
from hsm_rs.kernel.expansion import ValueMap
from hsm_rs.kernel.sdp import automatic_gamma, relate, unconstrained
from hsm_rs.metrics import mean_average_precision, mean_class_accuracy
from hsm_rs.svm.base import BaseHSMClassifier
from hsm_rs.svm.stores import Expansion, GramStore, Store, build_store
from hsm_rs.svm.training import Centring, Settings, descend

#: The automatic grids, as multiples of the automatic gamma and C.
_GAMMAS = (4.0, 2.0, 1.0, 0.5, 0.25)
_CS = (0.1, 1.0, 10.0)


def _grid(name: str, values: Any, automatic: tuple[float, ...]) -> np.ndarray:
    if is_auto(values):
        return np.array(automatic)
    if np.ndim(values) != 1 or not (len(values) or name == "gammas"):
        raise ValueError(f'{name} must be "auto" or a list of positive numbers; got {values!r}.')
    return np.array([check_number(f"Each of {name}", value) for value in values])


def _quality(scores: np.ndarray, targets: Targets, rows: np.ndarray) -> float:
    """Return the mean per-class accuracy, or the mean average precision, of (C, rows) scores."""
    weights, groups = targets.weights[rows], targets.groups[rows]
    if targets.label_sets is not None:
        truth = targets.label_sets[groups]
        known = (weights @ truth).any()
        return mean_average_precision(truth, scores.T, weights=weights[:, None]) if known else 0.0
    predicted = scores[0] > 0 if len(scores) == 1 else scores.argmax(axis=0)
    return mean_class_accuracy(groups, predicted, weights)


@dataclass(eq=False, repr=False, kw_only=True)
class HSMClassifierCV(BaseHSMClassifier):
    """`HSMClassifier` with gamma and C chosen by cross-validation. R = I is always a candidate.

    Each fold learns R from its own training labels. While R's PSD constraint is inactive the Gram
    matrix is linear in 1 / gamma, so a fold builds one for the whole grid. The criterion is mean
    per-class accuracy, or mean average precision with several labels.

    Parameters
    ----------
    gammas : list of float, or "auto" for 4, 2, 1, 1/2 and 1/4 times the automatic gamma
        An empty list leaves R = I alone.
    Cs : list of float, or "auto" for 0.1, 1 and 10 times the automatic C
    cv : int, scikit-learn splitter, or list of (train, test) rows
        A number gives shuffled folds, stratified by class.
    **others
        As in `HSMClassifier`, without `relationship`, `gamma`, `C` and `warm_start`.

    Attributes
    ----------
    gamma_ : float
        Infinity if R = I won.
    gammas_, Cs_ : ndarray
        The grids, at the scale of all training images. `gammas_` starts with infinity.
    cv_scores_ : ndarray of shape (len(gammas_), len(Cs_), n_folds)
    best_score_ : float
    **others
        As in `HSMClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((40, 4, 8))
    >>> y = np.arange(40) % 2
    >>> X[y == 1, :, 0] += 1
    >>> HSMClassifierCV(cv=4).fit(X, y).cv_scores_.shape
    (6, 3, 4)
    """

    gammas: Sequence[float] | str = "auto"
    Cs: Sequence[float] | str = "auto"
    cv: Any = 5

    def _folds(self, targets: Targets, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        rows = np.flatnonzero(targets.weights)
        if not isinstance(self.cv, Integral):
            return list(check_cv(self.cv).split(targets.groups[:, None], targets.groups))
        count = min(check_count("cv", self.cv, least=2), len(rows))
        # Dealing the images out in order of class stratifies, however small a class is.
        rows = np.random.default_rng(seed).permutation(rows)
        rows = rows[np.argsort(targets.groups[rows], kind="stable")]
        return [(np.delete(rows, np.s_[k::count]), rows[k::count]) for k in range(count)]

    def _gammas(self, A: np.ndarray, grid: np.ndarray) -> np.ndarray:
        unit = automatic_gamma(A, self.relationship_penalty) if is_auto(self.gammas) else 1.0
        return np.array([np.inf, *(unit * grid)])

    def _with_C(self, settings: Settings, value: float) -> Settings:
        return replace(settings, C_factor=value) if is_auto(self.Cs) else replace(settings, C=value)

    def _relate(self, A: np.ndarray, gamma: float) -> np.ndarray:
        return np.eye(len(A)) if gamma == np.inf else relate(A, gamma, self.relationship_penalty)[0]

    def _stores(
        self,
        run: _core.Job,
        x: Regions,
        expansion: Expansion,
        spm: Store,
        A: np.ndarray,
        gammas: np.ndarray,
    ) -> Iterator[Store]:
        """Yield the store for each gamma. All span every image, so they score the held-out too."""
        kind, slope = "gram" if isinstance(spm, GramStore) else "stream", None
        linear = isinstance(spm, GramStore) and self.relationship_penalty == "l2"
        unit, off_diagonal = np.abs(A).max() or 1.0, np.diag(A.diagonal()) - A
        for gamma in gammas:
            if gamma == np.inf:
                yield spm
            elif linear and unconstrained(A, gamma) is not None:
                assert isinstance(spm, GramStore)
                slope = slope or GramStore.build(run, x, expansion, off_diagonal / unit)
                matrix = slope.matrix * np.float32(unit / (2 * gamma))
                matrix += spm.matrix
                yield replace(spm, matrix=matrix)
            else:
                yield build_store(run, kind, x, expansion, self._relate(A, gamma))

    def _search(
        self,
        x: Regions,
        expansion: Expansion,
        phi: ValueMap,
        targets: Targets,
        grids: tuple[np.ndarray, np.ndarray],
        settings: Settings,
    ) -> np.ndarray:
        """Return the quality of each (gamma, C, fold)."""
        run, folds = job(self.n_jobs), self._folds(targets, settings.seed)
        shape = (len(grids[0]) + 1, len(grids[1]), len(folds))
        n_problems = len(targets.classes) * shape[0] * shape[1]
        kind = self._store_kind(x, expansion, np.ones((x.shape[1],) * 2), n_problems)
        crowded = 17 * len(x) ** 2 > available_memory()  # the search holds up to four Gram matrices
        if crowded and self.store == "auto" and self.solver != "exact":
            kind = "stream"
        rough = replace(settings, tol=max(settings.tol, 0.01))
        spm, qualities = build_store(run, kind, x, expansion, np.eye(x.shape[1])), np.zeros(shape)
        for k, (train, test) in enumerate(progress_bar("Folds", self.verbose, iterable=folds)):
            # Held-out images have no weight, so their labels reach neither R nor the SVMs.
            fold = replace(targets, weights=targets.weights * np.bincount(train, minlength=len(x)))
            if not (fold.weights.any() and targets.weights[test].any()):
                raise ValueError("cv gives a fold with no weighted image to train or test on.")
            labels = self._labels(fold, per_class=False)
            A = affinity(x, phi, fold, per_class=False, centre=True, n_jobs=self.n_jobs)
            starts: dict[int, np.ndarray] = {}
            stores = self._stores(run, x, expansion, spm, A, self._gammas(A, grids[0]))
            for g, store in enumerate(stores):
                centring = Centring.of(run, store, fold.weights, settings.fit_intercept)
                for c, C in enumerate(grids[1]):
                    warmed = replace(labels, start=starts.get(c))
                    solution = descend(run, store, centring, warmed, self._with_C(rough, C))
                    if not solution.diverged.any():
                        starts[c] = solution.dual
                        scores = store.scores(run, solution.coefficients)[:, test]
                        scores += solution.intercept[:, None]
                        qualities[g, c, k] = _quality(scores, targets, test)
        return qualities

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search the grid, then fit on all images. Arguments are as in `HSMClassifier.fit`."""
        check_choice("relationship_penalty", self.relationship_penalty, ["l2", "l1"])
        grids = _grid("gammas", self.gammas, _GAMMAS), _grid("Cs", self.Cs, _CS)
        settings = self._settings(None)
        with self._all_or_nothing():
            x = self._check_training_input(X, None)
            targets = check_targets(y, len(x), sample_weight)
            expansion, phi = self._expansions(x, targets.weights)
            self.cv_scores_ = self._search(x, expansion, phi, targets, grids, settings)
            means = self.cv_scores_.mean(axis=2)
            g, c = np.unravel_index(means.argmax(), means.shape)
            self.A_ = affinity(x, phi, targets, per_class=False, centre=True, n_jobs=self.n_jobs)
            self.gammas_ = self._gammas(self.A_, grids[0])
            self.gamma_, self.best_score_ = float(self.gammas_[g]), float(means[g, c])
            chosen = self._with_C(settings, grids[1][c])
            R, labels = self._relate(self.A_, self.gamma_), self._labels(targets, per_class=False)
            self._fit_final(x, (expansion, phi), R, targets, labels, chosen)
            self.Cs_ = grids[1] * (self.C_ / grids[1][c])
        return self
