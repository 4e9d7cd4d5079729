"""Short codes, by principal components of the normalised HSM kernel.

With z(x) the image in the kernel's feature space, at unit length, the axes are the leading
eigenvectors of the centred Gram matrix of some landmark images. Through the value map each is a
vector of weights, so the landmarks need not be kept. A code is the centred projection, again at
unit length: what all images share then counts for nothing, and ranking gains from that. It gains
again from damping the directions along which near neighbours differ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._index.exact import Matches, Similarity
from hsm_rs._kernel.exact import inverse_norms
from hsm_rs._kernel.mixing import centred
from hsm_rs._kernel.value_maps import Fineness, ValueMap, choose_map
from hsm_rs._runtime import batches, job, require_memory, serial_blas, zeros
from hsm_rs._schema import Saved
from hsm_rs._svm.kernels import MappedKernel
from hsm_rs._svm.models import PrimalModel

#: The landmarks, and the fewest for each component.
_LANDMARKS, LANDMARKS_A_COMPONENT = 1500, 2
#: The length of a code.
_UNIT = np.iinfo(np.int16).max
#: An axis of less variance is rounding.
_LEAST_VARIANCE = 1e-8
#: Half floats reach 65,504.
_LARGEST_WEIGHT = 2.0**14
#: Images that are projected at a time.
_ROWS = 1 << 14
#: So many of a landmark's nearest are taken to show the same thing.
_NEIGHBOURS = 5
#: Times their mean variance, this is added along every direction in which those differ.
_RIDGE = 2.0


def landmark_rows(n: int, n_components: int) -> np.ndarray:
    wanted = max(_LANDMARKS, LANDMARKS_A_COMPONENT * n_components)
    return np.sort(np.random.default_rng(0).choice(n, min(wanted, n), replace=False))


def _damping(coordinates: np.ndarray) -> np.ndarray:
    """Return the matrix that partly whitens the differences between neighbouring landmarks."""
    units = coordinates * inverse_norms(np.vecdot(coordinates, coordinates))[:, None]
    nearest = np.argsort(-units @ units.T, axis=1, kind="stable")[:, 1 : 1 + _NEIGHBOURS]
    differences = (units[nearest] - units[:, None]).reshape(-1, units.shape[1])
    variances, axes = np.linalg.eigh(differences.T @ differences / len(differences))
    ridge = _RIDGE * variances.mean() + _LEAST_VARIANCE
    return np.asarray((axes / np.sqrt(1 + variances / ridge)) @ axes.T)


def _axes(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each axis as a combination of the landmarks, and the mean's coordinate on it."""
    n = len(gram)
    variances, vectors = linalg.eigh(centred(gram), subset_by_index=(max(n - count, 0), n - 1))
    kept = np.flatnonzero(variances > _LEAST_VARIANCE * n)[::-1]
    if not len(kept):  # all are the same, so only the likeness to them can be told
        return np.ones((1, n)), np.zeros(1)
    vectors, deviations = vectors[:, kept], np.sqrt(variances[kept])
    coefficients = _damping(vectors * deviations) @ (vectors / deviations).T
    coefficients -= coefficients.mean(axis=1, keepdims=True)
    return coefficients, coefficients @ gram.mean(axis=1)


@dataclass(frozen=True, eq=False)
class CodeMap(Saved):
    """An image's coordinates are u(x) . `weights` `scale` / sqrt(K(x, x)) - `centre`."""

    u: ValueMap
    #: Half floats, of shape (N, d * components of u, axes).
    weights: np.ndarray
    scale: float
    centre: np.ndarray

    @classmethod
    def learn(cls, similarity: Similarity, x: Features, count: int) -> CodeMap:
        """Find up to `count` axes, from landmarks among `x`."""
        x = x[landmark_rows(len(x), count)]
        run = job(similarity.n_jobs)
        # One component for each value ranks as well as two, in half the size and the time.
        u = choose_map(run, x, similarity.p, np.ones(len(x)), Fineness.for_export(1), 1)
        kernel = MappedKernel(u, u)
        scales = similarity.scales(x).astype(np.float64)
        gram = kernel.gram(run, x, similarity.R) * np.outer(scales, scales)
        with serial_blas():
            coefficients, centre = _axes(gram, count)
        weights = kernel.model(run, x, similarity.R, coefficients * scales, centre).weights
        scale = float(max(weights.max(), -weights.min())) / _LARGEST_WEIGHT or 1.0
        weights /= scale
        return cls(u, weights.astype(np.float16), scale, centre)

    @cached_property
    def _model(self) -> PrimalModel:
        require_memory(2 * self.weights.nbytes, "The index's axes", "Use fewer components.")
        return PrimalModel(self.u, self.weights.astype(np.float32), np.zeros(len(self.centre)))

    def directions(self, similarity: Similarity, x: Features) -> np.ndarray:
        """Return each image's coordinates at unit length. An empty image's are zero."""
        scales = similarity.scales(x)[:, None]
        coordinates = self._model.scores(job(similarity.n_jobs), x) * scales * self.scale
        coordinates -= self.centre * (scales > 0)
        coordinates *= inverse_norms(np.vecdot(coordinates, coordinates))[:, None]
        return coordinates.astype(np.float32)

    def codes(self, similarity: Similarity, x: Features) -> np.ndarray:
        codes = zeros((len(x), len(self.centre)), np.int16, "The index", "Index fewer images.")
        for rows in batches(len(x), 1, _ROWS):
            codes[rows] = np.rint(_UNIT * self.directions(similarity, x[rows]))
        return codes


def nearest_codes(codes: np.ndarray, queries: np.ndarray, k: int, n_jobs: int | None) -> Matches:
    """Return the cosines and the rows of the k codes that are nearest to each unit query."""
    cosines, rows = (np.zeros((len(queries), k), dtype) for dtype in (np.float32, np.int64))
    _core.most_similar(job(n_jobs), codes, queries, cosines, rows)
    return cosines, rows


def as_directions(codes: np.ndarray) -> np.ndarray:
    return codes / np.float32(_UNIT)
