"""The exact HSM kernel."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hsm_rs import _core
from hsm_rs._checks import real_array
from hsm_rs._errors import Option
from hsm_rs._features import FeatureInput, Features, check_features
from hsm_rs._kernel.additive import Exponent, kernel_exponent
from hsm_rs._region_features import RegionFeatures
from hsm_rs._runtime import batches, job, zeros


def check_square(R: ArrayLike, name: str = "R") -> np.ndarray:
    R = real_array(name, R)
    if R.ndim != 2 or R.shape[0] != R.shape[1] or not R.size:
        raise ValueError(f"{name} must be a square (N, N) matrix, got shape {R.shape}.")
    return R


def gram(
    run: _core.Job, p: Exponent, R: np.ndarray, x: Features, y: Features | None, dtype: DTypeLike
) -> np.ndarray:
    """Return the exact Gram matrix of valid features."""
    # The core lays the first side across vector lanes, and skips the zeros of the second.
    if y is not None and len(x) < min(len(y), 64):
        return np.ascontiguousarray(gram(run, p, R.T, y, x, dtype).T)
    shape = (len(x), len(x if y is None else y))
    out = zeros(
        shape,
        dtype,
        f"A {shape[0]:,} x {shape[1]:,} Gram matrix",
        "Take fewer rows at a time, or train with ",
        Option("solver", "sl"),
        ", which can stream.",
    )
    _core.exact_gram(run, p, R, x, y, out)
    return out


def gram_from(
    run: _core.Job,
    p: Exponent,
    R: np.ndarray,
    origin: np.ndarray | None,
    x: Features,
    y: Features | None,
) -> np.ndarray:
    """Return K(x, y) - K(x, o) - K(o, y) + K(o, o) in float32, for a symmetric R.

    Those terms nearly cancel, so they are taken in float64. No origin o means zero.
    """
    if origin is None:
        return gram(run, p, R, x, y, np.float32)
    point = Features.trusted(origin[None])
    y = y or x
    wide = partial(gram, run, p, R, dtype=np.float64)
    by_column = wide(point, y) - wide(point, None)
    out = zeros((len(x), len(y)), np.float32, "The Gram matrix", "Take fewer rows.")
    for rows in batches(len(x), 16 * len(y)):
        out[rows] = wide(x[rows], y) - wide(x[rows], point) - by_column
    return out


def region_kernels(
    run: _core.Job,
    p: Exponent,
    x: Features,
    y: Features | None,
    pairs: np.ndarray,
    dtype: DTypeLike,
) -> np.ndarray:
    """Return k(x_i^p, y_i^q) for each image i and each row (p, q) of `pairs`."""
    out = zeros((len(x), len(pairs)), dtype, "The pairs of regions", "Use fewer regions.")
    _core.region_kernels(run, p, x, y, np.ascontiguousarray(pairs, np.uint32), out)
    return out


def self_kernel(
    run: _core.Job, p: Exponent, R: np.ndarray, x: Features, dtype: DTypeLike
) -> np.ndarray:
    """Return K(x, x) for each image, in float64."""
    folded = np.triu(R + R.T) - np.diag(R.diagonal())
    pairs = np.argwhere(folded)
    weights = folded[folded != 0]
    parts = (
        region_kernels(run, p, x[rows], None, pairs, dtype)
        for rows in batches(len(x), 8 * len(pairs))
    )
    return np.concatenate([np.einsum("ie,e->i", part, weights) for part in parts])


def inverse_norms(self_kernels: np.ndarray) -> np.ndarray:
    """Return 1 / sqrt(K(x, x)), and 0 for an empty image, which is then similar to nothing."""
    positive = self_kernels > 0
    return np.where(positive, 1 / np.sqrt(np.where(positive, self_kernels, 1)), 0)


def _check_pair(
    X: FeatureInput,
    Y: FeatureInput | None,
    R: ArrayLike | None,
    p: Exponent,
    n_regions: int | None,
    n_jobs: int | None,
) -> tuple[Features, Features | None, np.ndarray, np.dtype]:
    R = None if R is None else check_square(R)
    check = partial(check_features, signed=p is None, keep_precision=True, n_jobs=n_jobs)
    # With R = I any N gives the same sum, so flat input follows Y, or is one region.
    shape: tuple[int, ...] = getattr(Y, "shape", ())
    implied = len(R) if R is not None else shape[1] if len(shape) == 3 else 1
    x = check(X, n_regions=n_regions, flat_regions=implied)
    if R is not None and len(R) != x.shape[1]:
        raise ValueError(f"R has shape {R.shape}, but X has {x.shape[1]} regions: {x.shape}.")
    y = None
    if Y is not None and Y is not X:
        y = check(Y, like=("X", x.shape[1:]), name="Y")
    dtype = np.result_type(x.dtype, (y or x).dtype)
    return x, y, np.eye(x.shape[1]) if R is None else R, dtype


def hsm_kernel(
    X: FeatureInput,
    Y: FeatureInput | None = None,
    *,
    R: ArrayLike | None = None,
    kernel: str = "chi2",
    p: float | None = None,
    normalize: bool = False,
    n_regions: int | None = None,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Compute K(x, y) = sum_pq R_pq k(x^p, y^q) exactly, for all pairs of images.

    Parameters
    ----------
    X : array of shape (n, N, d), RegionFeatures, or flat (n, N * d) array or sparse matrix
        Region features.
    Y : the same, with m images, optional
        The other side's features; by default X.
    R : array of shape (N, N), optional
        The weight of each pair of regions; by default the identity, which is spatial pyramid
        matching. K is a Mercer kernel only if R is positive semidefinite.
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}, default="chi2"
        All but "linear" refuse negative values.
    p : float <= 0, optional
        The exponent of "power_mean".
    normalize : bool, default=False
        Divide by sqrt(K(x, x) K(y, y)). An empty image gets 0.
    n_regions : int, optional
        N of flat input, if R does not give it.
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.

    Returns
    -------
    ndarray of shape (n, m)
        float32 if the input is float32 or float16, and otherwise float64.

    Examples
    --------
    >>> hsm_kernel([[[1.0], [0.0]]], [[[0.0], [1.0]]], R=[[1, 0.5], [0.5, 1]])
    array([[0.5]])
    """
    exponent = kernel_exponent(kernel, p)
    run = job(n_jobs)
    x, y, R, dtype = _check_pair(X, Y, R, exponent, n_regions, n_jobs)
    # Within this bound no sum can overflow.
    bound = float(np.abs(R).sum()) * x.shape[2] * max(x.largest, (y or x).largest, 1.0) ** 2
    K = gram(run, exponent, R, x, y, dtype)
    if bound > float(np.finfo(dtype).max) and not np.isfinite(K).all():
        raise ValueError(f"The kernel overflows {dtype}. Scale X or R down.")
    if normalize:
        if y is None:
            own = [K.diagonal().astype(np.float64)] * 2
        else:
            own = [self_kernel(run, exponent, R, side, dtype) for side in (x, y)]
        if any(values.min() < -1e-5 * np.abs(values).max() for values in own):
            raise ValueError("normalize=True needs K(x, x) >= 0: give a positive semidefinite R.")
        left, right = (inverse_norms(values).astype(dtype) for values in own)
        for rows in batches(len(K), K[0].nbytes, 1 << 18):
            K[rows] *= np.outer(left[rows], right)
    return K


def explain_match(
    x: FeatureInput,
    y: FeatureInput,
    *,
    R: ArrayLike | None = None,
    kernel: str = "chi2",
    p: float | None = None,
) -> np.ndarray:
    """Split K(x, y) into the share of each pair of regions.

    Parameters
    ----------
    x : array of shape (N, d) or (1, N, d), or RegionFeatures
        One image's features.
    y : array of shape (N, d) or (1, N, d), or RegionFeatures
        The other image's.
    R : array of shape (N, N), optional
        The weight of each pair of regions; by default the identity.
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}, default="chi2"
        How two regions are compared: by 2ab / (a + b), min(a, b), sqrt(ab), ab, or a power mean.
        All but "linear" refuse negative values.
    p : float <= 0, optional
        The exponent of "power_mean".

    Returns
    -------
    ndarray of shape (N, N)
        Entry (p, q) is R_pq k(x^p, y^q). The entries add up to K(x, y).

    Examples
    --------
    >>> explain_match([[1.0], [0.0]], [[0.0], [1.0]], R=[[1, 0.5], [0.5, 1]])
    array([[0. , 0.5],
           [0. , 0. ]])
    """
    exponent = kernel_exponent(kernel, p)
    x, y = (a if isinstance(a, RegionFeatures) else np.array(a, ndmin=3) for a in (x, y))
    first, second, R, _ = _check_pair(x, y, R, exponent, None, 1)
    if len(first) != 1 or len(second or first) != 1:
        raise ValueError(
            f"x and y must be one image each, got {len(first)} and {len(second or first)}."
        )
    pairs = np.argwhere(np.ones_like(R))
    return R * region_kernels(job(1), exponent, first, second, pairs, np.float64).reshape(R.shape)
