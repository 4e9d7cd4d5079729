"""How much each region should count: the D of R = D R' D, where R' solves Eq. 7.

In the kernel's feature space, let S be a region's mean squared length, T its variance over the
images, and B the part of that between classes, beyond what chance gives. Its weight is
(S / T) (B / T). The first factor favours regions that vary little for their length, as histograms
of many patches do, and the second those whose variance tells the classes apart. Neither needs a
layout or depends on a region's scale.

Where all regions say the same about the class, the steadiest can speak for the rest. Where each
says something of its own, as with aligned objects, all are needed. So the weights are raised to a
power: the median correlation between regions of what lies between classes.
"""

from dataclasses import replace

import numpy as np

from hsm_rs import _core
from hsm_rs._features import Features
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._targets import Targets

#: S / T stays within this factor of its median, since an offset would raise it without limit.
_STEADINESS_RANGE = 4.0
#: B / T counts as at least this share of the largest -A_pp / T: chance may make it negative.
_LEAST_SIGNAL = 0.02
#: A region of pure noise correlates with none, and must still count less.
_LEAST_POWER = 0.5


def _moments(
    run: _core.Job, x: Features, phi: ValueMap, targets: Targets
) -> tuple[np.ndarray, np.ndarray]:
    """Return S and T of each region."""
    shares = targets.weights / targets.weights.sum()
    everyone = replace(Targets.unlabelled(len(x)), weights=shares)
    mean = np.zeros((1, x.shape[1], x.shape[2] * phi.n_components))
    _core.group_sums(run, x, phi.core(), everyone, slice(0, x.shape[2]), mean)
    energies = _core.region_energies(run, x, phi.core(), shares)
    variances = energies - np.square(mean[0]).sum(axis=1)
    variances[variances <= 1e-5 * energies] = 0  # only rounding is left
    if phi.origin is not None:
        energies = _core.region_energies(run, x, phi.relative_to(None).core(), shares)
    return energies, variances


def _chance(targets: Targets) -> float:
    """Return -A_pp / T under random labels. It comes from the pairs of an image with itself."""
    sizes = targets.group_weights()
    if targets.label_sets is not None:
        sizes = np.einsum("g,gc->c", sizes, targets.label_sets)
    own_pairs = np.minimum(targets.weights, targets.weights**2)  # weights above 1 are copies
    return float(own_pairs.sum() / np.square(sizes).sum()) if sizes.any() else 0.0


def _power(A: np.ndarray, between: np.ndarray) -> float:
    """Return the median correlation over pairs of regions, whose own B is `between`."""
    correlations = -A / np.sqrt(np.outer(between, between))
    pairs = correlations[np.triu_indices(len(A), 1)]
    return float(np.clip(np.median(pairs), _LEAST_POWER, 1)) if len(pairs) else 1.0


def pair_weights(
    run: _core.Job, x: Features, phi: ValueMap, targets: Targets, A: np.ndarray
) -> np.ndarray:
    """Return D_pp D_qq, by which Eq. 7's R is multiplied, given the centred affinity A."""
    energies, variances = _moments(run, x, phi, targets)
    variances[variances == 0] = np.inf
    signal = -A.diagonal() / variances
    if signal.max() <= 0:
        return np.ones_like(A)
    steadiness = energies / variances
    typical = np.median(steadiness[steadiness > 0])
    steadiness = steadiness.clip(typical / _STEADINESS_RANGE, typical * _STEADINESS_RANGE)
    signal = (signal - _chance(targets)).clip(_LEAST_SIGNAL * signal.max())
    weights = (steadiness * signal) ** _power(A, signal * variances)
    weights /= np.sqrt(np.square(weights).mean())
    return np.outer(weights, weights)
