"""The affinity A of Eq. 6, from class sums instead of pairs of images.

With k(x, y) = phi(x) . phi(y), the sum of k over all pairs from two sets of images is the product
of the sets' sums of phi. Products add over words, so the sums are held for a few words at a time.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from hsm_rs import _core
from hsm_rs._cluster import map_shards, shards
from hsm_rs._regions import Regions, check_regions
from hsm_rs._runtime import batches, job, require_memory, serial_blas
from hsm_rs._targets import Targets, check_targets
from hsm_rs.kernel.additive import kernel_exponent
from hsm_rs.kernel.exact import region_kernels
from hsm_rs.kernel.expansion import Distribution, ValueMap, exact_map, fitted_map


def _shard_sums(
    phi: ValueMap,
    n_groups: int,
    words: slice,
    n_jobs: int | None,
    x: Regions,
    members: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    sums = np.zeros((n_groups, x.shape[1], (words.stop - words.start) * phi.n_components))
    _core.group_sums(job(n_jobs), x, phi.core(), members, (words.start, words.stop), sums)
    return sums


def _group_sums(
    x: Regions, phi: ValueMap, targets: Targets, n_jobs: int | None
) -> Iterator[np.ndarray]:
    """Yield the (groups, N, words * components) sums of phi, for each run of words."""
    tasks = [(x[rows], (targets.groups[rows], targets.weights[rows])) for rows in shards(len(x))]
    # Each run sends the shards again, so a cluster takes long ones.
    budget = 1 << 29 if len(tasks) > 1 else int(np.clip(x.nonzeros, 1 << 20, 1 << 26))
    word_bytes = 8 * targets.n_groups * x.shape[1] * phi.n_components
    for words in batches(x.shape[2], word_bytes, budget):
        yield reduce(np.add, map_shards(_shard_sums, tasks, phi, targets.n_groups, words, n_jobs))


def region_products(run: _core.Job, a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
    """Return the symmetric part of a_g b_g' for (G, N, m) arrays; b may be one for all."""
    count = a.shape[1]
    pairs = np.argwhere(np.tri(count) if b is None else np.ones((count, count)))
    other = None if b is None else Regions.trusted(b)
    values = region_kernels(run, None, Regions.trusted(a), other, pairs, a.dtype)
    out = np.zeros((len(a), count, count))
    out[:, pairs[:, 1], pairs[:, 0]] = values
    out[:, pairs[:, 0], pairs[:, 1]] = values
    return (out + out.transpose(0, 2, 1)) / 2


def _reciprocal(count: Any, total: float) -> np.ndarray:
    """Return 1 / count, and 0 where there are no such pairs."""
    return np.where(count > 1e-13 * total**2, 1 / np.maximum(count, 1e-300), 0)


def _sharing(targets: Targets) -> np.ndarray:
    """Return 1 for each pair of groups that have a label in common."""
    require_memory(24 * targets.n_groups**2, "The pairs of label sets", "Drop rare labels.")
    if targets.label_sets is None:
        return np.eye(targets.n_groups)
    sets = targets.label_sets.astype(np.float32)
    return (sets @ sets.T > 0).astype(np.float64)


def affinity(
    x: Regions,
    phi: ValueMap,
    targets: Targets,
    *,
    per_class: bool,
    centre: bool,
    n_jobs: int | None,
) -> np.ndarray:
    """Return A from valid input. `centre` first subtracts the weighted mean of phi."""
    run, sizes, count = job(n_jobs), targets.group_weights(), x.shape[1]
    total, sets = sizes.sum(), targets.label_sets
    require_memory(48 * targets.n_groups * count**2, "The affinity", "Use fewer regions.")
    # `same` sums over pairs within a class, and `touching` over all pairs that have a weight.
    shape = (len(targets.classes) if per_class else 1, count, count)
    same, touching, magnitude = np.zeros(shape), np.zeros(shape), 0.0
    sharing = None if sets is None or per_class else _sharing(targets)
    for sums in _group_sums(x, phi, targets, n_jobs):
        everything = sums.sum(axis=0, keepdims=True)
        magnitude += np.square(everything).sum() / total**2
        if centre:
            for group, size in zip(sums, sizes, strict=True):
                group -= size / total * everything[0]
        partners = None
        if sets is not None:
            with serial_blas():
                if sharing is None:
                    sums = np.tensordot(sets.T.astype(np.float64), sums, 1)
                else:
                    partners = np.tensordot(sharing, sums, 1)
        products = region_products(run, sums, partners)
        same += products if per_class else products.sum(axis=0)
        if not centre:  # after centring, the sum over all images is zero
            touching += region_products(run, sums if per_class else everything, everything)

    if per_class:
        sizes = sizes if sets is None else sizes @ sets
        n_same, n_touching = sizes[:, None, None] ** 2, sizes[:, None, None] * total
    else:
        n_same, n_touching = sizes @ (sizes if sharing is None else sharing @ sizes), total**2
    A = (touching - same) * _reciprocal(n_touching - n_same, total) - same * _reciprocal(
        n_same, total
    )
    A[np.abs(A).max(axis=(1, 2)) <= 1e-14 * magnitude] = 0  # only rounding is left
    return A if per_class else A[0]


def _pair_table(sizes: np.ndarray, same: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Return D of Eq. 3 by groups, from 0/1 tables of the two kinds of pair."""
    same, cross = (kind * _reciprocal(sizes @ kind @ sizes, sizes.sum()) for kind in (same, cross))
    return cross - same


def _intersection_affinity(
    x: Regions, targets: Targets, per_class: bool, run: _core.Job
) -> np.ndarray:
    if per_class:
        kinds = np.diag([0.0, 1.0]), 1 - np.eye(2)
        tables = [
            (inside.astype(np.uint32), _pair_table(np.bincount(inside, targets.weights, 2), *kinds))
            for inside in targets.membership()
        ]
    else:
        sharing = _sharing(targets)
        tables = [(targets.groups, _pair_table(targets.group_weights(), sharing, 1 - sharing))]
    require_memory(520 * len(tables) * x.shape[1] ** 2, "The affinity", "Use fewer regions.")
    A = _core.intersection_affinity(run, x, targets.weights, tables).reshape(-1, *[x.shape[1]] * 2)
    return A if per_class else A[0]


def affinity_matrix(
    X: Any,
    y: Any,
    *,
    kernel: str = "chi2",
    p: float | None = None,
    per_class: bool = False,
    sample_weight: Any = None,
    n_regions: int | None = None,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Compute the affinity A of Eq. 6, in time linear in the number of images.

    A_pq is the mean of k(x^p, y^q) over pairs of images from different classes, less its mean over
    pairs from one class. An image paired with itself counts as the latter.

    Parameters
    ----------
    X : array of shape (n, N, d), RegionFeatures, or flat with `n_regions`
    y : array of shape (n,), or 0/1 array of shape (n, C)
        With several labels, two images are of one class if they share any (Eq. 4).
    kernel, p, n_regions, n_jobs
        As in `hsm_kernel`.
    per_class : bool
        Return one matrix for each class, in sorted order (Eq. 9).
    sample_weight : array of shape (n,)
        A weight of 3 is the same as three copies of the image.

    Returns
    -------
    ndarray of shape (N, N) or (C, N, N)
        Within 1e-4 of the double sum, relative to its norm (for "power_mean", if p >= -32).

    Examples
    --------
    >>> affinity_matrix([[[1.0], [1.0]], [[0.0], [0.0]]], ["a", "b"], kernel="linear")
    array([[-0.5, -0.5],
           [-0.5, -0.5]])
    """
    exponent, run = kernel_exponent(kernel, p), job(n_jobs)
    x = check_regions(X, signed=exponent is None, n_regions=n_regions, n_jobs=n_jobs)
    targets = check_targets(y, len(x), sample_weight)
    if exponent == -np.inf:
        return _intersection_affinity(x, targets, per_class, run)
    phi = exact_map(exponent)
    if phi is None:
        assert exponent is not None
        # The nearer the kernel is to the minimum, the finer the grid that resolves its bend.
        data = Distribution.of(
            run, x, targets.weights, 2 if exponent > -3 else 3 if exponent > -9 else 5
        )
        phi = fitted_map(data, exponent, tolerance=1e-8, bits=8)
    return affinity(x, phi, targets, per_class=per_class, centre=False, n_jobs=n_jobs)
