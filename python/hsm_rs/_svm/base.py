"""What `HSMClassifier` and `HSMClassifierCV` share: arguments, fitted attributes and prediction."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from hsm_rs._checks import Seed, check_choice, check_count, check_number, count_or_auto
from hsm_rs._errors import InputError, Option
from hsm_rs._estimator import RegionEstimator
from hsm_rs._features import FeatureInput, Features
from hsm_rs._kernel import value_maps
from hsm_rs._kernel.additive import kernel_exponent
from hsm_rs._kernel.exact import gram
from hsm_rs._kernel.names import MAP_METHODS
from hsm_rs._kernel.relationship import learning_view
from hsm_rs._runtime import cluster, job, thread_count
from hsm_rs._svm.calibration import Calibration, Softmax, TagOdds
from hsm_rs._svm.costs import CYCLES_A_SECOND
from hsm_rs._svm.descent import Settings, coefficients_of
from hsm_rs._svm.folds import held_out_folds
from hsm_rs._svm.kernels import ExactKernel, Kernel, MappedKernel
from hsm_rs._svm.models import DualModel, Model, PrimalModel
from hsm_rs._svm.names import LOSSES, SOLVERS, STORES
from hsm_rs._svm.problems import ClassWeight, Problems
from hsm_rs._svm.scores import HeldOut, class_scores, decision_values, quality
from hsm_rs._svm.training import Trainer
from hsm_rs._targets import Targets

#: Returns the R that is learned without the labels of some rows.
Relearn = Callable[[np.ndarray], np.ndarray]


@dataclass(eq=False, repr=False)
class BaseHSMClassifier(ClassifierMixin, RegionEstimator):
    kernel: str = "chi2"
    _: KW_ONLY
    p: float | None = None
    relationship_penalty: str = "l2"
    loss: str = "squared_hinge"
    solver: str = "auto"
    store: str = "auto"
    n_components: int | str = "auto"
    method: str = "fitted"
    degree: int = 2
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    probability: bool = False
    n_regions: int | None = None
    tol: float = 1e-3
    max_iter: int = 1000
    random_state: Seed = None
    n_jobs: int | None = -1
    verbose: int = False

    _STATE: ClassVar[tuple[str, ...]] = (
        *RegionEstimator._STATE,
        *("model_", "classes_", "multilabel_", "label_names_", "R_", "A_", "gamma_", "C_"),
        *("alpha_", "mean_weights_", "intercept_", "n_iter_", "dual_gap_", "store_"),
        *("held_out_", "calibration_"),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _settings(self, C: float | None) -> Settings:
        """Validate the solver's arguments."""
        kernel_exponent(self.kernel, self.p)
        check_choice("loss", self.loss, LOSSES)
        check_choice("solver", self.solver, SOLVERS)
        check_choice("store", self.store, STORES)
        check_choice("method", self.method, MAP_METHODS)
        check_count("degree", self.degree, least=0, most=15)
        if self.solver == "exact" and self.store in ("stream", "primal"):
            exact, other = Option("solver", "exact"), Option("solver", "sl")
            raise InputError(exact, " needs the Gram matrix. Use ", other, " to stream.")
        # The seed only orders the visits, so there is no reason for two fits to differ.
        random = None if self.random_state is None else check_random_state(self.random_state)
        return Settings(
            C=C,
            squared=self.loss == "squared_hinge",
            fit_intercept=bool(self.fit_intercept),
            store="gram" if self.solver == "exact" else self.store,
            tol=check_number("tol", self.tol, zero=True),
            max_iter=check_count("max_iter", self.max_iter),
            seed=0 if random is None else int(random.randint(2**31)),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _trainer(self, x: Features, targets: Targets, settings: Settings) -> Trainer:
        """Inspect the features, and choose the kernel that the solver sees."""
        run = job(self.n_jobs)
        p = kernel_exponent(self.kernel, self.p)
        count = count_or_auto("n_components", self.n_components, most=16)
        found, phi = learning_view(run, x, p, targets, count, centre=settings.fit_intercept)
        u = v = phi
        if p is not None and phi.table is not None:  # the other two kernels' maps are exact
            if self.solver == "ga":
                u, v = value_maps.regression_maps(run, x, p, found.weights, self.degree)
                u, v = u.relative_to(found.origin), v.relative_to(found.origin)
            elif self.method == "fourier":
                u = v = value_maps.fourier_map(phi.scale, p, count).relative_to(found.origin)
        kernel: Kernel = MappedKernel(u, v, rounded=found.even)
        if self.solver == "exact" and phi.table is not None:
            kernel = ExactKernel(p, found.origin)
        return Trainer(x, found, phi, kernel, replace(settings, inflation=found.inflation))

    def _train(
        self,
        trainer: Trainer,
        R: np.ndarray,
        problems: Problems,
        targets: Targets,
        relearn: Relearn | None = None,
    ) -> None:
        """Train under R, and keep the result. With `relearn`, each fold gets an R of its own."""
        folds = []
        if self.probability or targets.is_multilabel:
            folds = held_out_folds(trainer.x, targets, trainer.settings.seed, bool(relearn))
        result = replace(trainer, folds=() if relearn else folds).train(R, problems)
        solution = result.solution
        scores = solution.held_out
        if relearn and folds:
            scores = np.hstack([trainer.score_without(f, relearn(f), problems) for f in folds])
        self._calibrate(folds, scores.T, targets)
        self.model_: Model = result.model
        if self.probability and isinstance(result.model, PrimalModel):  # for `evidence`
            run = job(self.n_jobs)
            self.model_ = result.model.with_mean_of(run, trainer.x, trainer.survey.weights)
        self.store_ = result.store
        self.classes_ = targets.classes
        self.label_names_ = targets.names
        self.multilabel_ = targets.is_multilabel
        self.R_ = R
        self.C_ = solution.C.copy() if R.ndim == 3 else float(solution.C[0])
        self.n_iter_ = int(solution.passes.max())
        self.dual_gap_ = float(solution.gap.max())
        self.alpha_ = solution.alpha
        self.mean_weights_ = trainer.mean_weights
        self.intercept_ = solution.bias
        if trainer.survey.origin is not None:  # the model's scores are relative to it
            run = job(self.n_jobs)
            p = kernel_exponent(self.kernel, self.p)
            origin = Features.trusted(trainer.survey.origin[None])
            each_R = R.reshape(-1, *R.shape[-2:])
            K = np.vstack([gram(run, p, one, origin, trainer.x, np.float64) for one in each_R])
            if self.mean_weights_ is not None:  # centring K is as good as centring the coefficients
                K -= np.average(K, axis=1, weights=self.mean_weights_, keepdims=True)
            self.intercept_ = solution.bias - (solution.alpha * K).sum(axis=1)

    def _calibrate(self, folds: Sequence[np.ndarray], scores: np.ndarray, targets: Targets) -> None:
        """Learn from the SVMs' (m, SVMs) held-out scores, if there are any."""
        self.held_out_: HeldOut | None = None
        self.calibration_: Calibration | None = None
        kind = TagOdds if targets.is_multilabel else Softmax
        if folds:
            rows = np.concatenate(folds)
            held = targets[rows]
            values = decision_values(scores, targets.is_multilabel)
            self.held_out_ = HeldOut(rows, values.astype(np.float32), quality(values, held))
            self.calibration_ = kind.fit(class_scores(values), held.membership().T, held.weights)
        elif self.probability:
            self.calibration_ = kind.usual(len(targets.classes))

    def _coefficients(self) -> np.ndarray:
        return coefficients_of(self.alpha_, self.mean_weights_)

    @property
    def names(self) -> list[Hashable]:
        """What each column of the scores stands for: a class, or a tag's name or number."""
        return list(self.label_names_ or self.classes_.tolist())

    @property
    def support_(self) -> np.ndarray:
        """The training images that have a coefficient in any SVM."""
        return np.flatnonzero(self._coefficients().any(axis=0))

    @property
    def dual_coef_(self) -> np.ndarray:
        """Each SVM's factor of K(x, x_i), for the training images `support_`."""
        return self._coefficients()[:, self.support_]

    def decision_function(self, X: FeatureInput) -> np.ndarray:
        """Return the (n, C) scores; for two classes (n,), positive for the second."""
        x = self._check_input(X, "model_")
        model = self.model_
        parts = [x]
        if isinstance(model, DualModel):  # any other scores rows faster than they can be sent
            support = Features.trusted(model.support)
            seconds = 2 * ExactKernel.cycles(len(support), x, model.R) / CYCLES_A_SECOND
            if cluster.worth_sharing(seconds, len(x), support.nbytes, thread_count(self.n_jobs)):
                parts = [x[rows] for rows in cluster.shards(len(x))]
        scores = list(cluster.map_shards(partial(_scores, model, self.n_jobs), parts))
        values = scores[0] if len(scores) == 1 else np.concatenate(scores)
        return decision_values(values, self.multilabel_)

    def _terms(self, X: FeatureInput, column: int) -> np.ndarray:
        """Return the model's `terms` for the score of one class."""
        x = self._check_input(X, "model_")
        svms = np.eye(len(self.model_.bias))
        factors = class_scores(decision_values(svms, self.multilabel_))[:, column]
        used = np.flatnonzero(factors).tolist()
        return np.sum(
            [factors[c] * self.model_.terms(job(self.n_jobs), x, c) for c in used], axis=0
        )

    def predict(self, X: FeatureInput) -> np.ndarray:
        """Return each image's class, or an (n, C) 0/1 matrix after a multi-label fit."""
        return self.decide(self.decision_function(X))

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Return what `predict` would, from the result of `decision_function`."""
        if isinstance(self.calibration_, TagOdds):
            return self.calibration_.tags(scores).astype(int)
        if self.multilabel_:
            return (scores > 0).astype(int)
        return self.classes_[class_scores(scores).argmax(axis=1)]

    def ranked(self, scores: np.ndarray) -> np.ndarray:
        """Return each image's (C,) columns of `scores`, the likeliest class or tag first."""
        by_odds = isinstance(self.calibration_, TagOdds)
        values = self.calibrate(scores) if by_odds else class_scores(scores)
        return np.argsort(-values, axis=1, kind="stable")

    def _has_probabilities(self) -> bool:
        if not self.probability:
            raise AttributeError("predict_proba needs probability=True.")
        return True

    @available_if(_has_probabilities)
    def predict_proba(self, X: FeatureInput) -> np.ndarray:
        """Return (n, C) probabilities of the classes or tags. The predicted class's is largest."""
        return self.calibrate(self.decision_function(X))

    def calibrate(self, scores: np.ndarray) -> np.ndarray:
        """Return what `predict_proba` would, from the scores of `decision_function` or `locate`."""
        return self._require_calibration().probabilities(class_scores(scores))

    def _require_calibration(self) -> Calibration:
        if self.calibration_ is None:
            raise ValueError("This model was trained without probabilities. Train it again.")
        return self.calibration_


def _scores(model: Model, n_jobs: int | None, x: Features) -> np.ndarray:
    return model.scores(job(n_jobs), x)
