"""Search for the most similar images."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs._checks import check_count
from hsm_rs._encoding.layout import Layout, LayoutSpec
from hsm_rs._estimator import RegionEstimator
from hsm_rs._features import FeatureInput, Features
from hsm_rs._kernel.additive import Exponent, kernel_exponent
from hsm_rs._kernel.exact import gram, inverse_norms, self_kernel
from hsm_rs._kernel.feature_maps import mapped
from hsm_rs._kernel.names import INDEX_RELATIONSHIPS
from hsm_rs._kernel.relationship import RelationshipChoice, learning_view
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import batches, job, require_memory, serial_blas
from hsm_rs._runtime.cluster import map_shards, shards
from hsm_rs._targets import Targets, check_targets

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


class _Shard(NamedTuple):
    images: Features
    scales: np.ndarray
    #: The number of its first image in the index.
    first: int


def _search_shard(
    queries: Features, p: Exponent, R: np.ndarray, k: int, n_jobs: int | None, shard: _Shard
) -> Matches:
    run = job(n_jobs)
    results = []
    for rows in batches(len(queries), 1, _TILE[0]):
        own = inverse_norms(self_kernel(run, p, R, queries[rows], np.float32)).astype(np.float32)
        best: list[Matches] = []
        for part in batches(len(shard.images), 1, _TILE[1]):
            K = gram(run, p, R, queries[rows], shard.images[part], np.float32)
            K *= own[:, None]
            K *= shard.scales[part]
            indices = np.broadcast_to(shard.first + np.arange(part.start, part.stop), K.shape)
            best = [_best([*best, (K, indices)], k)]
        results += best
    return np.vstack([part[0] for part in results]), np.vstack([part[1] for part in results])


def _measured_overlap(
    x: Features, rows: np.ndarray, phi: ValueMap, n_jobs: int | None
) -> np.ndarray:
    """Return the correlation between the regions of an image, which their overlap causes."""
    count = int(np.clip((1 << 24) // (x.width * phi.n_components), 2, 256))
    rows = np.unique(rows[np.linspace(0, len(rows) - 1, count).astype(int)])
    values = mapped(job(n_jobs), x[rows], phi).reshape(len(rows), x.shape[1], -1)
    by_region = values.swapaxes(0, 1).astype(np.float64)
    centred = (by_region - by_region.mean(axis=1, keepdims=True)).reshape(x.shape[1], -1)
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
    paths_ : list of Path or None
        The indexed files, if the index was trained on a data set that names them.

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
    relationship: ArrayLike = "auto"
    layout: LayoutSpec | None = None
    gamma: float | str = "auto"
    relationship_penalty: str = "l2"
    n_regions: int | None = None
    n_jobs: int | None = -1

    _STATE = (*RegionEstimator._STATE, "R_", "p_", "features_", "scales_", "paths_")

    def _relationship(
        self, x: Features, y: ArrayLike | None, choice: RelationshipChoice, layout: Layout | None
    ) -> np.ndarray:
        kind = choice.kind if choice.kind != "auto" else "overlap" if y is None else "shared"
        if kind not in ("overlap", "shared"):
            return choice.fixed(x)
        if kind == "overlap" and layout is not None:
            return layout.overlap()
        run = job(self.n_jobs)
        targets = check_targets(y, len(x)) if kind == "shared" else Targets.unlabelled(len(x))
        found, phi = learning_view(run, x, self.p_, targets)
        if kind == "overlap":
            return _measured_overlap(x, np.flatnonzero(found.weights), phi, self.n_jobs)
        return choice.learn(run, x, found, phi, targets).R

    def fit(self, X: FeatureInput, y: ArrayLike | None = None) -> Self:
        """Index region features X, learning R from the labels `y` if there are any."""
        choice = RelationshipChoice.check(
            self.relationship, INDEX_RELATIONSHIPS, self.gamma, self.relationship_penalty
        )
        layout = None if self.layout is None else Layout(self.layout)
        with self._all_or_nothing():
            self.p_ = kernel_exponent(self.kernel, self.p)
            x = self._check_fit_input(X, choice.flat_regions if layout is None else len(layout))
            if layout is not None and len(layout) != x.shape[1]:
                raise ValueError(f"layout has {len(layout)} regions, but X has {x.shape[1]}.")
            self.R_ = self._relationship(x, y, choice, layout)
            size = min(4 * len(x) * x.width, 16 * x.nonzeros)
            require_memory(size, "The index", "Index fewer images.")
            self.features_ = x.compact()
            own = self_kernel(job(self.n_jobs), self.p_, self.R_, x, np.float32)
            self.scales_ = inverse_norms(own).astype(np.float32)
            self.paths_: list[Path] | None = None
        return self

    def search(self, X: FeatureInput, k: int = 10) -> Matches:
        """Return the similarities and indices, each (n, k), of the most similar images, best first.

        With fewer than k indexed images, all of them are returned.
        """
        queries = self._check_input(X, "scales_")
        images = Features.trusted(self.features_)
        k = min(check_count("k", k), len(images))
        require_memory(40 * len(queries) * k, "The matches", "Lower k, or search for fewer images.")
        parts = [
            _Shard(images[rows], self.scales_[rows], rows.start) for rows in shards(len(images))
        ]
        search = partial(_search_shard, queries, self.p_, self.R_, k, self.n_jobs)
        return _best(list(map_shards(search, parts)), k)
