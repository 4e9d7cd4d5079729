"""Choosing gamma and C by cross-validation, for the price of a few fits."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from hsm_rs._checks import check_choice, check_number, is_auto
from hsm_rs._features import FeatureInput
from hsm_rs._kernel.affinity import affinity
from hsm_rs._kernel.names import PENALTIES
from hsm_rs._kernel.region_weights import pair_weights
from hsm_rs._kernel.sdp import automatic_gamma, relate, unconstrained
from hsm_rs._runtime import job, progress_bar, serial_blas
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs._svm.costs import ROUGH_SHARE
from hsm_rs._svm.descent import ROUGH_TOLERANCE, Settings, Store
from hsm_rs._svm.folds import Folds, make_folds
from hsm_rs._svm.problems import Problems
from hsm_rs._svm.scores import decision_values, quality
from hsm_rs._svm.stores import GramStore
from hsm_rs._svm.training import Trainer
from hsm_rs._targets import Targets, check_targets

#: The automatic grids, as multiples of the automatic gamma and C.
_GAMMAS = (4.0, 2.0, 1.0, 0.5, 0.25)
_CS = (0.1, 1.0, 10.0)


def _grid(name: str, values: Sequence[float] | str, automatic: tuple[float, ...]) -> np.ndarray:
    if is_auto(values):
        return np.array(automatic)
    if np.ndim(values) != 1 or not (len(values) or name == "gammas"):
        raise ValueError(f'{name} must be "auto" or a list of positive numbers; got {values!r}.')
    return np.array([check_number(name, value) for value in values])


@dataclass(eq=False, repr=False, kw_only=True)
class HSMClassifierCV(BaseHSMClassifier):
    """`HSMClassifier` with gamma and C chosen by cross-validation. R = I is always a candidate.

    Each fold learns R from its own training labels. While R's PSD constraint is inactive the Gram
    matrix is linear in 1 / gamma, so a fold builds one for the whole grid. The criterion is mean
    per-class accuracy, or mean average precision with several labels.

    Parameters
    ----------
    gammas : list of float or "auto", default="auto"
        The values of gamma to try. "auto" is 4, 2, 1, 1/2 and 1/4 times the automatic one. An empty
        list leaves R = I alone.
    Cs : list of float or "auto", default="auto"
        The values of C to try. "auto" is 0.1, 1 and 10 times the automatic one.
    cv : int, None, scikit-learn splitter, or list of (train, test) rows or masks, default=5
        A number gives shuffled folds, stratified by class; None is 5.
    relationship : {"shared", "weighted"}, default="shared"
        With "weighted" the regions keep their weights at every gamma, even in place of R = I.
    **others
        As in `HSMClassifier`, without `gamma`, `C` and `warm_start`.

    Attributes
    ----------
    gamma_ : float
        Infinity if R = I won.
    gammas_, Cs_ : ndarray
        The grids, at the scale of all training images. `gammas_` starts with infinity.
    cv_scores_ : ndarray of shape (len(gammas_), len(Cs_), n_folds)
        NaN, with a warning, where the solver diverged.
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
    cv: Folds = 5
    relationship: str = "shared"

    _STATE = (*BaseHSMClassifier._STATE, "gammas_", "Cs_", "cv_scores_", "best_score_")

    def _gammas(self, A: np.ndarray) -> np.ndarray:
        unit = automatic_gamma(A, self.relationship_penalty) if is_auto(self.gammas) else 1.0
        return np.array([np.inf, *(unit * _grid("gammas", self.gammas, _GAMMAS))])

    def _with_C(self, settings: Settings, value: float) -> Settings:
        return replace(settings, C_factor=value) if is_auto(self.Cs) else replace(settings, C=value)

    def _scales(self, trainer: Trainer, targets: Targets, A: np.ndarray) -> np.ndarray:
        """Return what multiplies each entry of Eq. 7's R."""
        if self.relationship == "shared":
            return np.ones_like(A)
        return pair_weights(job(self.n_jobs), trainer.x, trainer.phi, targets, A)

    def _stores(
        self, store_of: Callable[[np.ndarray], Store], diagonal: Store, A: np.ndarray
    ) -> Iterator[Store]:
        """Yield the store for each gamma. All span every image, so they score the held-out too."""
        linear = isinstance(diagonal, GramStore) and self.relationship_penalty == "l2"
        unit = np.abs(A).max() or 1.0
        slope = None
        for gamma in self._gammas(A):
            if gamma == np.inf:
                yield diagonal
            elif linear and unconstrained(A, gamma) is not None:
                slope = slope or store_of((np.diag(A.diagonal()) - A) / unit)
                assert isinstance(diagonal, GramStore) and isinstance(slope, GramStore)
                matrix = slope.matrix * np.float32(unit / (2 * gamma))
                matrix += diagonal.matrix
                yield replace(diagonal, matrix=matrix)
            else:
                yield store_of(relate(A, gamma, self.relationship_penalty)[0])

    def _search(
        self, trainer: Trainer, targets: Targets, groups: ArrayLike | None, Cs: np.ndarray
    ) -> np.ndarray:
        """Return the quality of each (gamma, C, fold)."""
        run = job(self.n_jobs)
        x = trainer.x
        folds = make_folds(self.cv, targets, groups, trainer.settings.seed)
        shape = (len(_grid("gammas", self.gammas, _GAMMAS)) + 1, len(Cs), len(folds))
        full = np.ones((x.shape[1],) * 2)
        solves = ROUGH_SHARE * shape[0] * shape[1]
        costs = trainer.store_costs(full, len(targets.classes), solves, matrices=4)
        kind = min(costs, key=costs.__getitem__)
        rough = replace(trainer.settings, tol=max(trainer.settings.tol, ROUGH_TOLERANCE))

        build = trainer.stores(kind, costs[kind] * len(folds))

        def scaled_store(scales: np.ndarray, R: np.ndarray) -> Store:
            return build(run, scales * R)

        diagonal = None
        qualities = np.full(shape, np.nan)
        unfinished = 0
        for k, (train, test) in enumerate(progress_bar("Folds", self.verbose, folds)):
            # Held-out images have no weight, so their labels reach neither R nor the SVMs.
            counts = np.bincount(train, minlength=len(x))
            fold = replace(targets, weights=targets.weights * counts)
            tame = replace(targets, weights=trainer.survey.weights * counts)
            problems = [Problems.of(fold, self.class_weight)] * len(Cs)
            A = affinity(run, x, trainer.phi, tame)
            store_of = partial(scaled_store, self._scales(trainer, tame, A))
            if diagonal is None or self.relationship == "weighted":  # weights come from the fold
                diagonal = store_of(np.eye(len(A)))
            for g, store in enumerate(self._stores(store_of, diagonal, A)):
                solver = store.solver(run, tame.weights, rough.fit_intercept)
                for c, C in enumerate(Cs):
                    solved = solver.solve(run, problems[c], self._with_C(rough, C), test)
                    unfinished += not solved.converged.all()
                    if not solved.diverged.any():
                        problems[c] = solved.as_start(problems[c])
                        qualities[g, c, k] = quality(
                            decision_values(solved.scores.T, targets.is_multilabel), targets[test]
                        )
        if unfinished:
            warnings.warn(
                f"{unfinished} of the search's {qualities.size} fits did not converge, and "
                f"{np.isnan(qualities).sum()} of those diverged and score NaN in cv_scores_. Raise "
                "max_iter, or lower the largest C.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return qualities

    def fit(
        self,
        X: FeatureInput,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Search the grid, then fit on all images.

        X, y and `sample_weight` are as in `HSMClassifier.fit`. `groups`, of shape (n,), goes to the
        splitter; if `cv` is a number, each group is kept within one fold.
        """
        check_choice("relationship_penalty", self.relationship_penalty, PENALTIES)
        check_choice("relationship", self.relationship, ["shared", "weighted"])
        Cs = _grid("Cs", self.Cs, _CS)
        with self._all_or_nothing(), serial_blas():
            settings = self._settings(None if is_auto(self.Cs) else Cs[0])
            x = self._check_fit_input(X)
            targets = check_targets(y, len(x), sample_weight)
            trainer = self._trainer(x, targets, settings)
            self.cv_scores_ = self._search(trainer, targets, groups, Cs)
            means = self.cv_scores_.mean(axis=2)
            g, c = np.unravel_index(np.nan_to_num(means, nan=-1).argmax(), means.shape)
            self.best_score_ = float(means[g, c])

            tame = replace(targets, weights=trainer.survey.weights)
            self.A_ = affinity(job(self.n_jobs), x, trainer.phi, tame)
            self.gammas_ = self._gammas(self.A_)
            self.gamma_ = float(self.gammas_[g])
            R, _ = relate(self.A_, self.gamma_, self.relationship_penalty)
            R *= self._scales(trainer, tame, self.A_)
            chosen = replace(trainer, settings=self._with_C(trainer.settings, Cs[c]))
            self._train(chosen, R, Problems.of(targets, self.class_weight), targets)
            self.Cs_ = Cs * (self.C_ / Cs[c])
        return self
