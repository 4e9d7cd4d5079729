"""How much each layer of a network counts, and whether its regions are matched by HSM or by SPM.

The kernel is linear, so a part's own R can be built into its features: with M = R^(1/2), the plain
product of M x and M z is their HSM kernel. Late layers know what is where, and do best with SPM;
earlier ones gain from HSM. One R for all of them would suit neither.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hsm_rs import _core
from hsm_rs._encoding.balance import enough_labels, has_variance, kernel_variance
from hsm_rs._features import Features
from hsm_rs._kernel.exact import gram
from hsm_rs._kernel.mixing import centred, learn_weights, left_out_error
from hsm_rs._kernel.relationship import RelationshipChoice, learning_view, root_of
from hsm_rs._runtime import serial_blas
from hsm_rs._targets import Targets

#: The share that the whole image's vector has before any labels are seen.
_WHOLE_SHARE = 0.6
#: Learned weights are noisy: they count as much as that prior when they come from so many images.
_PRIOR_IMAGES = 100
#: As C = 1 gives the SVMs. With so few dimensions, a smaller ridge would overfit.
_RIDGE = 0.5


class Blend(NamedTuple):
    #: The parts' shares of the kernel.
    weights: np.ndarray
    #: (parts, N, N): what multiplies the regions of each part.
    mixing: np.ndarray


class _Match(NamedTuple):
    """One way to match a part's regions, scaled so that its centred Gram matrix has variance 1."""

    R: np.ndarray
    K: np.ndarray

    @classmethod
    def of(cls, run: _core.Job, x: Features, R: np.ndarray) -> _Match:
        K = gram(run, None, R, x, None, np.float32).astype(np.float64)
        scale = kernel_variance(K) if has_variance(K) else K.diagonal().mean() or 1.0
        return cls(R / scale, centred(K) / scale)


def _learned_relationship(run: _core.Job, x: Features, targets: Targets) -> np.ndarray:
    found, phi = learning_view(run, x, None, targets)
    return RelationshipChoice("weighted", None, None, "l2").learn(run, x, found, phi, targets).R


def _learned_weights(kernels: list[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """The identity stands in for a larger ridge, which a part of pure noise would otherwise do."""
    weights = learn_weights([*kernels, np.eye(len(labels))], labels, _RIDGE)[:-1]
    return weights / weights.sum() if weights.any() else _prior(len(kernels))


def _prior(count: int) -> np.ndarray:
    """The whole image, then the layers: each counts twice as much as the one before it."""
    layers = 2.0 ** np.arange(count - 1)
    return np.r_[_WHOLE_SHARE, (1 - _WHOLE_SHARE) * layers / layers.sum()]


def blend(
    run: _core.Job,
    x: Features,
    targets: Targets | None,
    *,
    spans: Sequence[slice],
    weights: np.ndarray | None,
    relate: bool,
) -> Blend:
    """Measure the unscaled features `x`. The first of the parts `spans` is the whole image's."""
    labels = enough_labels(targets)
    matches: list[_Match] = []
    with serial_blas():
        for span in spans:
            part = x.words(span)
            match = _Match.of(run, part, np.eye(x.shape[1]))
            if relate and matches and targets is not None and labels is not None:
                related = _Match.of(run, part, _learned_relationship(run, part, targets))
                # Beside the whole image's vector, since a layer is there to add to that.
                sums = [(matches[0].K + option.K) / 2 for option in (match, related)]
                plain_error, related_error = (left_out_error(K, labels, _RIDGE) for K in sums)
                match = related if related_error < plain_error else match
            matches.append(match)

        if weights is None:
            weights = _prior(len(spans))
            if labels is not None:
                learned = _learned_weights([match.K for match in matches], labels)
                weights = _PRIOR_IMAGES * weights + len(labels) * learned
        weights = weights / weights.sum()
        mixing = [root_of(weight * match.R) for weight, match in zip(weights, matches, strict=True)]
    return Blend(weights, np.array(mixing, np.float32))
