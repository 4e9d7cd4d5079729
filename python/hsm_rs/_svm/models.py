"""Trained SVMs, reduced to what scoring needs."""

from dataclasses import dataclass, replace

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.additive import Exponent
from hsm_rs._kernel.exact import gram_from
from hsm_rs._kernel.feature_maps import mapped
from hsm_rs._kernel.value_maps import Fineness, ValueMap, choose_map
from hsm_rs._region_features import RegionArray
from hsm_rs._runtime import batches, map_blas, serial_blas, zeros
from hsm_rs._schema import Saved


def weighted_sums(run: _core.Job, x: Features, v: ValueMap, coefficients: np.ndarray) -> np.ndarray:
    """Return sum_i coefficients[c, i] v(x_i), with shape (N, d * components, C)."""
    shape = (x.shape[1], x.shape[2] * v.n_components, len(coefficients))
    out = zeros(shape, np.float32, "The model", "Use fewer words or classes.")
    _core.weighted_sums(run, x, v.core(), np.ascontiguousarray(coefficients.T), out)
    return out


def mixed(run: _core.Job, R: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Multiply the regions of `sums` by R, or each class's by its own. `sums` is used up."""
    R = R.astype(np.float32)
    if R.ndim == 2 and np.array_equal(R, np.eye(len(R))):
        return sums
    if R.ndim == 3 and sums.shape[-1] == 1:
        sums = sums.repeat(len(R), axis=-1)
    flat = sums.reshape(len(sums), -1)

    def mix_class(c: int) -> None:
        sums[..., c] = R[c] @ np.ascontiguousarray(sums[..., c])

    def mix_columns(columns: slice) -> None:
        for start in range(columns.start, columns.stop, 4096):  # these stay in cache
            flat[:, start : start + 4096] = R @ flat[:, start : start + 4096]

    if R.ndim == 3:
        map_blas(mix_class, range(len(R)), run.threads)
    else:
        map_blas(mix_columns, batches(flat.shape[1], 1, 1 << 14), run.threads)
    return sums


@dataclass(frozen=True, eq=False)
class PrimalModel(Saved):
    """Scores are u(x) . weights + bias, with weights of shape (N, d * components, C)."""

    u: ValueMap
    weights: np.ndarray
    bias: np.ndarray
    #: The training images' mean of u, as (N, d * components), if it was measured.
    mean: np.ndarray | None = None

    def with_mean_of(self, run: _core.Job, x: Features, weights: np.ndarray) -> PrimalModel:
        sums = weighted_sums(run, x, self.u.relative_to(None), weights[None] / weights.sum())
        return replace(self, mean=sums[..., 0])

    def scores(self, run: _core.Job, x: Features) -> np.ndarray:
        out = zeros(
            (len(x), len(self.bias)), np.float64, "The scores", "Take fewer rows at a time."
        )
        _core.scores(run, x, self.u.core(), self.weights, out)
        out += self.bias
        return out

    def terms(self, run: _core.Job, x: Features, svm: int) -> np.ndarray:
        """Return what each of one image's (N, d) values adds to a score, less a constant.

        What the average training image's add is stacked behind that, or zeros if it is not known.
        """
        own = mapped(run, x, self.u.relative_to(None)).reshape(self.weights.shape[:2])
        values = np.array([own, np.zeros_like(own) if self.mean is None else self.mean])
        return (values * self.weights[..., svm]).reshape(2, *x.shape[1:], -1).sum(axis=3)


@dataclass(frozen=True, eq=False)
class DualModel(Saved):
    """Scores are K(x, support) @ coefficients + bias, with the exact K taken from `origin`."""

    p: Exponent
    R: np.ndarray
    origin: np.ndarray | None
    support: RegionArray
    coefficients: np.ndarray
    bias: np.ndarray

    def scores(self, run: _core.Job, x: Features) -> np.ndarray:
        support = Features.trusted(self.support)
        out = zeros(
            (len(x), len(self.bias)), np.float64, "The scores", "Take fewer rows at a time."
        )
        for c, R in enumerate(self.R.reshape(-1, *self.R.shape[-2:])):
            columns = slice(c, c + 1) if self.R.ndim == 3 else slice(None)
            for rows in batches(len(x), 12 * len(support)):
                K = gram_from(run, self.p, R, self.origin, x[rows], support)
                with serial_blas():
                    out[rows, columns] = K @ self.coefficients[:, columns]
        return out + self.bias

    def terms(self, run: _core.Job, x: Features, svm: int) -> np.ndarray:
        """As in `PrimalModel`, through a map that follows the kernel closely."""
        support = Features.trusted(self.support)
        support = replace(support, largest=float(support.values.max(initial=0)))
        phi = choose_map(run, support, self.p, np.ones(len(support)), Fineness.for_affinity(self.p))
        sums = weighted_sums(run, support, phi, self.coefficients[None, :, svm])
        weights = mixed(run, self.R[svm] if self.R.ndim == 3 else self.R, sums)
        return PrimalModel(phi, weights, self.bias[[svm]]).terms(run, x, 0)


Model = PrimalModel | DualModel
