"""Held-out scores, and the probabilities and tags that are learned from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.metrics import f1_score

from hsm_rs import HSMClassifier, HSMClassifierCV, RegionFeatures, mean_class_accuracy
from hsm_rs._features import Features
from hsm_rs._metrics import calibration_error, claims
from hsm_rs._svm import folds
from hsm_rs._svm.calibration import Softmax, TagOdds
from hsm_rs._targets import check_targets
from reference import histograms


def error_of(model, X, y):
    truth = y[:, None] == model.classes_
    return calibration_error(*claims(truth, model.predict_proba(X), tags=False))


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize(
    "model",
    [
        HSMClassifier(),
        HSMClassifier(store="stream", loss="hinge"),
        HSMClassifier(relationship="per_class"),
        HSMClassifier(C=1e-4),
        HSMClassifierCV(gammas=[1.0], cv=2),
    ],
    ids=["default", "stream", "per_class", "small scores", "cv"],
)
def test_probabilities_are_calibrated_and_change_no_score(model, classes):
    X, y = histograms(3400, classes=classes)
    plain = model.set_params(probability=False).fit(X[:400], y[:400]).decision_function(X)
    assert not hasattr(model, "predict_proba")
    model.set_params(probability=True).fit(X[:400], y[:400])
    assert_array_equal(model.decision_function(X), plain)
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X))
    assert error_of(model, X[400:], y[400:]) < 0.08
    accuracy = mean_class_accuracy(y[400:], model.predict(X[400:]))
    assert model.held_out_.score == pytest.approx(accuracy, abs=0.07)


@pytest.mark.parametrize("store", ["gram", "stream"])
def test_held_out_scores_are_those_of_models_without_the_fold(store):
    X, y = histograms(60)
    options = {"relationship": "identity", "C": 1.0, "fit_intercept": False, "kernel": "linear"}
    held_out = HSMClassifier(probability=True, store=store, **options).fit(X, y).held_out_
    assert sorted(held_out.rows) == list(range(60))
    for rows, scores in zip(
        np.split(held_out.rows, 10), np.split(held_out.scores, 10), strict=True
    ):
        rest = np.setdiff1d(np.arange(60), rows)
        expected = HSMClassifier(**options).fit(X[rest], y[rest]).decision_function(X[rows])
        assert_allclose(scores, expected, atol=0.1)


@pytest.mark.parametrize("relationship", ["shared", "weighted", "per_class", "joint"])
@pytest.mark.parametrize("copies", [1, 3])
def test_labels_that_mean_nothing_give_no_confidence(relationship, copies):
    X = np.random.default_rng(0).random((400, 31, 20)) ** 4
    y = np.arange(200) % 4
    model = HSMClassifier(relationship=relationship, probability=True)
    model.fit(X[:200].repeat(copies, axis=0), y.repeat(copies))
    assert model.held_out_.score < 0.35
    assert model.predict_proba(X[200:]).max(axis=1).mean() < 0.4


@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (2, 2, 2), (1, 2, 30), (1, 1, 1)], ids=str)
def test_tiny_classes(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).random((len(y), 2, 6)) + 3 * np.eye(6)[y, None]
    model = HSMClassifier(probability=True).fit(X, y)
    probabilities = model.predict_proba(X)
    assert_array_equal(probabilities.argmax(axis=1), y)
    assert probabilities.max() < 1
    assert (model.held_out_ is None) == (max(sizes) == 1)


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=5), st.floats(1e-9, 1e3))
def test_the_largest_probability_is_the_prediction(scores, slope):
    scores = np.array([scores]) * [[1], [1e-20]]
    probabilities = Softmax(slope).probabilities(scores)
    assert_array_equal(probabilities.argmax(axis=1), scores.argmax(axis=1))
    assert probabilities.max() <= 1


def test_the_true_odds_are_found():
    random = np.random.default_rng(0)
    scores = random.normal(size=(4000, 3))
    winners = (2.5 * scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    found = Softmax.fit(scores, np.eye(3, dtype=bool)[winners], np.ones(4000))
    assert_allclose(found.probabilities(scores), special.softmax(2.5 * scores, axis=1), atol=0.04)
    odds = special.expit(scores * [2, 3, 4] - [0, 1, 3])
    found = TagOdds.fit(scores, random.random(odds.shape) < odds, np.ones(4000))
    assert_allclose(found.probabilities(scores), odds, atol=0.06)


def test_of_many_images_a_sample_is_held_out(monkeypatch):
    monkeypatch.setattr(folds, "_ENOUGH", 100)
    X, y = histograms(900)
    (fold,) = folds.held_out_folds(Features.trusted(X), check_targets(y, 900), 0)
    assert np.bincount(y[fold]).tolist() == [34, 33, 33]


def tagged(n, counts, tags=40):
    """Noisy features of images that each have one of `counts` tags, most of them rare."""
    random = np.random.default_rng(0)
    ranks = np.argsort(np.argsort(np.log(np.arange(1, tags + 1)) - random.gumbel(size=(n, tags))))
    Y = (ranks < random.choice(counts, (n, 1))).astype(int)
    means = np.exp(0.15 * Y @ random.normal(size=(tags, 120)) + random.normal(0, 0.7, (n, 120)))
    return np.sqrt(random.poisson(means)).reshape(n, 2, 60), Y


@pytest.mark.parametrize("counts", [(3,), (1, 2, 3, 4, 5), (0, 0, 1, 4)], ids=str)
def test_tags_beat_any_fixed_number_of_top_scores(counts):
    X, Y = tagged(3000, counts)
    model = HSMClassifier().fit(X[:1000], Y[:1000])
    scores, given = model.decision_function(X[1000:]), model.predict(X[1000:])
    ranks = np.argsort(np.argsort(-scores))
    rivals = [f1_score(Y[1000:], ranks < k, average="micro") for k in range(1, 8)]
    assert f1_score(Y[1000:], given, average="micro") >= max(rivals)
    assert given.sum(axis=1).min() == min(counts)


def test_tags_that_no_image_or_every_image_has():
    X, y = histograms(90)
    Y = np.c_[y == 0, y < 0, y >= 0, np.arange(90) == 5]
    model = HSMClassifier(probability=True).fit(X, Y)
    assert_array_equal(model.predict(X)[:, 1:3], Y[:, 1:3])
    assert_allclose(model.predict_proba(X).mean(axis=0)[1:], [0, 1, 0], atol=0.08)


def test_weights_are_copies_and_sparse_is_dense():
    X, y = histograms(60)
    weights = np.arange(60) % 4
    weighted = HSMClassifier(probability=True).fit(X, y, weights)
    repeated = sparse.csr_array(X.repeat(weights, axis=0).reshape(90, -1))
    copied = HSMClassifier(probability=True).fit(RegionFeatures(repeated, 5), y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), copied.predict_proba(X), atol=0.03)
