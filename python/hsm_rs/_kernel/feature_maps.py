"""Explicit feature maps, which hand the additive and HSM kernels to any linear model."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from hsm_rs import _core
from hsm_rs._checks import check_choice, count_or_auto
from hsm_rs._estimator import RegionEstimator
from hsm_rs._features import FeatureInput, Features, Matrix
from hsm_rs._kernel.additive import kernel_exponent
from hsm_rs._kernel.names import MAP_METHODS
from hsm_rs._kernel.relationship import Related, RelationshipChoice, learning_view
from hsm_rs._kernel.value_maps import MAX_COMPONENTS, Fineness, ValueMap, choose_map
from hsm_rs._region_features import RegionFeatures
from hsm_rs._runtime import job, require_memory, serial_blas, zeros
from hsm_rs._targets import check_targets


def mapped(
    run: _core.Job, x: Features, phi: ValueMap, mixing: np.ndarray | None = None
) -> np.ndarray:
    """Return phi of every value as dense flat rows, with the regions mixed."""
    shape = (len(x), x.width * phi.n_components)
    out = zeros(shape, np.float32, "The feature map", "HSMClassifier trains without building it.")
    _core.feature_map(run, x, phi.core(), np.eye(x.shape[1]) if mixing is None else mixing, out)
    return out


@dataclass(eq=False, repr=False)
class _KernelMap(TransformerMixin, RegionEstimator):
    kernel: str = "chi2"
    _: KW_ONLY
    p: float | None = None
    n_components: int | str = "auto"
    method: str = "fitted"
    n_jobs: int | None = -1

    _STATE: ClassVar[tuple[str, ...]] = (*RegionEstimator._STATE, "map_", "n_components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit_map(self, x: Features, weights: np.ndarray) -> None:
        p = kernel_exponent(self.kernel, self.p)
        check_choice("method", self.method, MAP_METHODS)
        count = count_or_auto("n_components", self.n_components, most=MAX_COMPONENTS)
        fineness = Fineness.for_export(count)
        self.map_ = choose_map(job(self.n_jobs), x, p, weights, fineness, count, self.method)
        self.n_components_ = self.map_.n_components


@dataclass(eq=False, repr=False)
class AdditiveKernelMap(_KernelMap):
    """Map each value to a few numbers whose products approximate an additive kernel.

    Zeros stay zeros. The float32 output has the form of the input, with each value's numbers side
    by side.

    Parameters
    ----------
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}, default="chi2"
        The kernel to approximate. "linear" and "hellinger" have an exact map of one number.
    p : float <= 0, optional
        The exponent of "power_mean".
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.
    n_components : int or "auto", default="auto"
        Numbers per value. "auto" takes the fewest, up to 16, that leave the scalar kernel a
        relative error of 1e-3; for "fourier" it is 3.
    method : {"fitted", "fourier"}, default="fitted"
        The kernel's eigenfunctions under the training values, or Vedaldi and Zisserman's map,
        which needs an odd number.

    Attributes
    ----------
    n_components_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).random((5, 2, 10))
    >>> AdditiveKernelMap(n_components=3).fit_transform(X).shape
    (5, 2, 30)
    """

    def fit(self, X: FeatureInput, y: object = None) -> Self:
        """Fit the map to the distribution of the values of X."""
        x = self._check_fit_input(X, flat_regions=1)
        self._fit_map(x, np.ones(len(x)))
        return self

    def transform(self, X: FeatureInput) -> Matrix | RegionFeatures:
        """Return the mapped features."""
        x = self._check_input(X, "map_").loaded()
        run = job(self.n_jobs)
        if x.pattern is None:
            return x.like_input(mapped(run, x, self.map_), x.shape[1])
        starts, columns = x.pattern
        count = self.n_components_
        require_memory(20 * count * len(columns), "The feature map", "Transform fewer rows.")
        stored = Features.trusted(np.pad(x.values, (0, -len(columns) % 1024)).reshape(-1, 1, 1024))
        values = mapped(run, stored, self.map_).ravel()[: len(columns) * count]
        index = np.int32 if max(len(values), x.width * count) < 2**31 else np.int64
        spread = np.repeat(columns.astype(index) * count, count).reshape(-1, count)
        spread += np.arange(count, dtype=index)
        parts = (values, spread.ravel(), (starts * count).astype(index))
        return x.like_input(sparse.csr_array(parts, (len(x), x.width * count)), x.shape[1])


@dataclass(eq=False, repr=False, kw_only=True)
class HSMFeatureMap(_KernelMap):
    """Map images to flat vectors whose inner products approximate the HSM kernel (Eq. 15).

    The output is dense float32 of shape (n, N * d * n_components_): one block for each eigenvector
    of R, by falling eigenvalue.

    Parameters
    ----------
    relationship : {"shared", "identity"} or array of shape (N, N), default="shared"
        R is learned from the labels, is the identity, or is given.
    gamma : float or "auto", default="auto"
        How strongly R is held to the identity. "auto" suits the scale of the features.
    relationship_penalty : {"l2", "l1"}, default="l2"
        What gamma multiplies: the squares of R, or its absolute values, which gives a sparse R.
    n_regions : int, optional
        N, for flat input of shape (n, N * d).
    **others
        Those of `AdditiveKernelMap`, which choose the kernel and its map.

    Attributes
    ----------
    R_, A_, gamma_
        As in `HSMClassifier`.
    eigenvalues_ : ndarray of shape (N,)
    n_components_ : int

    Examples
    --------
    >>> X = np.random.default_rng(0).random((6, 2, 10))
    >>> HSMFeatureMap(n_components=3).fit_transform(X, [0, 0, 0, 1, 1, 1]).shape
    (6, 60)
    """

    relationship: ArrayLike = "shared"
    gamma: float | str = "auto"
    relationship_penalty: str = "l2"
    n_regions: int | None = None

    _STATE = (*_KernelMap._STATE, "R_", "A_", "gamma_", "eigenvalues_", "mixing_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = (
            isinstance(self.relationship, str) and self.relationship == "shared"
        )
        return tags

    def fit(
        self, X: FeatureInput, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the map, and learn R from `y` unless it is given."""
        choice = RelationshipChoice.check(
            self.relationship, ["shared", "identity"], self.gamma, self.relationship_penalty
        )
        x = self._check_fit_input(X, flat_regions=choice.flat_regions)
        related = Related(choice.fixed(x))
        weights = np.ones(len(x))
        if choice.needs_labels:
            run = job(self.n_jobs)
            targets = check_targets(y, len(x), sample_weight)
            found, phi = learning_view(run, x, kernel_exponent(self.kernel, self.p), targets)
            related = choice.learn(run, x, found, phi, targets)
            weights = found.weights
        self.R_, self.A_, self.gamma_ = related
        with serial_blas():
            eigenvalues, vectors = np.linalg.eigh(-self.R_)
        self.eigenvalues_ = np.maximum(-eigenvalues, 0)
        # An eigenvector's sign is arbitrary; fix it so that equal data give equal features.
        signs = np.copysign(1, np.einsum("p,pk->k", np.sqrt(np.arange(len(vectors)) + 2), vectors))
        self.mixing_ = np.ascontiguousarray((vectors * signs * np.sqrt(self.eigenvalues_)).T)
        self._fit_map(x, weights)
        return self

    def transform(self, X: FeatureInput) -> np.ndarray:
        """Return the flat features."""
        return mapped(job(self.n_jobs), self._check_input(X, "map_"), self.map_, self.mixing_)
