"""What would defeat float32 or the automatic C, found before learning starts.

Three things do. An offset that all images share drowns their differences, so features are then read
relative to a typical image. A few wild images would set every mean and scale, so they are left out
of those, though not out of training. A few wild values in most images do the same, and drown the
rest. Sizes are those of x for the linear kernel, and of sqrt(x) for the others, where k(x, x) = x.
"""

from dataclasses import dataclass

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.additive import Exponent
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._runtime import serial_blas
from hsm_rs._targets import Targets

#: Images that stand for the rest.
_SAMPLE = 15
#: Rounding errors in scores grow as sqrt(n) times K(x, x) over the variance, and reach 1e-3 here.
_OFFSET_LIMIT = 1000.0
#: An image is wild if its squared length is this many times what nine in ten stay below.
_WILD_IMAGE = 100.0
#: The automatic C and the value map bear kernels this many times the size of what matters in them.
_HARMLESS = 10.0


@dataclass(frozen=True)
class Survey:
    """The findings on one training set."""

    #: Sample weights, without the wild images, for means, scales, the value map and A.
    weights: np.ndarray
    #: An (N, d) point to read the features from, or None for zero.
    origin: np.ndarray | None = None
    #: How many times too large wild values make the variance, and they or an offset the kernel.
    inflation: float = 1.0
    bulk: float = 1.0
    #: A sentence that names the wildest value, if there is any.
    culprit: str | None = None
    #: Whether no value dwarfs the differences between images, so that 16 bits can hold them.
    even: bool = False
    #: Whether nine images in ten, of more than one class, have no value but zero.
    blank: bool = False


def _spread_over(rows: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Return `count` of `rows`, from the smallest to the largest, whatever their order."""
    ranks = np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)
    return rows[np.argsort(sizes[rows], kind="stable")[ranks]]


def _typical(rows: np.ndarray, lengths: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the image of median length from each class that has five or more."""
    ordered = rows[np.lexsort((lengths[rows], groups[rows]))]
    _, first, sizes = np.unique(groups[ordered], return_index=True, return_counts=True)
    return ordered[(first + sizes // 2)[sizes >= 5]]


def _sized(values: np.ndarray, p: Exponent) -> np.ndarray:
    return values if p is None else np.sqrt(values)


def _deviations(
    x: Features, p: Exponent, origin: np.ndarray | None, rows: np.ndarray
) -> np.ndarray:
    values = _sized(x.dense_rows(rows), p)
    return values if origin is None else values - _sized(origin.ravel(), p)


def _wild_values(squares: np.ndarray) -> tuple[float, float]:
    """Return the least of the values that each outweigh a whole image of the smaller ones, and the
    sum of all values over that of the smaller ones. At most a quarter can be wild."""
    mean = squares.sum() / max(np.count_nonzero(squares), 1)
    if np.vdot(squares, squares < mean) > len(squares) * squares.max():  # the usual case
        return np.inf, 1.0
    ordered = np.sort(squares[squares > 0]).astype(np.float64)
    below = np.r_[0, np.cumsum(ordered)]
    first = int(np.ceil(0.75 * len(ordered)))
    wild = first + np.flatnonzero(ordered[first:] > below[first:-1] / len(squares))
    return (ordered[wild[0]], below[-1] / below[wild[0]]) if len(wild) else (np.inf, 1.0)


def _class_signal(values: np.ndarray, labels: np.ndarray) -> float:
    """Return by how many standard errors images with the same labels are more alike than others."""
    values = values - values.mean(axis=0, dtype=np.float64)
    labels = labels - labels.mean(axis=0)
    with serial_blas():
        likeness, kinship = (np.triu(side @ side.T, 1) for side in (values, labels))
    pairs = len(values) * (len(values) - 1) / 2
    error = np.linalg.norm(likeness) * np.linalg.norm(kinship) / np.sqrt(max(pairs, 1))
    return float(np.vdot(likeness, kinship) / error) if error else 0.0


def _inflation(values: np.ndarray, labels: np.ndarray) -> float:
    """Return `Survey.inflation`. Large values may be the signal, as in probabilities."""
    squares = np.square(values)
    least, inflation = _wild_values(squares)
    if inflation < _HARMLESS:
        return 1.0
    tame = _class_signal(np.where(squares < least, values, 0), labels)
    return inflation / _HARMLESS if tame > max(3, 1.4 * _class_signal(values, labels)) else 1.0


def survey(
    run: _core.Job, x: Features, p: Exponent, targets: Targets, *, centre: bool = True
) -> Survey:
    """Inspect the images that have a weight. Only with `centre` may the origin move."""
    size_map = ValueMap("identity" if p is None else "sqrt")
    rows = np.flatnonzero(targets.weights)
    lengths = _core.squared_lengths(run, x, size_map.core())
    is_empty = (lengths == 0) & (targets.weights > 0)
    empty = targets.groups[is_empty]
    if len(empty) >= 0.9 * len(rows) and np.ptp(empty):
        return Survey(targets.weights, blank=True)
    chosen = _spread_over(rows, lengths, _SAMPLE)
    sample = _deviations(x, p, None, chosen)
    middle = len(chosen) // 2
    differences = sample - sample[middle]
    # The upper quartile heeds neither a few wild images nor a majority of nearly equal ones.
    distances = np.sort(np.einsum("ij,ij->i", differences, differences))
    variance = distances[3 * len(chosen) // 4] / 2

    origin = None
    ratio = lengths[chosen[middle]] / variance if variance else np.inf
    offset = ratio > max(_OFFSET_LIMIT / np.sqrt(len(rows)), 3)
    bulk = max(ratio / _HARMLESS, 1) if variance else 1.0
    if bulk > _HARMLESS and not centre:
        # A rare class may differ far more than the majority's images do among themselves.
        typical = _spread_over(_typical(rows, lengths, targets.groups), lengths, _SAMPLE)
        apart = [
            np.square(_deviations(x, p, None, row) - sample[middle]) for row in typical[:, None]
        ]
        variance = max([variance, *(squares.sum() / 2 for squares in apart)])
        bulk = max(lengths[chosen[middle]] / variance / _HARMLESS, 1)
    if bulk > _HARMLESS and not centre:
        culprit = "The images share an offset that dwarfs their differences. Fit an intercept."
        return Survey(targets.weights, None, bulk / _HARMLESS, bulk, culprit)
    if offset and centre:
        # A median is zero wherever most images are, so sparse features stay sparse.
        origin = np.median(x.dense_rows(chosen), axis=0).astype(np.float64).reshape(x.shape[1:])
        lengths = _core.squared_lengths(run, x, size_map.relative_to(origin).core())
        chosen = _spread_over(rows, lengths, _SAMPLE)
        sample = _deviations(x, p, origin, chosen)

    is_counted = (lengths > 0) & (targets.weights > 0)
    ordered = np.sort(lengths[is_counted])
    limit = _WILD_IMAGE * ordered[int(0.9 * (len(ordered) - 1))] if len(ordered) > 9 else np.inf
    if lengths[chosen[-1]] > limit:  # what is usual for a class is signal, however rare the class
        usual = lengths[_typical(rows, lengths, targets.groups)].max(initial=0)
        limit = _WILD_IMAGE * usual if usual > limit else limit
    weights = np.where(lengths > limit, 0, targets.weights)
    inflation = 1.0
    is_tame = lengths[chosen] <= limit
    tame = sample[is_tame]
    if _wild_values(np.square(tame))[1] >= _HARMLESS:
        count = int(np.clip((1 << 23) // x.width, 64, 512))
        more = _spread_over(np.flatnonzero(weights), lengths, count)
        inflation = _inflation(_deviations(x, p, origin, more), targets.membership(more).T)

    if inflation == 1 and lengths[chosen[-1]] <= limit:
        peak = x.largest**2 if p is None else x.largest
        return Survey(weights, origin, bulk=bulk, even=bool(peak <= variance and not offset))
    column = int(np.abs(sample[-1]).argmax())
    region, word = divmod(column, x.shape[2])
    culprit = (
        f"Row {chosen[-1]}, column {column} (region {region}, value {word}) of the features is "
        f"{x.dense_rows(chosen[-1:])[0, column]:.7g}, which dwarfs the usual values. Replace codes "
        "for missing values, and bring all rows and columns to a similar scale."
    )
    return Survey(weights, origin, inflation, max(bulk, inflation), culprit)
