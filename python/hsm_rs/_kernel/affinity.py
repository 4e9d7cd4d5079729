"""The affinity A of Eq. 6, from class sums instead of pairs of images.

With k(x, y) = phi(x) . phi(y), the sum of k over all pairs from two sets of images is the product
of the sets' sums of phi. Products add over words, so the sums are held for a few words at a time.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs import _core
from hsm_rs._features import FeatureInput, Features, check_features
from hsm_rs._kernel.additive import kernel_exponent
from hsm_rs._kernel.exact import region_kernels
from hsm_rs._kernel.survey import survey
from hsm_rs._kernel.value_maps import Fineness, ValueMap, choose_map
from hsm_rs._runtime import batches, job, map_blas, require_memory, serial_blas
from hsm_rs._targets import Targets, check_targets

#: Every pair of label sets is counted up to this many sets. More would take quadratic time.
MAX_LABEL_SETS = 4096


def region_products(run: _core.Job, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """Return the symmetric part of a_g b_g' for (G, N, m) arrays; b may be one for all."""
    count = a.shape[1]
    pairs = np.argwhere(np.tri(count) if b is None else np.ones((count, count)))
    other = None if b is None else Features.trusted(b)
    values = region_kernels(run, None, Features.trusted(a), other, pairs, a.dtype)
    out = np.zeros((len(a), count, count))
    out[:, pairs[:, 1], pairs[:, 0]] = values
    out[:, pairs[:, 0], pairs[:, 1]] = values
    return (out + out.transpose(0, 2, 1)) / 2


def _reciprocal(count: np.ndarray | float, total: float) -> np.ndarray:
    """Return 1 / count, and 0 where there are no such pairs."""
    return np.where(count > 1e-13 * total**2, 1 / np.maximum(count, 1e-300), 0)


def _sharing(targets: Targets) -> np.ndarray:
    """Return 1 for each pair of groups that have a label in common."""
    require_memory(24 * targets.n_groups**2, "The pairs of classes", "Drop rare labels.")
    if targets.label_sets is None:
        return np.eye(targets.n_groups)
    sets = targets.label_sets.astype(np.float32)
    with serial_blas():
        return (sets @ sets.T > 0).astype(np.float64)


def _partners(run: _core.Job, sharing: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return, for each group, the total of the sums of those that share a label with it."""
    bands = np.array_split(sharing, -(-len(sharing) // 128))
    totals = map_blas(partial(np.tensordot, b=sums, axes=1), bands, run.threads)
    return np.vstack(totals)


def _by_sums(
    run: _core.Job, x: Features, phi: ValueMap, targets: Targets, per_class: bool, centre: bool
) -> np.ndarray:
    sizes = targets.group_weights()
    sets = targets.label_sets
    total = sizes.sum()
    count = x.shape[1]
    held = len(targets.classes) if per_class else targets.n_groups
    require_memory(48 * held * count**2, "The affinity", "Use fewer regions.")
    # `same` sums over pairs within a class, and `touching` over all pairs that have a weight.
    same, touching = np.zeros((2, len(targets.classes) if per_class else 1, count, count))
    sharing = None if sets is None or per_class else _sharing(targets)
    magnitude = 0.0
    core_map = phi.core()
    word_bytes = 8 * targets.n_groups * count * phi.n_components
    least = 1 << 20 if sharing is None else max(1 << 20, sharing.nbytes // 4)  # to repay reading it
    for words in batches(x.shape[2], word_bytes, int(np.clip(x.nonzeros, least, 1 << 26))):
        sums = np.zeros((targets.n_groups, count, (words.stop - words.start) * phi.n_components))
        _core.group_sums(run, x, core_map, targets, words, sums)
        everything = sums.sum(axis=0, keepdims=True)
        magnitude += np.square(everything).sum() / total**2
        if centre:
            sums -= (sizes / total)[:, None, None] * everything
        partners = None if sharing is None else _partners(run, sharing, sums)
        if sets is not None and per_class:
            with serial_blas():
                sums = np.tensordot(sets.T.astype(np.float64), sums, 1)
        products = region_products(run, sums, partners)
        same += products if per_class else products.sum(axis=0)
        if not centre:  # after centring, the sum over all images is zero
            touching += region_products(run, sums if per_class else everything, everything)

    if per_class:
        sizes = (sizes if sets is None else sizes @ sets)[:, None, None]
        n_same, n_touching = sizes**2, sizes * total
    else:
        n_same, n_touching = sizes @ (sizes if sharing is None else sharing @ sizes), total**2
    across = (touching - same) * _reciprocal(n_touching - n_same, total)
    A = across - same * _reciprocal(n_same, total)
    A[np.abs(A).max(axis=(1, 2)) <= 1e-14 * magnitude] = 0  # only rounding is left
    return A


@dataclass(frozen=True)
class PairTable:
    """D of Eq. 3, as D_ij = w_i w_j table[groups[i], groups[j]]."""

    groups: np.ndarray
    table: np.ndarray


def _by_sweep(
    run: _core.Job, x: Features, targets: Targets, per_class: bool, centre: bool
) -> np.ndarray:
    def pair_table(groups: np.ndarray, same: np.ndarray, cross: np.ndarray) -> PairTable:
        sizes = np.bincount(groups, targets.weights, len(same))
        table = cross * _reciprocal(sizes @ cross @ sizes, sizes.sum())
        table -= same * _reciprocal(sizes @ same @ sizes, sizes.sum())
        for axis in (0, 1) if centre else ():
            table -= np.average(table, axis, sizes, keepdims=True)
        return PairTable(groups.astype(np.uint32), table)

    if per_class:
        tables = [pair_table(c, np.diag([0.0, 1.0]), 1 - np.eye(2)) for c in targets.membership()]
    else:
        sharing = _sharing(targets)
        tables = [pair_table(targets.groups, sharing, 1 - sharing)]
    A = _core.intersection_affinity(run, x, targets.weights, tables)
    return A.reshape(len(tables), x.shape[1], x.shape[1])


def _by_batches(
    run: _core.Job, x: Features, phi: ValueMap | None, targets: Targets, centre: bool
) -> np.ndarray:
    """Estimate the shared A from the pairs within random batches, in time linear in n.

    Pairs of an image with itself add B / m to the A of m images. Halves of batches give B, and
    with it the A of all n.
    """

    def mean_over(parts: list[np.ndarray]) -> np.ndarray:
        each = [affinity(run, x[rows], phi, targets[rows], centre=centre) for rows in parts]
        return np.average(each, 0, [targets.weights[rows].sum() for rows in parts])

    # Narrow features can afford more pairs in a batch, and many images need fewer.
    size = np.clip(min((1 << 24) // x.width, (1 << 25) // len(x)), 512, 2048)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(targets.weights))
    wholes = np.array_split(rows, -(-len(rows) // size))
    A = mean_over(wholes)
    if len(wholes) == 1:
        return A
    halves = [half for whole in wholes for half in np.array_split(whole, 2)]
    return A + (A - mean_over(halves)) * (1 - 1 / len(wholes))


def affinity(
    run: _core.Job,
    x: Features,
    phi: ValueMap | None,
    targets: Targets,
    *,
    per_class: bool = False,
    centre: bool = True,
) -> np.ndarray:
    """Return A from valid input, through `phi`, or without one for the exact intersection kernel.

    `centre` first subtracts the weighted mean of phi.
    """
    if targets.is_multilabel and targets.n_groups > MAX_LABEL_SETS and not per_class:
        return _by_batches(run, x, phi, targets, centre)
    if phi is None:
        A = _by_sweep(run, x, targets, per_class, centre)
    else:
        A = _by_sums(run, x, phi, targets, per_class, centre)
    return A if per_class else A[0]


def affinity_matrix(
    X: FeatureInput,
    y: ArrayLike,
    *,
    kernel: str = "chi2",
    p: float | None = None,
    per_class: bool = False,
    center: bool = True,
    sample_weight: ArrayLike | None = None,
    n_regions: int | None = None,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Compute the affinity A of Eq. 6, in time linear in the number of images.

    A_pq is the mean of k(x^p, y^q) over pairs of images from different classes, less its mean over
    pairs from one class. An image paired with itself counts as the latter.

    Parameters
    ----------
    X : array of shape (n, N, d), RegionFeatures, or flat with `n_regions`
        Region features.
    y : array of shape (n,), or 0/1 array of shape (n, C)
        With several labels, two images are of one class if they share any (Eq. 4).
    kernel : {"chi2", "hi", "hellinger", "linear", "power_mean"}, default="chi2"
        How two regions are compared: by 2ab / (a + b), min(a, b), sqrt(ab), ab, or a power mean.
        All but "linear" refuse negative values.
    p : float <= 0, optional
        The exponent of "power_mean".
    n_regions : int, optional
        N, for flat input of shape (n, N * d).
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.
    per_class : bool, default=False
        Return one matrix for each class, in sorted order (Eq. 9).
    center : bool, default=True
        Centre the kernel first, as the estimators do. False gives Eq. 6 as published, which is the
        same for one A and classes of equal size, and otherwise gives a worse R.
    sample_weight : array of shape (n,), optional
        A weight of 3 is the same as three copies of the image.

    Returns
    -------
    ndarray of shape (N, N) or (C, N, N)
        Within 1e-4 of the double sum, relative to its norm (for "power_mean", if p >= -32). With
        more than 4,096 different sets of labels, one A for all is an estimate, within 1 to 3%.

    Examples
    --------
    >>> affinity_matrix([[[1.0], [1.0]], [[0.0], [0.0]]], ["a", "b"], kernel="linear")
    array([[-0.5, -0.5],
           [-0.5, -0.5]])
    """
    exponent = kernel_exponent(kernel, p)
    x = check_features(X, signed=exponent is None, n_regions=n_regions, n_jobs=n_jobs)
    targets = check_targets(y, len(x), sample_weight)
    run = job(n_jobs)
    phi = None
    if exponent != -np.inf:
        phi = choose_map(run, x, exponent, targets.weights, Fineness.for_affinity(exponent))
    if phi is not None and exponent is None and center:  # only signed values can lie so far out
        phi = replace(phi, origin=survey(run, x, exponent, targets).origin)
    return affinity(run, x, phi, targets, per_class=per_class, centre=center)
