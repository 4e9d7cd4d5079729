"""The vectors z_i = [M (u(x_i) - m), s] that the primal solver sees, and their covariance.

They are never built: M and m are applied to the solver's side of each product.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.feature_maps import mapped
from hsm_rs._kernel.relationship import root_of
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import available_memory
from hsm_rs._svm.margins import Pairs
from hsm_rs._svm.passes import Passes, SharedPasses

#: Up to so many dimensions the whole covariance is estimated, from so many images for each.
_MOST_DIMENSIONS, _IMAGES_A_DIMENSION = 1024, 4
#: Beyond that its leading axes are, from up to so many images and values, and one in so many.
_MOST_IMAGES, _MOST_VALUES, _IMAGES_AN_AXIS = 512, 1 << 25, 4
#: Axes are not worth their cost where chance explains this share of their differences.
_MOSTLY_CHANCE = 0.8


def row_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b).astype(np.float64)


class Spectrum(NamedTuple):
    """The variance along some `axes`, which are rows, and `floor` for all other directions."""

    axes: np.ndarray
    variances: np.ndarray
    floor: float

    @classmethod
    def of(cls, sample: np.ndarray) -> "Spectrum":
        count, dimension = sample.shape
        products = (sample.T @ sample if count > dimension else sample @ sample.T) / count
        # The share of the variances' spread that sampling alone gives (Ledoit and Wolf, 2004).
        total = float(products.trace())
        spread = float(np.square(products, dtype=np.float64).sum()) - total**2 / dimension
        chance = total**2 / count / spread if spread > 0 else 1.0
        if chance > _MOSTLY_CHANCE:
            return cls(sample[:0], sample[:0, 0], total / dimension)
        variances, vectors = np.linalg.eigh(products)
        if count > dimension:
            shrunk = (1 - chance) * variances.clip(0) + chance * total / dimension
            return cls(np.ascontiguousarray(vectors.T), shrunk, 0.0)
        floor = max(variances[-1 - count // _IMAGES_AN_AXIS], 1e-6 * variances[-1], 0)
        kept = variances > floor
        axes = (vectors[:, kept] / np.sqrt(count * variances[kept])).T @ sample
        return cls(axes, variances[kept], float(floor))


@dataclass(frozen=True)
class Space:
    """The solver's vectors have a row for each problem, whose last value multiplies s."""

    passes: Passes | SharedPasses
    u: ValueMap
    #: M, or None for the identity.
    root: np.ndarray | None
    #: m and s, which are zero without an intercept.
    mean: np.ndarray
    constant: float
    spectrum: Spectrum

    @classmethod
    def of(
        cls,
        run: _core.Job,
        passes: Passes | SharedPasses,
        x: Features,
        u: ValueMap,
        R: np.ndarray,
        weights: np.ndarray,
        mean: np.ndarray,
        constant: float,
    ) -> "Space":
        """`weights` say which images the covariance is taken from."""
        root = None if np.array_equal(R, np.eye(len(R))) else root_of(R)
        dimension = x.width * u.n_components
        count = _IMAGES_A_DIMENSION * max(dimension, 256)
        if dimension > _MOST_DIMENSIONS:
            values = min(_MOST_VALUES, available_memory() // 32)
            count = int(np.clip(values // dimension, 2, _MOST_IMAGES))
        rows = np.flatnonzero(weights)
        rows = np.sort(np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False))
        sample = mapped(run, x[rows], u, root)
        root = None if root is None else root.astype(np.float32)
        sample -= _mixed(root, mean[None])
        return cls(passes, u, root, mean, constant, Spectrum.of(sample))

    @property
    def dimension(self) -> int:
        return len(self.mean) + 1

    def unfolded(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the vectors that multiply u(x), and the constants that go with them."""
        vectors = _mixed(self.root, w[:, :-1])
        return vectors, self.constant * w[:, -1] - vectors @ self.mean

    def scores(self, w: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of rows, with w_c . z_i for all of their pairs."""
        vectors, bias = self.unfolded(w)
        for rows, products in self.passes.all_products(vectors):
            yield rows, np.add(products, bias, out=products)

    def products(self, pairs: Pairs, w: np.ndarray) -> np.ndarray:
        """Return w_c . z_i for each pair (i, c)."""
        vectors, bias = self.unfolded(w)
        products = self.passes.products(pairs, vectors)
        products += bias[pairs.problems]
        return products

    def sums(self, pairs: Pairs, factors: np.ndarray) -> np.ndarray:
        """Return, for each problem, the sum of z_i times the factors of its pairs."""
        totals = np.bincount(pairs.problems, factors, pairs.count)[:, None].astype(np.float32)
        sums = self.passes.sums(pairs, factors)
        sums -= totals * self.mean
        return np.hstack([_mixed(self.root, sums), self.constant * totals])

    def precondition(self, gradient: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """Divide by the curvature that f would have if the pairs inside the margin, which cost
        `masses` in all, were of typical images."""
        axes, variances, floor = self.spectrum
        doubled = 2 * masses[:, None].astype(np.float32)
        elsewhere = 1 / (1 + doubled * floor)
        along = gradient[:, :-1] @ axes.T
        along *= 1 / (1 + doubled * variances) - elsewhere
        scaled = gradient * elsewhere
        scaled[:, :-1] += along @ axes
        scaled[:, -1:] = gradient[:, -1:] / (1 + doubled * self.constant**2)
        return scaled

    def typical_change(self, step: np.ndarray) -> np.ndarray:
        """Return about the root mean square by which `step` changes each problem's scores."""
        axes, variances, floor = self.spectrum
        along = np.square(step[:, :-1] @ axes.T) @ (variances - floor)
        rest = floor * row_dots(step[:, :-1], step[:, :-1])
        return np.sqrt(along + rest + np.square(self.constant * step[:, -1]))


def _mixed(root: np.ndarray | None, vectors: np.ndarray) -> np.ndarray:
    if root is None:
        return np.ascontiguousarray(vectors)
    return (root @ vectors.reshape(len(vectors), len(root), -1)).reshape(vectors.shape)
