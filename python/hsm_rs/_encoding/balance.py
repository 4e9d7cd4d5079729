"""How much each part of a union counts, and its smaller regions beside the largest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.additive import Exponent
from hsm_rs._kernel.exact import gram
from hsm_rs._kernel.mixing import centred, learn_weights
from hsm_rs._stored.rows import rows_at_a_time
from hsm_rs._targets import Targets

#: The parts are measured on about this many images at most. Without labels only their variances
#: are needed, for which fewer do.
_SAMPLE, _UNLABELLED_SAMPLE = 600, 128
#: Weights are learned from this many images or more, and this many of the average class.
_LEAST_IMAGES, _LEAST_IN_A_CLASS = 40, 4
#: The smaller regions keep this share of their weight at least, so that HSM can still use them.
_LEAST_DETAIL = 0.02


class Balance(NamedTuple):
    #: The parts' shares of the kernel.
    weights: np.ndarray
    #: What the features of each part, and of each region, are multiplied by.
    part_scales: np.ndarray
    region_scales: np.ndarray


def sample_rows(count: int, targets: Targets | None) -> np.ndarray:
    """Return rows from all over the images. Of too many classes, some are taken, to keep pairs."""
    rows = np.random.default_rng(0).permutation(count)
    if targets is not None and not targets.is_multilabel:
        kept = np.random.default_rng(0).permutation(targets.n_groups)[: _SAMPLE // 10]
        rows = rows[np.isin(targets.groups[rows], kept)]
    return np.sort(rows[: _UNLABELLED_SAMPLE if targets is None else _SAMPLE])


def enough_labels(targets: Targets | None) -> np.ndarray | None:
    """Return (n, C) 0/1 labels, if there are enough to learn weights from."""
    if targets is None:
        return None
    labels = targets.membership().T.astype(np.float64)
    in_a_class = labels.sum() / max(int(labels.any(axis=0).sum()), 1)
    return labels if len(labels) >= _LEAST_IMAGES and in_a_class >= _LEAST_IN_A_CLASS else None


def kernel_variance(K: np.ndarray) -> float:
    return float(K.diagonal().mean() - K.mean())


def has_variance(K: np.ndarray) -> bool:
    """Return whether the images differ beyond rounding. One image, or copies of it, do not."""
    return bool(kernel_variance(K) > 1e-5 * K.diagonal().mean())


def _detail(largest: np.ndarray, smaller: np.ndarray, labels: np.ndarray) -> float:
    """Return the factor, up to 1, by which the kernel `smaller` does best beside `largest`."""
    variances = np.array([kernel_variance(largest), kernel_variance(smaller)])
    if variances.min() <= 0:
        return 1.0
    units = [centred(largest) / variances[0], centred(smaller) / variances[1]]
    whole, detail = learn_weights(units, labels) / variances
    return max(detail / max(whole, detail), _LEAST_DETAIL)


def _grams(
    run: _core.Job, p: Exponent, matrices: list[np.ndarray], x: Features, words: slice
) -> np.ndarray:
    """Return the Gram matrix of some `words` under each R. It is a sum over them."""
    step = rows_at_a_time(len(x) * x.shape[1])
    total = np.zeros((len(matrices), len(x), len(x)))
    for first in range(words.start, words.stop, step):
        part = x.words(slice(first, min(first + step, words.stop)))
        total += [gram(run, p, R, part, None, np.float32) for R in matrices]
    return total


def balance(
    run: _core.Job,
    p: Exponent,
    x: Features,
    targets: Targets | None,
    *,
    spans: Sequence[slice],
    areas: np.ndarray,
    weights: np.ndarray | None,
    weigh_regions: bool,
) -> Balance:
    """Measure the unscaled features `x`, whose parts lie at `spans`. None learns the `weights`."""
    labels = enough_labels(targets)
    is_smaller = (areas < 0.999 * areas.max()) & (weigh_regions and labels is not None)
    levels = [~is_smaller, is_smaller] if is_smaller.any() else [~is_smaller]
    # Small regions are mostly noise, and the classifier will weigh them less too.
    matrices = [np.diag(level * areas / areas.mean()) for level in levels]
    by_level = np.array([_grams(run, p, matrices, x, span) for span in spans])
    grams = by_level.sum(axis=1)
    variances = np.array([kernel_variance(K) for K in grams])
    varies = np.array([has_variance(K) for K in grams])
    if not varies.any():  # one image, or copies of it
        varies, variances, labels = ~varies, np.ones(len(spans)), None

    if weights is None:
        weights = np.ones(len(spans))
        if labels is not None and varies.sum() > 1:
            units = [centred(grams[i]) / variances[i] for i in np.flatnonzero(varies)]
            weights[varies] = learn_weights(units, labels)
    weights = weights * varies
    if not weights.any():
        raise ValueError("Every part that has a weight is the same for all images.")
    weights /= weights.sum()
    part_factors = weights / np.where(varies, variances, 1)
    region_factors = np.ones(len(areas))
    if labels is not None and is_smaller.any():
        largest, smaller = np.einsum("k,klij->lij", part_factors, by_level)
        region_factors[is_smaller] = _detail(largest, smaller, labels)
    # The linear kernel grows with the square of the features, and the others with them.
    power = 0.5 if p is None else 1
    return Balance(weights, part_factors**power, region_factors**power)
