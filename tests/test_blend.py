"""The weights of a network's parts, and each layer's choice between HSM and SPM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hsm_rs import HSMClassifier
from hsm_rs._encoding.blend import blend
from hsm_rs._features import Features
from hsm_rs._runtime import job
from hsm_rs._targets import check_targets

SPANS = [slice(0, 40), slice(40, 80), slice(80, 120)]


def parts(n, whole=0.0, anywhere=0.0, in_place=0.0):
    """Noise, and so much signal: in the whole image's vector; alike in every region of the first
    layer; and of another sign from region to region in the second."""
    random = np.random.default_rng(0)
    y = np.arange(n) % 4
    X = random.normal(size=(n, 8, 120))
    signal = random.normal(size=(4, 1, 40))[y]
    X[:, :, SPANS[0]] += whole * signal
    X[:, 1:, SPANS[0]] = 0
    X[:, :, SPANS[1]] += anywhere * signal
    # What the regions share is noise here, so matching them across places can only harm.
    X[:, :, SPANS[2]] += in_place * random.normal(size=(4, 8, 40))[y]
    X[:, :, SPANS[2]] += 2 * random.normal(size=(n, 1, 40)) + signal * in_place
    return X.astype(np.float32), y


def blended(X, y, weights=None, relate=True):
    targets = None if y is None else check_targets(y, len(X))
    return blend(job(1), Features.trusted(X), targets, spans=SPANS, weights=weights, relate=relate)


def is_diagonal(matrix):
    return np.allclose(matrix, np.diag(matrix.diagonal()), atol=1e-6)


def test_each_layer_gets_the_matching_that_suits_it():
    X, y = parts(200, anywhere=0.15, in_place=0.2)
    mixing = blended(X, y).mixing
    assert list(map(is_diagonal, mixing)) == [True, False, True]
    R = HSMClassifier("linear", relationship="weighted").fit(X[:, :, SPANS[1]], y).R_
    built_in = mixing[1] @ mixing[1]
    assert_allclose(built_in / built_in[0, 0], R / R[0, 0], atol=1e-4)
    assert all(map(is_diagonal, blended(X, y, relate=False).mixing))


@pytest.mark.parametrize("weights", [None, np.array([1.0, 0, 3])])
def test_a_weight_is_the_variance_of_a_part(weights):
    X, y = parts(200, anywhere=0.15)
    result = blended(X, y, weights)
    mixed = [M @ X[:, :, span] for M, span in zip(result.mixing, SPANS, strict=True)]
    assert_allclose([part.var(axis=0).sum() for part in mixed], result.weights, rtol=1e-3)
    assert_allclose(result.weights, result.weights if weights is None else weights / 4)
    assert result.weights.sum() == pytest.approx(1)


def test_weights_follow_the_signal_once_there_are_enough_labels():
    assert blended(*parts(500, whole=0.3)).weights[0] > 0.7
    assert blended(*parts(500, anywhere=0.15)).weights[1] > 0.7
    X, y = parts(24, anywhere=1)
    for labels in (y, None):
        assert_allclose(blended(X, labels).weights, [0.6, 0.4 / 3, 0.8 / 3])


def test_copies_of_one_image_are_only_scaled():
    X, _ = parts(1)
    mixing = blended(X.repeat(50, axis=0), np.arange(50) % 2).mixing
    assert 0 < np.abs(mixing).max() < 1
