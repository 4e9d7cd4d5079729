"""Inner products between the regions of one image: HSF and SSH."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from hsm_rs import _core
from hsm_rs._checks import check_number
from hsm_rs._estimator import StatelessTransformer
from hsm_rs._features import FeatureInput, Features, Matrix, check_features
from hsm_rs._kernel.exact import region_kernels
from hsm_rs._kernel.normalizer import check_normalisation, normalised
from hsm_rs._region_features import RegionFeatures
from hsm_rs._runtime import batches, job, zeros

type Selection = slice | Sequence[int] | np.ndarray | None


def _pairs(regions: np.ndarray, diagonal: bool) -> np.ndarray:
    return regions[np.transpose(np.triu_indices(len(regions), k=0 if diagonal else 1))]


def _products(run: _core.Job, x: Features, regions: np.ndarray, diagonal: bool) -> np.ndarray:
    return region_kernels(run, None, x, None, _pairs(regions, diagonal), x.dtype)


def self_similarity(
    X: FeatureInput,
    *,
    diagonal: bool = False,
    n_regions: int | None = None,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Compute the inner products between the regions of each image.

    Parameters
    ----------
    X : array of shape (n, N, d), RegionFeatures, or flat with `n_regions`
        Region features.
    diagonal : bool, default=False
        Include each region with itself, as SSH does. HSF (Eq. 24) does not.
    n_regions : int, optional
        N, for flat input of shape (n, N * d).
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.

    Returns
    -------
    ndarray of shape (n, N (N - 1) / 2), or (n, N (N + 1) / 2) with the diagonal
        The upper triangle, by rows.

    Examples
    --------
    >>> self_similarity([[[1, 2], [3, 4]]], diagonal=True)
    array([[ 5., 11., 25.]])
    """
    x = check_features(X, signed=True, n_regions=n_regions, keep_precision=True, n_jobs=n_jobs)
    return _products(job(n_jobs), x, np.arange(x.shape[1]), diagonal)


def _select(name: str, chosen: Selection, count: int) -> np.ndarray:
    try:
        regions = np.arange(count)
        if chosen is None or isinstance(chosen, slice):
            return regions[chosen or slice(None)]
        return regions[np.array(chosen, ndmin=1)].ravel() if np.size(chosen) else regions[:0]
    except IndexError, TypeError:
        raise ValueError(
            f"{name} must be a slice or a list of regions below {count}; got {chosen!r}."
        ) from None


@dataclass(eq=False, repr=False, kw_only=True)
class SelfSimilarity(StatelessTransformer):
    """Keep some regions, and append the inner products between some, for a linear kernel.

    The defaults give the HSM paper's HSF. SSH compares a D x D grid, with the diagonal, normalised
    and weighted; `make_recipe("sparse-ssh")` sets that up. The output is one region, (n, 1, width),
    or flat if the input is.

    Parameters
    ----------
    keep : slice or list of int, optional
        The regions that are kept; by default all.
    compare : slice or list of int, optional
        The regions whose products are appended; by default all.
    diagonal : bool, default=False
        Include each compared region with itself.
    normalize : bool, default=False
        Give the kept values and the products each a unit length. Raw products of unnormalised
        regions swamp the rest.
    weight : float, default=1.0
        The products' weight in a linear kernel; they are multiplied by its square root.
    power : float, default=1.0
        The kept values are raised to this. The products see the raw ones.
    norm : {"l2", "l1", None}, default=None
        Each kept region is then divided by this norm.
    n_regions : int, optional
        N, for flat input of shape (n, N * d).
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.

    Examples
    --------
    >>> SelfSimilarity(keep=[0]).fit_transform([[[1, 2], [3, 4]]])
    array([[[ 1.,  2., 11.]]])
    """

    keep: Selection = None
    compare: Selection = None
    diagonal: bool = False
    normalize: bool = False
    weight: float = 1.0
    power: float = 1.0
    norm: str | None = None
    n_regions: int | None = None
    n_jobs: int | None = -1

    def fit(self, X: FeatureInput, y: object = None) -> Self:
        """Check the arguments, and remember the shape of X."""
        self._parts(self._check_fit_input(X)[:1].loaded())
        return self

    def _parts(self, x: Features) -> tuple[Matrix, np.ndarray]:
        """Return the kept values and the products, as flat rows."""
        run = job(self.n_jobs)
        _, count, words = x.shape
        keep, compare = _select("keep", self.keep, count), _select("compare", self.compare, count)
        kept = x.matrix()
        products = _products(run, x, compare, self.diagonal)
        if self.keep is not None and x.pattern is None:
            kept = np.take(x.values, keep, axis=1).reshape(len(x), -1)
        elif self.keep is not None:
            columns = (keep[:, None] * words + np.arange(words)).ravel()
            kept = sparse.csr_array(kept[:, columns]).sorted_indices()
        check_normalisation(self.power, self.norm)
        if len(keep) and (self.power, self.norm) != (1, None):
            kept = normalised(
                run, Features.trusted(kept, len(keep)), self.power, self.norm
            ).matrix()
        if self.normalize:
            kept, products = (
                normalised(run, Features.trusted(part), 1, "l2").matrix() if part.shape[1] else part
                for part in (kept, products)
            )
        if not kept.shape[1] + products.shape[1]:
            raise ValueError("keep and compare leave no features. Choose more regions.")
        return kept, products * check_number("weight", self.weight, zero=True) ** 0.5

    def _terms_before(self, X: FeatureInput, terms: np.ndarray) -> np.ndarray:
        """Share out terms of one image's output among its (N, d) input values.

        A product's term goes to each word as that adds to it, half in either region.
        """
        x = self._check_stateless_input(X)
        values = x.dense_rows(np.arange(1)).reshape(x.shape[1:]).astype(np.float64)
        count, words = values.shape
        keep, compare = _select("keep", self.keep, count), _select("compare", self.compare, count)
        kept, of_products = np.split(terms, [len(keep) * words])
        p, q = _pairs(compare, self.diagonal).T
        products = (values @ values.T)[p, q]
        halves = np.zeros((count, count))
        np.add.at(halves, (p, q), of_products / np.where(products, 2 * products, np.inf))
        before = values * ((halves + halves.T) @ values)
        np.add.at(before, keep, kept.reshape(len(keep), words))
        return before

    def transform(self, X: FeatureInput) -> Matrix | RegionFeatures:
        """Return the kept regions followed by the products."""
        x = self._check_stateless_input(X)
        if x.pattern is not None:
            kept, products = self._parts(x)
            return x.like_input(sparse.hstack([kept, sparse.csr_array(products)], format="csr"), 1)
        out = np.empty(0)
        for rows in batches(len(x), x.values[0].nbytes, 1 << 24):
            parts = self._parts(x[rows])
            if not rows.start:
                shape = (len(x), sum(part.shape[1] for part in parts))
                out = zeros(shape, x.values.dtype, "The features", "Transform fewer rows.")
            np.concatenate(parts, axis=1, out=out[rows])
        return x.like_input(out, 1)
