"""Explicit feature maps, which hand the additive and HSM kernels to any linear model."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from hsm_rs import _core
from hsm_rs._checks import check_choice, check_count, is_auto
from hsm_rs._estimator import RegionEstimator
from hsm_rs._regions import Regions
from hsm_rs._runtime import job, require_memory, serial_blas, zeros
from hsm_rs._targets import check_targets
from hsm_rs.kernel.additive import kernel_exponent
from hsm_rs.kernel.expansion import (
    MAX_COMPONENTS,
    Distribution,
    ValueMap,
    exact_map,
    fitted_map,
    fourier_map,
)
from hsm_rs.kernel.relationship import Relationship, relating_map


def mapped(
    run: _core.Job, x: Regions, phi: ValueMap, mixing: np.ndarray | None = None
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit_map(self, x: Regions, weights: np.ndarray) -> None:
        p = kernel_exponent(self.kernel, self.p)
        check_choice("method", self.method, ["fitted", "fourier"])
        count = None
        if not is_auto(self.n_components):
            count = check_count("n_components", self.n_components, most=MAX_COMPONENTS)
        phi = exact_map(p)
        if phi is None:
            assert p is not None
            if self.method == "fourier":
                phi = fourier_map(x.largest or 1.0, p, count or 3)
            else:
                data = Distribution.of(job(self.n_jobs), x, weights, 2 + ((count or 0) > 8) * 2)
                phi = fitted_map(data, p, count, tolerance=1e-3, most=16, bits=6)
        self.map_, self.n_components_ = phi, phi.n_components


@dataclass(eq=False, repr=False)
class AdditiveKernelMap(_KernelMap):
    """Map each value to a few numbers whose products approximate an additive kernel.

    Zeros stay zeros. The float32 output has the form of the input, with each value's numbers side
    by side.

    Parameters
    ----------
    kernel, p, n_jobs
        As in `hsm_kernel`. "linear" and "hellinger" have an exact map of one number.
    n_components : int or "auto"
        Numbers per value. "auto" takes the fewest, up to 16, that leave the scalar kernel a
        relative error of 1e-3; for "fourier" it is 3.
    method : {"fitted", "fourier"}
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the map to the distribution of the values of X."""
        x = self._check_fit_input(X, flat_regions=1)
        self._fit_map(x, np.ones(len(x)))
        return self

    def transform(self, X: Any) -> Any:
        """Return the mapped features."""
        x, run = self._check_input(X, "map_"), job(self.n_jobs)
        if x.pattern is None:
            return x.like_input(mapped(run, x, self.map_), x.shape[1])
        (starts, columns), count = x.pattern, self.n_components_
        require_memory(20 * count * len(columns), "The feature map", "Transform fewer rows.")
        stored = Regions.trusted(np.pad(x.values, (0, -len(columns) % 1024)).reshape(-1, 1, 1024))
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
    kernel, p, n_components, method, n_jobs
        As in `AdditiveKernelMap`.
    relationship : {"shared", "identity"} or array of shape (N, N)
    gamma, relationship_penalty, n_regions
        As in `HSMClassifier`.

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

    relationship: Any = "shared"
    gamma: float | str = "auto"
    relationship_penalty: str = "l2"
    n_regions: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = (
            isinstance(self.relationship, str) and self.relationship == "shared"
        )
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the map, and learn R from `y` unless it is given."""
        choice = Relationship.check(
            self.relationship, ["shared", "identity"], self.gamma, self.relationship_penalty
        )
        x = self._check_fit_input(X, flat_regions=choice.flat_regions)
        self.R_, self.A_, self.gamma_ = choice.fixed(x), None, None
        weights = np.ones(len(x))
        if choice.needs_labels:
            targets = check_targets(y, len(x), sample_weight)
            weights = targets.weights
            phi = relating_map(x, kernel_exponent(self.kernel, self.p), weights, self.n_jobs)
            self.R_, self.A_, self.gamma_ = choice.learn(x, phi, targets, self.n_jobs)
        with serial_blas():
            eigenvalues, vectors = np.linalg.eigh(-self.R_)
        self.eigenvalues_ = np.maximum(-eigenvalues, 0)
        # An eigenvector's sign is arbitrary; fix it so that equal data give equal features.
        signs = np.copysign(1, np.einsum("p,pk->k", np.sqrt(np.arange(len(vectors)) + 2), vectors))
        self.mixing_ = np.ascontiguousarray((vectors * signs * np.sqrt(self.eigenvalues_)).T)
        self._fit_map(x, weights)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the flat features."""
        return mapped(job(self.n_jobs), self._check_input(X, "map_"), self.map_, self.mixing_)
