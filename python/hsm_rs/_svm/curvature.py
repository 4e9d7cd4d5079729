"""The covariance of the training images, as a diagonal and a few axes, and its use as a Hessian.

With the cost m inside the margin, a problem's Hessian is about I + 2 m times the covariance.
"""

from dataclasses import dataclass

import numpy as np

#: The most axes, and the sampled images that each needs.
_MOST_AXES, _IMAGES_AN_AXIS = 128, 4
#: An axis is kept if it has so many times the variance of the least that was found.
_CLEAR = 1.5
#: A value's variance leans to that of the region's other words, as if by so many images.
_PRIOR_IMAGES = 8
#: More regions than this cost too much to rotate.
_MOST_REGIONS = 128
#: A direction is flat if it has less than this share of the variance that the diagonal gives it.
_FLAT = 0.2


def by_regions(matrix: np.ndarray | None, vectors: np.ndarray) -> np.ndarray:
    """Multiply each row's regions by an (N, N) matrix. None is the identity."""
    if matrix is None:
        return np.ascontiguousarray(vectors)
    return (matrix @ vectors.reshape(len(vectors), len(matrix), -1)).reshape(vectors.shape)


def _word_sums(vectors: np.ndarray, regions: int, components: int) -> np.ndarray:
    by_word = vectors.reshape(len(vectors), regions, -1, components)
    return np.asarray(np.ones(by_word.shape[2], np.float32) @ by_word)


def _decorrelation(sample: np.ndarray, regions: int) -> np.ndarray | None:
    if not 1 < regions <= _MOST_REGIONS:
        return None
    some = sample[:256].reshape(-1, regions, sample.shape[1] // regions)
    return np.ascontiguousarray(np.linalg.eigh((some @ some.mT).sum(axis=0))[1].T)


def _principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of rows' rows that are above rounding, and orthonormal axes."""
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-6 * values.max(initial=0)
    return values[kept], (vectors[:, kept] / np.sqrt(values[kept])).T @ rows


def _leading(sample: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return about the `count` largest variances and their axes, by subspace iteration."""
    axes = sample[:count]
    for _ in range(2):
        axes = _principal(axes @ sample.T)[1] @ sample
    squares, axes = _principal(axes)
    return squares / len(sample), axes


@dataclass(frozen=True)
class Totals:
    """Directions that weigh all words of a region alike, and along which images hardly differ.

    Normalised regions have these. A diagonal overrates their curvature a hundredfold.
    """

    #: (directions, N, components), of unit length once repeated for each word.
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray, regions: int, components: int) -> Totals:
        size = regions * components
        if size * _IMAGES_AN_AXIS > len(sample) or regions > _MOST_REGIONS:
            return cls(np.zeros((0, regions, components), np.float32), np.zeros(0, np.float32))
        words = sample.shape[1] // size
        totals = _word_sums(sample, regions, components).reshape(-1, size) / np.sqrt(words)
        variances, axes = np.linalg.eigh(totals.T @ totals / len(sample))
        by_value = np.einsum("ij,ij->j", sample, sample)[None] / len(sample)
        diagonal = _word_sums(by_value, regions, components).ravel() / words
        kept = variances < _FLAT * (diagonal @ np.square(axes))
        axes = (axes.T[kept] / np.sqrt(words)).reshape(-1, regions, components)
        return cls(axes.astype(np.float32), np.maximum(variances[kept], 0).astype(np.float32))

    def add_steps(self, gradients: np.ndarray, doubled: np.ndarray, out: np.ndarray) -> None:
        """Add Newton's step along these directions, for twice the cost inside each margin."""
        if not len(self.axes):
            return
        _, regions, components = self.axes.shape
        slopes = np.tensordot(
            _word_sums(gradients, regions, components), self.axes, ([1, 2], [1, 2])
        )
        steps = np.tensordot(slopes / (1 + doubled * self.variances), self.axes, 1)
        out.reshape(len(out), regions, -1, components, copy=False)[:] += steps[:, :, None]


@dataclass(frozen=True)
class Covariance:
    """diag(`floor`) + `factors`' `factors`, once the regions have been turned by `rotation`."""

    rotation: np.ndarray | None
    floor: np.ndarray
    factors: np.ndarray
    totals: Totals

    @classmethod
    def of(cls, sample: np.ndarray, regions: int, components: int) -> Covariance:
        """`sample` has centred rows in no order, and may be overwritten."""
        count, dimension = sample.shape
        rotation = _decorrelation(sample, regions)
        sample = by_regions(rotation, sample)
        totals = Totals.of(sample, regions, components)
        sums = np.einsum("ij,ij->j", sample, sample).reshape(regions, -1, components)
        prior = _PRIOR_IMAGES * sums.mean(axis=1, keepdims=True) / count
        own = ((sums + prior) / (count + _PRIOR_IMAGES)).ravel()
        own += 1e-12 * own.max() + np.finfo(np.float32).tiny
        sample /= np.sqrt(own)
        variances, axes = _leading(sample, min(_MOST_AXES, dimension, count // _IMAGES_AN_AXIS))
        # The rest is overrated if the axes are few, which only makes its steps careful.
        rest = variances.min() if len(variances) else 1.0
        kept = variances > _CLEAR * rest
        excess = variances[kept] - rest
        factors = np.sqrt(excess)[:, None] * axes[kept] * np.sqrt(own)
        return cls(rotation, own * np.float32(rest), factors, totals)

    def variance_along(self, vectors: np.ndarray) -> np.ndarray:
        turned = by_regions(self.rotation, vectors)
        along = turned @ self.factors.T
        return np.asarray(np.square(turned) @ self.floor + np.vecdot(along, along))

    def inverse_hessians(self, masses: np.ndarray) -> Preconditioner:
        """It is exact for the median of `masses`, and positive definite for all."""
        doubled = 2 * masses[:, None].astype(np.float32)
        typical = np.median(doubled)
        variances, axes = _principal(self.factors / np.sqrt(1 + typical * self.floor))
        level = self.floor.mean()
        stiffness = doubled * variances * (1 + typical * level) / (1 + doubled * level)
        # Float32 axes are not orthogonal enough to take off all of a part.
        damping = np.minimum(stiffness / (1 + stiffness), 0.999)
        scales = 1 / np.sqrt(1 + doubled * self.floor)
        return Preconditioner(self, doubled, scales, axes, damping)


@dataclass(frozen=True)
class Preconditioner:
    """Arrays other than `axes` have a row for each problem."""

    covariance: Covariance
    #: Twice the cost inside the margin.
    doubled: np.ndarray
    scales: np.ndarray
    axes: np.ndarray
    #: The share that is taken off along each axis.
    damping: np.ndarray

    def __call__(self, gradients: np.ndarray) -> np.ndarray:
        rotation = self.covariance.rotation
        turned = by_regions(rotation, gradients)
        scaled = turned * self.scales
        scaled -= (scaled @ self.axes.T * self.damping) @ self.axes
        scaled *= self.scales
        self.covariance.totals.add_steps(turned, self.doubled, scaled)
        return by_regions(None if rotation is None else rotation.T, scaled)
