"""Search for the most similar images."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from hsm_rs._checks import check_count
from hsm_rs._cluster import map_shards, shards
from hsm_rs._estimator import RegionEstimator
from hsm_rs._regions import Regions
from hsm_rs._runtime import batches, job, require_memory, serial_blas
from hsm_rs._targets import check_targets
from hsm_rs.encoding.layout import Layout
from hsm_rs.kernel.additive import Exponent, kernel_exponent
from hsm_rs.kernel.exact import gram, inverse_norms, self_kernel
from hsm_rs.kernel.expansion import ValueMap
from hsm_rs.kernel.maps import mapped
from hsm_rs.kernel.relationship import Relationship, relating_map

#: Queries and indexed images compared at a time.
_TILE = (1024, 4096)
Matches = tuple[np.ndarray, np.ndarray]


def _best(parts: list[Matches], k: int) -> Matches:
    """Keep the k most similar of each row; of equals, the one listed first."""
    similarities, indices = (np.hstack(side) for side in zip(*parts, strict=True))
    if similarities.shape[1] > 4 * k:  # narrow down before sorting
        cut = np.partition(similarities, -k, axis=1)[:, -k, None]
        width = (similarities >= cut).sum(axis=1).max()
        kept = np.argsort(similarities < cut, axis=1, kind="stable")[:, :width]
        similarities, indices = (np.take_along_axis(a, kept, 1) for a in (similarities, indices))
    order = np.argsort(-similarities, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(similarities, order, 1), np.take_along_axis(indices, order, 1)


def _search_shard(
    queries: Regions,
    p: Exponent,
    R: np.ndarray,
    k: int,
    n_jobs: int | None,
    images: Regions,
    scales: np.ndarray,
    first: int,
) -> Matches:
    run, results = job(n_jobs), []
    for rows in batches(len(queries), 1, _TILE[0]):
        own = inverse_norms(self_kernel(run, p, R, queries[rows], np.float32)).astype(np.float32)
        best: list[Matches] = []
        for part in batches(len(images), 1, _TILE[1]):
            K = gram(run, p, R, queries[rows], images[part], np.float32)
            K *= own[:, None]
            K *= scales[part]
            indices = np.broadcast_to(first + np.arange(part.start, part.stop), K.shape)
            best = [_best([*best, (K, indices)], k)]
        results += best
    return np.vstack([part[0] for part in results]), np.vstack([part[1] for part in results])


def _measured_overlap(x: Regions, phi: ValueMap, n_jobs: int | None) -> np.ndarray:
    """Return the correlation between the regions of an image, which their overlap causes."""
    count = int(np.clip((1 << 24) // (x.width * phi.n_components), 2, 256))
    rows = np.unique(np.linspace(0, len(x) - 1, count).astype(int))
    values = mapped(job(n_jobs), x[rows], phi).reshape(len(rows), x.shape[1], -1)
    centred = (
        (values - values.mean(axis=0)).swapaxes(0, 1).reshape(x.shape[1], -1).astype(np.float64)
    )
    with serial_blas():
        covariance = centred @ centred.T
    scales = inverse_norms(covariance.diagonal())
    R = covariance * np.outer(scales, scales)
    np.fill_diagonal(R, 1)
    return R


@dataclass(eq=False, repr=False)
class HSMIndex(RegionEstimator):
    """Exact search under the normalised similarity K(x, y) / sqrt(K(x, x) K(y, y)).

    The index keeps a float32 copy of the features, sparse if that is smaller. A search needs
    bounded memory beyond that and its result.

    Parameters
    ----------
    kernel, p, gamma, relationship_penalty, n_regions, n_jobs
        As in `HSMClassifier`.
    relationship : {"auto", "shared", "overlap", "identity"} or array of shape (N, N)
        "shared" learns R from labels; "overlap" needs none; "auto" is the first if `fit` gets
        labels, and otherwise the second.
    layout : Layout, or what it takes
        The regions, for "overlap". Without it, the correlation of their features stands in.

    Attributes
    ----------
    R_ : ndarray of shape (N, N)
    features_ : ndarray or RegionFeatures

    Examples
    --------
    >>> X = np.random.default_rng(0).random((20, 5, 8))
    >>> similarities, indices = HSMIndex(layout="1x1+2x2").fit(X).search(X[3:5], k=2)
    >>> indices[:, 0]
    array([3, 4])
    """

    kernel: str = "chi2"
    _: KW_ONLY
    p: float | None = None
    relationship: Any = "auto"
    layout: Any = None
    gamma: float | str = "auto"
    relationship_penalty: str = "l2"
    n_regions: int | None = None
    n_jobs: int | None = -1

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index region features X, learning R from the labels `y` if there are any."""
        kinds = ["auto", "shared", "overlap", "identity"]
        choice = Relationship.check(self.relationship, kinds, self.gamma, self.relationship_penalty)
        kind = choice.kind if choice.kind != "auto" else "overlap" if y is None else "shared"
        p, layout = (
            kernel_exponent(self.kernel, self.p),
            None if self.layout is None else Layout(self.layout),
        )
        with self._all_or_nothing():
            x = self._check_fit_input(
                X, flat_regions=choice.flat_regions if layout is None else len(layout)
            )
            if layout is not None and len(layout) != x.shape[1]:
                raise ValueError(f"layout has {len(layout)} regions, but X has {x.shape[1]}.")
            self.R_ = choice.fixed(x)
            if kind == "overlap" and layout is not None:
                self.R_ = layout.overlap()
            elif kind in ("overlap", "shared"):
                phi = relating_map(x, p, np.ones(len(x)), self.n_jobs)
                if kind == "overlap":
                    self.R_ = _measured_overlap(x, phi, self.n_jobs)
                else:
                    self.R_ = choice.learn(x, phi, check_targets(y, len(x)), self.n_jobs)[0]
            require_memory(
                min(4 * len(x) * x.width, 16 * x.nonzeros), "The index", "Index fewer images."
            )
            self.features_, self.p_ = x.compact(), p
            own = self_kernel(job(self.n_jobs), p, self.R_, x, np.float32)
            self.scales_ = inverse_norms(own).astype(np.float32)
        return self

    def search(self, X: Any, k: int = 10) -> Matches:
        """Return the similarities and indices, each (n, k), of the most similar images, best first.

        With fewer than k indexed images, all of them are returned.
        """
        queries, images = self._check_input(X, "scales_"), Regions.trusted(self.features_)
        k = min(check_count("k", k), len(images))
        require_memory(40 * len(queries) * k, "The matches", "Lower k, or search for fewer images.")
        tasks = [(images[rows], self.scales_[rows], rows.start) for rows in shards(len(images))]
        return _best(
            list(map_shards(_search_shard, tasks, queries, self.p_, self.R_, k, self.n_jobs)), k
        )
