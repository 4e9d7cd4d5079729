"""Search among the features themselves, under K(x, y) / sqrt(K(x, x) K(y, y))."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.additive import Exponent
from hsm_rs._kernel.exact import gram, inverse_norms, self_kernel
from hsm_rs._kernel.feature_maps import mapped
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import batches, job
from hsm_rs._runtime.cluster import map_shards, shards

#: Queries and indexed images compared at a time.
_TILE = (1024, 4096)
#: Fewer queries than this each take a pass over the images. A Gram product packs them first, which
#: costs less beside the work when R mixes regions under a kernel that is no product.
_FEWEST_PACKED, _FEWEST_PACKED_IF_COSTLY = 6, 48

#: The similarities and the rows of each query's best matches.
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


@dataclass(frozen=True)
class Similarity:
    p: Exponent
    R: np.ndarray
    n_jobs: int | None

    def scales(self, x: Features) -> np.ndarray:
        """Return 1 / sqrt(K(x, x)), or 0 for an empty image."""
        own = self_kernel(job(self.n_jobs), self.p, self.R, x, np.float32)
        return inverse_norms(own).astype(np.float32)

    def _kernels(self, queries: Features, images: Features) -> np.ndarray:
        run = job(self.n_jobs)
        is_product = self.p is None or self.p == 0
        is_costly = not is_product and np.count_nonzero(self.R) > self.R.size / 4
        if len(queries) >= (_FEWEST_PACKED_IF_COSTLY if is_costly else _FEWEST_PACKED):
            return gram(run, self.p, self.R, queries, images, np.float32)
        K = np.zeros((len(queries), len(images)), np.float32)
        if is_product:
            phi = ValueMap("identity" if self.p is None else "sqrt")
            vectors = mapped(run, queries, phi, self.R)
            if images.pattern is None:
                _core.dense_products(run, images, phi.core(), vectors, K := K.T.copy())
                return K.T
            _core.scores(run, images, phi.core(), vectors.T.copy(), K := np.zeros(K.shape[::-1]))
            return K.T.astype(np.float32)
        for i, out in enumerate(K):
            _core.single_gram(run, self.p, self.R, queries[i : i + 1], images, out)
        return K

    def _search_shard(self, queries: Features, k: int, shard: _Shard) -> Matches:
        results = []
        for rows in batches(len(queries), 1, _TILE[0]):
            own = self.scales(queries[rows])
            best: list[Matches] = []
            for part in batches(len(shard.images), len(own), _TILE[0] * _TILE[1]):
                K = self._kernels(queries[rows], shard.images[part])
                K *= own[:, None]
                K *= shard.scales[part]
                indices = np.broadcast_to(shard.first + np.arange(part.start, part.stop), K.shape)
                best = [_best([*best, (K, indices)], k)]
            results += best
        return np.vstack([part[0] for part in results]), np.vstack([part[1] for part in results])

    def search(self, queries: Features, images: Features, scales: np.ndarray, k: int) -> Matches:
        parts = [_Shard(images[rows], scales[rows], rows.start) for rows in shards(len(images))]
        return _best(list(map_shards(partial(self._search_shard, queries, k), parts)), k)
