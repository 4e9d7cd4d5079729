"""The vectors z_i = [M (u(x_i) - m), s] that the primal solver sees.

They are never built: M and m are applied to the solver's side of each product.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.feature_maps import mapped
from hsm_rs._kernel.relationship import root_of
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import available_memory
from hsm_rs._svm.curvature import Covariance, by_regions
from hsm_rs._svm.margins import Pairs
from hsm_rs._svm.passes import Passes, SharedPasses

#: The covariance is estimated from one image in so many, within these bounds and so many values.
_SAMPLED, _SAMPLE_SIZES, _MOST_VALUES = 16, (512, 8192), 1 << 25


def row_dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b).astype(np.float64)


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
    covariance: Covariance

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
    ) -> Space:
        """`weights` say which images the covariance is taken from."""
        root = None if np.array_equal(R, np.eye(len(R))) else root_of(R)
        rows = np.flatnonzero(weights)
        room = min(_MOST_VALUES, available_memory() // 32) // (x.width * u.n_components)
        count = min(np.clip(len(rows) // _SAMPLED, *_SAMPLE_SIZES), max(room, 2), len(rows))
        rows = np.random.default_rng(0).choice(rows, count, replace=False)
        sample = mapped(run, x[rows], u, root)
        root = None if root is None else root.astype(np.float32)
        sample -= by_regions(root, mean[None])
        return cls(passes, u, root, mean, constant, Covariance.of(sample, len(R), u.n_components))

    @property
    def dimension(self) -> int:
        return len(self.mean) + 1

    def unfolded(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the vectors that multiply u(x), and the constants that go with them."""
        vectors = by_regions(self.root, w[:, :-1])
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
        return np.hstack([by_regions(self.root, sums), self.constant * totals])

    def preconditioner(self, masses: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return what divides gradients by the Hessians, for the costs inside each margin."""
        inverse = self.covariance.inverse_hessians(masses)
        stiffness = (1 + 2 * masses[:, None] * self.constant**2).astype(np.float32)
        return lambda slopes: np.hstack([inverse(slopes[:, :-1]), slopes[:, -1:] / stiffness])

    def typical_change(self, step: np.ndarray) -> np.ndarray:
        """Return about the root mean square by which `step` changes each problem's scores."""
        variances = self.covariance.variance_along(step[:, :-1])
        return np.sqrt(variances + np.square(self.constant * step[:, -1]))
