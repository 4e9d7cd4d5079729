"""The index as users see it."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from hsm_rs._checks import check_count
from hsm_rs._encoding.layout import Layout, LayoutSpec
from hsm_rs._errors import Option
from hsm_rs._estimator import RegionEstimator
from hsm_rs._features import FeatureInput, Features
from hsm_rs._index.compact import (
    LANDMARKS_A_COMPONENT,
    CodeMap,
    as_directions,
    landmark_rows,
    nearest_codes,
)
from hsm_rs._index.exact import Matches, Similarity
from hsm_rs._index.ids import check_new_ids, rows_of
from hsm_rs._kernel.additive import kernel_exponent
from hsm_rs._kernel.exact import inverse_norms
from hsm_rs._kernel.feature_maps import mapped
from hsm_rs._kernel.names import INDEX_RELATIONSHIPS
from hsm_rs._kernel.relationship import RelationshipChoice, learning_view
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._region_features import RegionArray, RegionFeatures
from hsm_rs._runtime import batches, job, require_memory, serial_blas
from hsm_rs._targets import Targets, check_targets

#: Queries that are taken at a time.
_QUERIES = 1 << 12


def _stacked(first: RegionArray, second: RegionArray) -> RegionArray:
    parts = [Features.trusted(X) for X in (first, second)]
    require_memory(sum(2 * x.nbytes for x in parts), "The index", "Make it compact.")
    if isinstance(first, np.ndarray):
        return np.concatenate(
            [first, second if isinstance(second, np.ndarray) else second.toarray()]
        )
    matrices = [sparse.csr_array(x.matrix()) for x in parts]
    return RegionFeatures(sparse.vstack(matrices, format="csr"), first.n_regions)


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
    """Search for the most similar images, under K(x, y) / sqrt(K(x, x) K(y, y)).

    An exact index keeps a float32 copy of the features, sparse if that is smaller. A compact one
    keeps a short code for each image, and its similarity is the cosine between codes: 1 for the
    same image, and about 0 for two at random. A search needs bounded memory beyond its result.

    Parameters
    ----------
    n_components : int, optional
        Makes it compact, with two bytes for each of so many principal components of the kernel.
        It stays exact until it holds twice as many images, and then learns the components for good.
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}, default="chi2"
        How two regions are compared: by 2ab / (a + b), min(a, b), sqrt(ab), ab, or a power mean.
        All but "linear" refuse negative values.
    p : float <= 0, optional
        The exponent of "power_mean".
    gamma : float or "auto", default="auto"
        How strongly R is held to the identity. "auto" suits the scale of the features.
    relationship_penalty : {"l2", "l1"}, default="l2"
        What gamma multiplies: the squares of R, or its absolute values, which gives a sparse R.
    n_regions : int, optional
        N, for flat input of shape (n, N * d).
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.
    relationship : {"auto", "shared", "overlap", "identity"} or (N, N) array, default="auto"
        "shared" learns R from labels; "overlap" needs none; "auto" is the first if `fit` gets
        labels, and otherwise the second.
    layout : Layout, str or array of boxes, optional
        The regions, for "overlap". Without it, the correlation of their features stands in.

    Attributes
    ----------
    R_ : ndarray of shape (N, N)
    ids_ : ndarray of shape (n,)
    features_ : ndarray or RegionFeatures, or None if it is compact
    codes_ : int16 ndarray of shape (n, n_components), or None if it is exact
    paths_ : list of Path or None
        The indexed files, if the index was trained on a data set that names them. An image that
        is added without a path is listed by its id.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((20, 5, 8))
    >>> similarities, indices = HSMIndex(layout="1x1+2x2").fit(X).search(X[3:5], k=2)
    >>> indices[:, 0]
    array([3, 4])
    """

    kernel: str = "chi2"
    _: KW_ONLY
    n_components: int | None = None
    p: float | None = None
    relationship: ArrayLike = "auto"
    layout: LayoutSpec | None = None
    gamma: float | str = "auto"
    relationship_penalty: str = "l2"
    n_regions: int | None = None
    n_jobs: int | None = -1

    _STATE = (
        *RegionEstimator._STATE,
        *("R_", "p_", "features_", "scales_", "code_map_", "codes_", "ids_", "next_id_", "paths_"),
    )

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

    @property
    def _similarity(self) -> Similarity:
        return Similarity(self.p_, self.R_, self.n_jobs)

    def _is_enough_to_compact(self, count: int) -> bool:
        if self.n_components is None:
            return False
        return count >= LANDMARKS_A_COMPONENT * check_count("n_components", self.n_components)

    def _hold(self, x: Features) -> None:
        """Hold these images alone, as codes if there are enough to learn those from."""
        self.features_: RegionArray | None = None
        self.scales_: np.ndarray | None = None
        self.code_map_: CodeMap | None = None
        self.codes_: np.ndarray | None = None
        if self.n_components and self._is_enough_to_compact(len(x)):
            self.code_map_ = CodeMap.learn(self._similarity, x, self.n_components)
            self.codes_ = self.code_map_.codes(self._similarity, x)
            return
        size = min(4 * len(x) * x.width, 16 * x.nonzeros)
        require_memory(size, "The index", "Make it compact, with ", Option("n_components"), ".")
        self.features_, self.scales_ = x.compact(), self._similarity.scales(x)

    def _note_ids(self, ids: np.ndarray) -> None:
        self.ids_: np.ndarray = ids
        if ids.dtype.kind == "i":
            self.next_id_: int = max(self.next_id_, int(ids.max(initial=-1)) + 1)
        self.training_ = replace(self.training_, n_images=len(ids))

    def fit(
        self, X: FeatureInput, y: ArrayLike | None = None, ids: ArrayLike | None = None
    ) -> Self:
        """Index region features X, learning R from the labels `y` if there are any.

        `ids` are integers or strings, one for each image; by default 0, 1 and so on.
        """
        choice = RelationshipChoice.check(
            self.relationship, INDEX_RELATIONSHIPS, self.gamma, self.relationship_penalty
        )
        layout = None if self.layout is None else Layout(self.layout)
        self._is_enough_to_compact(0)
        with self._all_or_nothing():
            self.p_ = kernel_exponent(self.kernel, self.p)
            x = self._check_fit_input(X, choice.flat_regions if layout is None else len(layout))
            if layout is not None and len(layout) != x.shape[1]:
                raise ValueError(f"layout has {len(layout)} regions, but X has {x.shape[1]}.")
            self.next_id_ = 0
            self._note_ids(check_new_ids(ids, len(x), np.zeros(0, np.int64), 0))
            self.R_ = self._relationship(x, y, choice, layout)
            self._hold(x)
            self.paths_: list[Path] | None = None
        return self

    def _grow(self, x: Features) -> None:
        if self.code_map_ is not None and self.codes_ is not None:
            self.codes_ = np.concatenate([self.codes_, self.code_map_.codes(self._similarity, x)])
            return
        assert self.features_ is not None and self.scales_ is not None
        held = len(self.scales_)
        if self.n_components and self._is_enough_to_compact(held + len(x)):
            # Only the landmarks are needed in memory, however many images there are.
            earlier = Features.trusted(self.features_)
            some = x[landmark_rows(len(x), self.n_components)]
            both = Features.trusted(_stacked(self.features_, some.compact()))
            both = replace(both, largest=float(both.values.max(initial=0)))
            self.code_map_ = CodeMap.learn(self._similarity, both, self.n_components)
            parts = [self.code_map_.codes(self._similarity, part) for part in (earlier, x)]
            self.codes_, self.features_, self.scales_ = np.concatenate(parts), None, None
            return
        self.features_ = _stacked(self.features_, x.compact())
        self.scales_ = np.concatenate([self.scales_, self._similarity.scales(x)])

    def add(
        self, X: FeatureInput, ids: ArrayLike | None = None, paths: Iterable[Path] | None = None
    ) -> Self:
        """Index more images, under the R and the components that there are.

        Parameters
        ----------
        X : region features
        ids : array of integers or strings, optional
            New ones. By default integers, which go on from the largest that there has been.
        paths : list of Path, optional
            The images' files, for `paths_`.
        """
        x = self._check_input(X, "ids_")
        new = check_new_ids(ids, len(x), self.ids_, self.next_id_)
        files = None if paths is None else list(map(Path, paths))
        if files is not None and len(files) != len(x):
            raise ValueError(f"paths must have {len(x)} items, one for each row of X.")
        with self._all_or_nothing():
            self._grow(x)
            if files or self.paths_:
                self.paths_ = (self.paths_ or _as_paths(self.ids_)) + (files or _as_paths(new))
            self._note_ids(np.concatenate([self.ids_, new]) if len(self.ids_) else new)
        return self

    def remove(self, ids: ArrayLike) -> Self:
        """Drop the images of these ids. If one is not in the index, none is dropped."""
        check_is_fitted(self, "ids_")
        is_kept = np.ones(len(self.ids_), bool)
        is_kept[rows_of(ids, self.ids_)] = False
        with self._all_or_nothing():
            for name in ("features_", "scales_", "codes_"):
                if (held := getattr(self, name)) is not None:
                    setattr(self, name, held[is_kept])
            self.paths_ = self.paths_ and list(compress(self.paths_, is_kept))
            self._note_ids(self.ids_[is_kept])
        return self

    def _nearest(self, queries: Features, k: int) -> Matches:
        """Return similarities and rows."""
        k = min(check_count("k", k), len(self.ids_))
        require_memory(40 * len(queries) * k, "The matches", "Lower k, or search for fewer images.")
        if not k or not len(queries):
            return np.zeros((len(queries), k), np.float32), np.zeros((len(queries), k), np.int64)
        if self.code_map_ is None or self.codes_ is None:
            images = Features.trusted(self.features_)
            return self._similarity.search(queries, images, np.asarray(self.scales_), k)
        runs = batches(len(queries), 1, _QUERIES)
        directions = (self.code_map_.directions(self._similarity, queries[rows]) for rows in runs)
        found = [nearest_codes(self.codes_, some, k, self.n_jobs) for some in directions]
        return np.vstack([part[0] for part in found]), np.vstack([part[1] for part in found])

    def _neighbours(self, rows: slice, k: int) -> Matches:
        """Return what `_nearest` would, for indexed images."""
        if self.codes_ is None:
            return self._nearest(Features.trusted(self.features_)[rows], k)
        k = min(k, len(self.ids_))
        return nearest_codes(self.codes_, as_directions(self.codes_[rows]), k, self.n_jobs)

    def search(self, X: FeatureInput, k: int = 10) -> Matches:
        """Return the similarities and the ids, each (n, k), of the most similar images, best first.

        With fewer than k indexed images, all of them are returned.
        """
        similarities, rows = self._nearest(self._check_input(X, "ids_"), k)
        return similarities, self.ids_[rows]


def _as_paths(ids: np.ndarray) -> list[Path]:
    return [Path(str(one)) for one in ids.tolist()]
