"""The HSM classifier."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hsm_rs._checks import number_or_auto
from hsm_rs._targets import check_targets
from hsm_rs.kernel.relationship import Relationship
from hsm_rs.svm.base import BaseHSMClassifier
from hsm_rs.svm.joint import joint_relationship
from hsm_rs.svm.training import Labels, Solution, train


@dataclass(eq=False, repr=False, kw_only=True)
class HSMClassifier(BaseHSMClassifier):
    """One-against-rest SVMs with the hyper-spatial matching kernel.

    Parameters
    ----------
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}
    p : float <= 0
        The exponent of "power_mean".
    relationship : {"shared", "per_class", "joint", "identity"} or array
        How R is found: by Eq. 7 for all classes, or for each (Eq. 9), or together with the SVMs.
        "identity" is spatial pyramid matching. An array is a symmetric PSD (N, N) matrix, or one
        for each class.
    gamma : float or "auto"
    relationship_penalty : {"l2", "l1"}
        As in `learn_relationship`.
    C : float or "auto"
        "auto" is 10 over the mean of K(x, x), centred if there is an intercept.
    loss : {"squared_hinge", "hinge"}
    solver : {"auto", "sl", "ga", "exact"}
        Spectral linearisation (Algorithm 1, and what "auto" means), gradient approximation
        (Algorithm 3), or the exact kernel, which keeps its training images. For "linear" and
        "hellinger" the first three are Algorithm 4, which is exact.
    store : {"auto", "gram", "stream"}
        One n x n matrix, or memory linear in n. "auto" takes the faster one that fits.
    n_components : int or "auto"
    method : {"fitted", "fourier"}
        The map of "sl": up to 16 numbers per value, and their kind.
    degree : int
        The degree of the polynomial of "ga".
    fit_intercept : bool
        Also centres the kernel. Eq. 10 itself is ``loss="hinge", fit_intercept=False``.
    class_weight : dict or "balanced"
        Multiplies C for the images of each class; with several labels, within each label's SVM.
    n_regions : int
        N of flat input.
    tol : float
        Each SVM stops at this duality gap, relative to its objective.
    max_iter : int
        The most passes over the images.
    warm_start : bool
        Start from the last fit's dual coefficients, if the images and classes are as many.
    random_state : int, RandomState or None
        Seeds the order of visits. None is a fixed order.
    n_jobs : int
        Threads; -1 is every allowed core. The model does not depend on it.
    verbose : bool
        Show progress bars on a terminal.

    Attributes
    ----------
    classes_ : ndarray of shape (C,)
    R_ : ndarray of shape (N, N) or (C, N, N)
    A_, gamma_
        The centred affinity and the gamma that gave R; None unless Eq. 7 was solved.
    C_ : float, or ndarray of shape (C,) with one R for each class
    support_ : ndarray
        The training images with a dual coefficient in any SVM.
    dual_coef_ : ndarray of shape (n_svms, len(support_))
        alpha * y. Two classes under one R have one SVM.
    intercept_ : ndarray of shape (n_svms,)
    n_iter_, dual_gap_
        The most passes and the largest relative duality gap of any SVM.
    store_ : str
        The store that was used.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((40, 4, 8))
    >>> y = np.arange(40) % 2
    >>> X[y == 1, :, 0] += 1
    >>> model = HSMClassifier().fit(X, y)
    >>> model.R_.shape, model.score(X, y)
    ((4, 4), 1.0)
    """

    relationship: Any = "shared"
    gamma: float | str = "auto"
    C: float | str = "auto"
    warm_start: bool = False

    def _warmed(self, labels: Labels) -> Labels:
        if not (self.warm_start and hasattr(self, "dual_coef_")):
            return labels
        if (len(self.dual_coef_), self.n_samples_fit_) != labels.positive.shape:
            return labels
        start = np.zeros(labels.positive.shape)
        start[:, self.support_] = self.dual_coef_
        return replace(labels, start=start)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn R and the SVMs.

        Parameters
        ----------
        X : array of shape (n, N, d), RegionFeatures, or flat (n, N * d) array or sparse matrix
        y : array of shape (n,), or 0/1 array of shape (n, C) for several labels an image
        sample_weight : array of shape (n,)
            A weight of 3 is the same as three copies of the image, for R too.
        """
        kinds = ["shared", "per_class", "joint", "identity"]
        choice = Relationship.check(self.relationship, kinds, self.gamma, self.relationship_penalty)
        settings = self._settings(number_or_auto("C", self.C))
        with self._all_or_nothing():
            x = self._check_training_input(X, choice.flat_regions)
            targets = check_targets(y, len(x), sample_weight)
            R, self.A_, self.gamma_ = choice.fixed(x), None, None
            if R.ndim == 3 and len(R) != len(targets.classes):
                raise ValueError(
                    f"relationship has {len(R)} matrices for {len(targets.classes)} classes."
                )
            labels = self._warmed(self._labels(targets, R.ndim == 3 or choice.kind == "per_class"))
            expansion, phi = self._expansions(x, targets.weights)

            def solve(R: np.ndarray) -> Solution:
                symmetric = replace(expansion, u=phi, v=phi)
                return train(
                    x,
                    symmetric,
                    self._store_kind(x, symmetric, R, len(labels)),
                    settings,
                    R,
                    labels,
                )

            if choice.needs_labels:
                R, self.A_, self.gamma_ = choice.learn(x, phi, targets, self.n_jobs)
            elif choice.kind == "joint":
                R = joint_relationship(x, phi, solve, self.n_jobs)
            self._fit_final(x, (expansion, phi), R, targets, labels, settings)
            self.n_samples_fit_ = len(x)
        return self
