"""The HSM classifier."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs._checks import number_or_auto
from hsm_rs._features import FeatureInput
from hsm_rs._kernel.names import CLASSIFIER_RELATIONSHIPS
from hsm_rs._kernel.relationship import Related, RelationshipChoice
from hsm_rs._runtime import job, serial_blas
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs._svm.joint import joint_relationship
from hsm_rs._svm.problems import Problems
from hsm_rs._svm.training import Trainer
from hsm_rs._targets import Targets, check_targets


def _learned(
    choice: RelationshipChoice,
    trainer: Trainer,
    problems: Problems,
    targets: Targets,
    left_out: np.ndarray,
) -> Related:
    """Learn R from the labels of all images but the rows `left_out`."""
    if choice.kind == "joint":
        return Related(joint_relationship(trainer, problems.without(left_out)))
    weights = targets.weights.copy()
    weights[left_out] = 0
    run = job(trainer.settings.n_jobs)
    return choice.learn(
        run, trainer.x, trainer.survey, trainer.phi, replace(targets, weights=weights)
    )


@dataclass(eq=False, repr=False, kw_only=True)
class HSMClassifier(BaseHSMClassifier):
    """One-against-rest SVMs with the hyper-spatial matching kernel.

    Parameters
    ----------
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}, default="chi2"
        How two regions are compared: by 2ab / (a + b), min(a, b), sqrt(ab), ab, or a power mean.
        All but "linear" refuse negative values.
    p : float <= 0, optional
        The exponent of "power_mean".
    relationship : str or array, default="shared"
        How R, the weight of each pair of regions, is found. "shared" learns one from the labels,
        and "weighted" also lets noisy regions count less. "per_class" learns one for each class,
        and "joint" one together with the SVMs. "identity" is spatial pyramid matching. An array is
        a symmetric positive semidefinite (N, N) matrix, or one for each class.
    gamma : float or "auto", default="auto"
        How strongly R is held to the identity. "auto" suits the scale of the features.
    relationship_penalty : {"l2", "l1"}, default="l2"
        What gamma multiplies: the squares of R, or its absolute values, which gives a sparse R.
    C : float or "auto", default="auto"
        Larger fits the training images more closely. "auto" is 10 over the mean of K(x, x), centred
        if there is an intercept. Wild images and values are left out of that mean.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        What a training image inside the margin costs.
    solver : {"auto", "sl", "ga", "exact"}, default="auto"
        Spectral linearisation (Algorithm 1, and what "auto" means), gradient approximation
        (Algorithm 3), or the exact kernel, which keeps its training images. For "linear" and
        "hellinger" the first three are Algorithm 4, which is exact.
    store : {"auto", "gram", "stream", "primal"}, default="auto"
        How the SVMs are solved; all reach the same optimum. The dual descent takes one n x n
        matrix, or streams the images. The primal solver takes passes over them, and is for many
        rows; it needs the squared hinge. "auto" takes the fastest that fits.
    n_components : int or "auto", default="auto"
        The numbers that "sl" maps each value to, up to 16. "auto" is the fewest that are fine
        enough.
    method : {"fitted", "fourier"}, default="fitted"
        The map: fitted to the training values, or Vedaldi and Zisserman's.
    degree : int, default=2
        The degree of the polynomial of "ga".
    fit_intercept : bool, default=True
        Also centres the kernel. Eq. 10 itself is ``loss="hinge", fit_intercept=False``.
    class_weight : dict or "balanced", optional
        Multiplies C for the images of each class; with several labels, within each label's SVM.
    probability : bool, default=False
        Learn `predict_proba`. The SVMs are solved again on the same kernel, without each of five or
        ten folds, and the folds' scores are calibrated; of many images, those of about 5,000. With
        tags this is always done, since it gives their thresholds. It costs little, except with
        "per_class" and "joint", which learn R again for each fold.
    n_regions : int, optional
        N of flat input.
    tol : float, default=0.001
        Each SVM stops at this duality gap, relative to its objective.
    max_iter : int, default=1000
        The most passes over the images, or steps of the primal solver.
    warm_start : bool, default=False
        Start from the last fit's dual coefficients, if the images and classes are as many.
    random_state : int, RandomState or None, default=None
        Seeds the order of visits. None is a fixed order.
    n_jobs : int, default=-1
        Threads; -1 is every allowed core. The model does not depend on it.
    verbose : bool, default=False
        Show progress bars on a terminal.

    Attributes
    ----------
    classes_ : ndarray of shape (C,)
    label_names_ : list of str or None
        With several labels, the headings of y's columns.
    R_ : ndarray of shape (N, N) or (C, N, N)
    A_, gamma_
        The centred affinity and the gamma that gave R; None unless Eq. 7 was solved.
    C_ : float, or ndarray of shape (C,) with one R for each class
    support_, dual_coef_, intercept_ : ndarrays of shapes (m,), (n_svms, m) and (n_svms,)
        The scores are ``K(X, X_train[support_]) @ dual_coef_.T + intercept_``, to within the error
        of the map and, for the primal solver, of `tol`. Two classes under one R have one SVM. With
        an intercept every training image has a coefficient, because their mean is part of the
        model.
    alpha_ : ndarray of shape (n_svms, n), or CSR matrix from the primal solver
        The dual variables times the labels' signs; zero for an image beyond the margin.
    n_iter_, dual_gap_
        The most passes and the largest relative duality gap of any SVM.
    held_out_ : HeldOut or None
        The folds' `rows` and `scores`, and in `score` their mean per-class accuracy or mean average
        precision: an estimate of that on new images.
    store_ : str
        The store that was used.
    training_ : Training
        The number of images, the version of hsm_rs and, if known, the data set.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((40, 4, 8))
    >>> y = np.arange(40) % 2
    >>> X[y == 1, :, 0] += 1
    >>> model = HSMClassifier().fit(X, y)
    >>> model.R_.shape, model.score(X, y)
    ((4, 4), 1.0)
    """

    relationship: ArrayLike = "shared"
    gamma: float | str = "auto"
    C: float | str = "auto"
    warm_start: bool = False

    def fit(self, X: FeatureInput, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn R and the SVMs.

        Parameters
        ----------
        X : array of shape (n, N, d), RegionFeatures, or flat (n, N * d) array or sparse matrix
        y : array of shape (n,), or 0/1 array of shape (n, C) for several labels an image
        sample_weight : array of shape (n,)
            A weight of 3 is the same as three copies of the image, for R too.
        """
        choice = RelationshipChoice.check(
            self.relationship, CLASSIFIER_RELATIONSHIPS, self.gamma, self.relationship_penalty
        )
        settings = self._settings(number_or_auto("C", self.C))
        with self._all_or_nothing(), serial_blas():
            x = self._check_fit_input(X, choice.flat_regions)
            targets = check_targets(y, len(x), sample_weight)
            related = Related(choice.fixed(x))
            per_class = related.R.ndim == 3
            if per_class and len(related.R) != len(targets.classes):
                raise ValueError(
                    f"relationship needs {len(targets.classes)} matrices, one a class."
                )
            problems = Problems.of(
                targets, self.class_weight, per_class or choice.kind == "per_class"
            )
            start = getattr(self, "alpha_", None) if self.warm_start else None
            if start is not None and start.shape == problems.positive.shape:
                problems = replace(problems, start=start)

            trainer = self._trainer(x, targets, settings)
            if choice.needs_labels or choice.kind == "joint":
                related = _learned(choice, trainer, problems, targets, np.zeros(0, int))

            def relearn(fold: np.ndarray) -> np.ndarray:
                return _learned(choice, trainer, problems, targets, fold).R

            # These two fit the labels so closely that no image would be held out from them.
            leaks = choice.kind in ("per_class", "joint")
            self._train(trainer, related.R, problems, targets, relearn if leaks else None)
            self.A_, self.gamma_ = related.A, related.gamma
        return self
