import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import reference
from hsm_rs import HSMClassifier, HSMClassifierCV, RegionFeatures
from reference import histograms


def weights_of(model):
    return np.sqrt(model.R_.diagonal())


def weighted(*arguments, **options):
    return HSMClassifier(*arguments, relationship="weighted", **options)


def naive_weights(X, y):
    X = X.astype(float)
    means = np.array([X[y == c].mean(axis=0) for c in np.unique(y)]) - X.mean(axis=0)
    variances = X.var(axis=0).sum(axis=1)
    count = len(means)
    covariances = np.einsum("cpt,cqt->pq", means, means) / (count - 1)  # classes are of one size
    between = covariances.diagonal() - variances * count / len(X)
    correlations = covariances / np.sqrt(np.outer(between, between))
    power = np.median(correlations[np.triu_indices(len(between), 1)]).clip(0.5, 1)
    weights = (np.square(X).sum(axis=2).mean(axis=0) * between / variances**2) ** power
    return weights / np.sqrt(np.square(weights).mean())


@pytest.mark.parametrize("form", ["dense", "sparse", "offset"])
@pytest.mark.parametrize(
    ("n", "d", "ordered", "shared"),
    [(30, 24, False, 0), (30, 24, False, 1.5), (3000, 2100, True, 1.5)],
)
def test_weights_equal_the_reference(n, d, ordered, shared, form):
    X, y = histograms(n, N=3, d=d)
    X += shared * X.mean(axis=1, keepdims=True)  # correlates the regions
    X += 20 * (form == "offset")
    rows = np.argsort(y, kind="stable") if ordered else np.arange(n)
    X, y = X[rows], y[rows]
    given = RegionFeatures(sparse.csr_array(X.reshape(n, -1)), 3) if form == "sparse" else X
    rough = {"store": "stream", "tol": 0.9}  # only R is looked at
    model = weighted("linear", **rough).fit(given, y)
    weights = naive_weights(X, y)
    plain = HSMClassifier("linear", **rough).fit(given, y)
    assert_allclose(model.R_, plain.R_ * np.outer(weights, weights), rtol=5e-3, atol=1e-6)


def test_the_scores_are_those_of_the_weighted_kernel():
    X, y = histograms(45)
    model = weighted("linear", tol=1e-6).fit(X, y)
    assert_allclose(model.decision_function(X), reference.svm_scores(X, y, model.R_), atol=5e-3)


@pytest.mark.parametrize("kind", [HSMClassifier, HSMClassifierCV])
def test_noisy_and_constant_regions_count_less(kind):
    X, y = histograms(900, N=8)
    X[:, 1:6] = X[np.random.default_rng(0).permutation(900), 1:6]
    X[:, 6] = 0.2
    fit = kind(relationship="weighted").fit(X[:300], y[:300])
    weights = weights_of(fit)
    assert weights[1:7].max() < 0.6 * weights[[0, 7]].min()
    assert fit.score(X[300:], y[300:]) > HSMClassifier().fit(X[:300], y[:300]).score(
        X[300:], y[300:]
    )


def test_a_sample_weight_is_as_many_copies_and_scale_does_not_matter():
    X, y = histograms(60)
    counts = np.arange(60) % 4
    expected = weighted("hellinger").fit(X.repeat(counts, axis=0), y.repeat(counts))
    X[:, 2] *= 3
    assert_allclose(
        weights_of(weighted("hellinger").fit(X, y, counts)), weights_of(expected), rtol=1e-4
    )


def test_features_that_say_nothing_get_equal_weights():
    assert_allclose(weighted().fit(np.ones((10, 3, 4)), np.arange(10) % 2).R_, np.eye(3))
