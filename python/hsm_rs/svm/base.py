"""What `HSMClassifier` and `HSMClassifierCV` share: arguments, the final fit and prediction."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from hsm_rs._checks import check_choice, check_count, check_number, is_auto, real_array
from hsm_rs._cluster import map_shards, shards
from hsm_rs._estimator import RegionEstimator
from hsm_rs._regions import Regions
from hsm_rs._runtime import batches, job, serial_blas
from hsm_rs._targets import Targets
from hsm_rs.kernel import expansion as maps
from hsm_rs.kernel.additive import kernel_exponent
from hsm_rs.kernel.exact import gram
from hsm_rs.svm.stores import Expansion, choose_store, mix, scores, weighted_sums
from hsm_rs.svm.training import Labels, Settings, Solution, train


def _common_offset(x: Regions) -> np.ndarray | None:
    """Return the mean of the first images, if it dwarfs their spread and would drown float32."""
    if x.pattern is not None:
        return None
    sample = x.values[:8].astype(np.float64)
    mean = sample.mean(axis=0)
    return mean if np.square(mean).sum() > 100 * sample.var(axis=0).sum() > 0 else None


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
    class_weight: dict[Any, float] | str | None = None
    n_regions: int | None = None
    tol: float = 1e-3
    max_iter: int = 1000
    random_state: Any = None
    n_jobs: int | None = -1
    verbose: bool | int = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _settings(self, C: float | None) -> Settings:
        """Validate the solver's arguments."""
        kernel_exponent(self.kernel, self.p)
        check_choice("loss", self.loss, ["squared_hinge", "hinge"])
        check_choice("solver", self.solver, ["auto", "sl", "ga", "exact"])
        check_choice("store", self.store, ["auto", "gram", "stream"])
        check_choice("method", self.method, ["fitted", "fourier"])
        check_count("degree", self.degree, least=0, most=15)
        if not is_auto(self.n_components):
            check_count("n_components", self.n_components, most=16)
        if self.solver == "exact" and self.store == "stream":
            raise ValueError('solver="exact" needs the Gram matrix. Use solver="sl" to stream.')
        # The seed only orders the visits, so there is no reason for two fits to differ.
        random = None if self.random_state is None else check_random_state(self.random_state)
        return Settings(
            C=C,
            squared=self.loss == "squared_hinge",
            fit_intercept=bool(self.fit_intercept),
            tol=check_number("tol", self.tol, zero=True),
            max_iter=check_count("max_iter", self.max_iter),
            seed=0 if random is None else int(random.randint(2**31)),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _check_training_input(self, X: Any, flat_regions: int | None) -> Regions:
        x = self._check_fit_input(X, flat_regions=flat_regions)
        linear = self.kernel == "linear" and self.fit_intercept
        self.offset_ = _common_offset(x) if linear and not isinstance(X, np.memmap) else None
        return self._shifted(x)

    def _shifted(self, x: Regions) -> Regions:
        if self.offset_ is None:
            return x
        values = x.values if x.pattern is None else x.features().toarray()  # type: ignore[union-attr]
        return replace(x, values=(values - self.offset_).astype(np.float32), pattern=None)

    def _expansions(self, x: Regions, weights: np.ndarray) -> tuple[Expansion, maps.ValueMap]:
        """Return the solver's expansion, and the symmetric map through which R is learned."""
        p = kernel_exponent(self.kernel, self.p)
        u = v = phi = maps.exact_map(p)
        if phi is None:
            assert p is not None
            count = None if is_auto(self.n_components) else int(self.n_components)
            data = maps.Distribution.of(job(self.n_jobs), x, weights)
            u = v = phi = maps.learning_map(data, p, x.width, count)
            if self.solver == "ga":
                u, v = maps.regression_maps(data, p, self.degree)
            elif self.method == "fourier":
                u = v = maps.fourier_map(data.scale, p, count or 3)
        return Expansion(p) if self.solver == "exact" else Expansion(p, u, v), phi

    def _labels(self, targets: Targets, per_class: bool) -> Labels:
        """Return the binary problems; two classes under one R need only one."""
        positive, weights = targets.membership(), targets.weights
        if self.class_weight is None:
            factors = np.ones((1, 1))
        elif targets.label_sets is None:
            factors = self._class_weights(targets, targets.group_weights())[targets.groups][None]
        elif isinstance(self.class_weight, dict):
            factors = np.where(positive, self._class_weights(targets, None)[:, None], 1.0)
        else:  # each label is balanced against its absence
            counts = np.einsum("ci,i->c", positive, weights)
            sides = [self._class_weights(targets, np.array([weights.sum() - n, n])) for n in counts]
            factors = np.take_along_axis(np.array(sides), positive.astype(np.intp), axis=1)
        binary = len(positive) == 2 and targets.label_sets is None and not per_class
        return Labels(positive[1:] if binary else positive, factors * weights, weights)

    def _class_weights(self, targets: Targets, counts: np.ndarray | None) -> np.ndarray:
        if not isinstance(self.class_weight, dict):
            check_choice("class_weight, if not a dict,", self.class_weight, ["balanced", None])
            assert counts is not None
            return counts.sum() / np.count_nonzero(counts) / np.where(counts > 0, counts, np.inf)
        classes = targets.classes.tolist()
        unknown = [label for label in self.class_weight if label not in classes]
        if unknown and any(label not in self.class_weight for label in classes):
            raise ValueError(f"class_weight names {unknown}, which are not among the classes of y.")
        factors = real_array("class_weight", [self.class_weight.get(c, 1.0) for c in classes])
        if factors.min() < 0:
            raise ValueError("class_weight must not be negative.")
        return factors

    def _store_kind(self, x: Regions, expansion: Expansion, R: np.ndarray, n_problems: int) -> str:
        return choose_store(x, expansion, R, n_problems) if self.store == "auto" else self.store

    def _fit_final(
        self,
        x: Regions,
        expansions: tuple[Expansion, maps.ValueMap],
        R: np.ndarray,
        targets: Targets,
        labels: Labels,
        settings: Settings,
    ) -> None:
        """Train under R, and keep the model."""
        expansion, phi = expansions
        kind = self._store_kind(x, expansion, R, len(labels))
        solution = train(x, expansion, kind, settings, R, labels)
        if expansion.u is not expansion.v and (solution.diverged.any() or solution.gap.max() > 0.9):
            message = (
                'solver="ga" diverged, since its kernel is not symmetric; "sl" was used instead.'
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
            expansion = Expansion(expansion.p, phi, phi)
            solution = train(x, expansion, kind, settings, R, labels)
        if solution.diverged.any():
            raise ValueError('The solver diverged: C is too large for float32. Use C="auto".')
        if not solution.converged.all():
            warnings.warn(
                f"The solver stopped after max_iter={self.max_iter} passes at a relative duality "
                f"gap of {solution.gap.max():.2g}, above tol. Raise max_iter, or lower C.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._keep(x, expansion, R, solution)
        self.classes_, self.multilabel_ = targets.classes, targets.label_sets is not None
        self.store_ = kind

    def _keep(self, x: Regions, expansion: Expansion, R: np.ndarray, solution: Solution) -> None:
        self.R_, self.intercept_ = R, solution.intercept
        self.C_ = solution.C.copy() if R.ndim == 3 else float(solution.C[0])
        self.n_iter_, self.dual_gap_ = int(solution.n_iter.max()), float(solution.gap.max())
        self.support_ = np.flatnonzero(solution.dual.any(axis=0))
        self.dual_coef_ = solution.dual[:, self.support_]
        self.map_, self.p_, self.support_vectors_ = expansion.u, expansion.p, None
        if expansion.v is None:
            rows = np.flatnonzero(solution.coefficients.any(axis=0) | (np.arange(len(x)) == 0))
            self.support_vectors_ = (x if len(rows) == len(x) else x[rows]).compact()
            self.weights_ = solution.coefficients[:, rows].T
        else:
            sums = weighted_sums(job(self.n_jobs), x, expansion.v, solution.coefficients)
            self.weights_ = mix(R, sums)

    def _scores(self, x: Regions) -> np.ndarray:
        run, x = job(self.n_jobs), self._shifted(x)
        if self.map_ is not None:
            return scores(run, x, self.map_, self.weights_) + self.intercept_
        support = Regions.trusted(self.support_vectors_)
        out = np.empty((len(x), len(self.intercept_)))
        for c, R in enumerate(self.R_.reshape(-1, *self.R_.shape[-2:])):
            columns = slice(c, c + 1) if self.R_.ndim == 3 else slice(None)
            for rows in batches(len(x), 12 * len(support)):
                K = gram(run, self.p_, R, x[rows], support, np.float32)
                with serial_blas():
                    out[rows, columns] = K @ self.weights_[:, columns]
        return out + self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the (n, C) scores; for two classes (n,), positive for the second."""
        x = self._check_input(X, "classes_")
        tasks = [(x[rows],) for rows in shards(len(x))]
        values = np.concatenate(list(map_shards(type(self)._scores, tasks, self)))
        if self.multilabel_ or len(self.classes_) > 2:
            return values
        return values[:, 0] if values.shape[1] == 1 else (values[:, 1] - values[:, 0]) / 2

    def predict(self, X: Any) -> np.ndarray:
        """Return each image's class, or an (n, C) 0/1 matrix after a multi-label fit."""
        return self._decide(self.decision_function(X))

    def _decide(self, values: np.ndarray) -> np.ndarray:
        if self.multilabel_:
            return (values > 0).astype(int)
        return self.classes_[
            (values > 0).astype(int) if values.ndim == 1 else values.argmax(axis=1)
        ]
