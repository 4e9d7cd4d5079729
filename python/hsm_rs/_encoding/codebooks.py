"""Learning from a sample of descriptors: PCA, k-means, Gaussian mixtures and dictionaries."""

from typing import NamedTuple

import numpy as np

from hsm_rs import _core
from hsm_rs._runtime import batches, map_blas, serial_blas

#: No variance of a mixture falls below this share of the mean variance within clusters.
_VARIANCE_FLOOR = 0.02
_DICTIONARY_BATCH = 512
#: An axis with less than this share of the first one's variance holds only rounding.
_CONSTANT = 1e-6


class Mixture(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def pca(
    run: _core.Job, points: np.ndarray, n_components: int, whiten: float, drop_constant: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the leading axes, each divided by its deviation to the power `whiten`."""
    runs = batches(len(points), points[0].nbytes, max(1 << 20, 16 * points.shape[1] ** 2))
    sums = map_blas(lambda rows: points[rows].sum(axis=0, dtype=np.float64), runs, run.threads)
    mean = (np.sum(sums, axis=0) / len(points)).astype(np.float32)

    def scatter(rows: slice) -> np.ndarray:
        centred = points[rows] - mean
        return centred.T @ centred

    covariance = np.sum(map_blas(scatter, runs, run.threads), axis=0, dtype=np.float64)
    with serial_blas():
        variances, vectors = np.linalg.eigh(covariance)
    if drop_constant:
        varying = np.count_nonzero(variances > _CONSTANT * variances[-1])
        n_components = min(n_components, max(int(varying), 1))
    variances, axes = variances[::-1][:n_components], vectors.T[::-1][:n_components]
    if whiten and variances[0] > 0:
        scales = np.maximum(variances / variances[0], _CONSTANT) ** (-whiten / 2)
        # The total variance stays, so that appended coordinates keep their weight.
        axes = axes * (scales * np.sqrt(variances.sum() / (variances * scales**2).sum()))[:, None]
    return mean, np.ascontiguousarray(axes, np.float32)


def _seed_words(
    run: _core.Job, points: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Draw starting words, each likelier the farther it is from those before (k-means++).

    Few words need the care, since a cluster without a word would stay so. Many words are drawn in
    a few large rounds, which costs no more than an iteration.
    """
    points = points[: max(20 * count, 4096)]
    words = np.empty((0, points.shape[1]), np.float32)
    distances = np.ones(len(points))
    while len(words) < count:
        size = min(len(words) // 4 + 1, count - len(words))
        # The largest of these keys are a weighted sample without replacement.
        keys = distances / random.exponential(size=len(points))
        new = points[np.argpartition(-keys, size - 1)[:size]]
        latest = _core.nearest_distances(run, points, new)
        distances = np.minimum(distances, latest) if len(words) else latest
        words = np.vstack([words, new])
    return words


def kmeans(
    run: _core.Job, points: np.ndarray, count: int, max_iter: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the words, each point's word, and the mean squared distance. Points are shuffled."""
    words = _seed_words(run, points, count, random)
    return words, *_core.kmeans(run, points, words, max_iter, tol=1e-4)


def mixture(
    run: _core.Job, points: np.ndarray, count: int, max_iter: int, random: np.random.Generator
) -> Mixture:
    """Return the weights, means and diagonal variances, by EM from k-means."""
    means, labels, _ = kmeans(run, points, count, 10, random)
    some = slice(32768)
    offsets = points[some] - means.take(labels[some], axis=0)
    within = np.square(offsets).mean(axis=0, dtype=np.float64)
    # A constant dimension has no spread of its own to take a share of.
    within = np.maximum(within, max(1e-6 * within.mean(), 1e-10 * np.square(means).mean(), 1e-30))
    weights = np.maximum(np.bincount(labels, minlength=count), 1) / len(points)
    variances = np.tile(within, (count, 1))
    parameters = Mixture(weights.astype(np.float32), means, variances.astype(np.float32))
    floors = (_VARIANCE_FLOOR * within).astype(np.float32)
    _core.fit_mixture(run, points, parameters, floors, max_iter, tol=1e-3)
    return parameters


def dictionary(
    run: _core.Job,
    points: np.ndarray,
    count: int,
    alpha: float,
    steps: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Return atoms of at most unit length, learned online from shuffled points."""
    atoms = random.standard_normal((count, points.shape[1])).astype(np.float32)
    textured = points[np.flatnonzero(points.any(axis=1))[:count]]
    atoms[: len(textured)] = textured
    atoms /= np.abs(atoms).max(axis=1, keepdims=True)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    _core.learn_dictionary(run, points, atoms, alpha, steps, _DICTIONARY_BATCH)
    return atoms
