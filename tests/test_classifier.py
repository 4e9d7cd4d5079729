import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hsm_rs import HSMClassifier, mean_average_precision
from hsm_rs._svm import training
from reference import histograms


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from([1e-3, 1000, 7e6]),
    st.sampled_from(
        [
            {},
            {"kernel": "hi"},
            {"kernel": "linear"},
            {"solver": "ga"},
            {"solver": "exact"},
            {"relationship": "joint"},
        ]
    ),
)
def test_rescaling_changes_no_prediction(seed, scale, options):
    X, y = histograms(120, seed=seed)
    plain, scaled = (
        HSMClassifier(**options).fit(X[:60] * s, y[:60]).predict(X * s) for s in (1, scale)
    )
    assert_array_equal(plain, scaled)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"store": "stream"},
        {"solver": "ga"},
        {"solver": "exact"},
        {"relationship": "per_class"},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_weights_are_repetitions(options):
    X, y = histograms(30)
    X[1] *= 50  # it gets no weight, so it must not even set the scale
    counts = np.r_[3, 0, np.ones(28, int)]
    weighted = HSMClassifier(tol=1e-9, **options).fit(X, y, counts)
    repeated = HSMClassifier(tol=1e-9, **options).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.R_, repeated.R_, atol=1e-7)
    assert_allclose(weighted.decision_function(X[2:]), repeated.decision_function(X[2:]), atol=1e-3)


def test_hsm_wins_when_things_move():
    random, y = np.random.default_rng(0), np.arange(1200) % 4
    X = random.poisson(0.3, (1200, 8, 20)).astype(float)
    X[np.arange(1200), random.integers(8, size=1200), y] += 4
    accuracy = {
        kind: HSMClassifier("linear", relationship=kind)
        .fit(X[:200], y[:200])
        .score(X[200:], y[200:])
        for kind in ("identity", "shared", "joint")
    }
    assert min(accuracy["shared"], accuracy["joint"]) > accuracy["identity"] + 0.01


def test_the_joint_relationship_is_psd_with_trace_N():
    R = HSMClassifier(relationship="joint").fit(*histograms(60)).R_
    assert R.trace() == pytest.approx(5)
    assert np.linalg.eigvalsh(R)[0] >= 0


def test_string_labels_and_a_class_of_one():
    X, y = histograms(31)
    labels = np.array(["b", "a", "c"], object)[y]
    labels[30] = "lone"
    model = HSMClassifier(relationship="per_class").fit(X, labels)
    assert model.classes_.tolist() == ["a", "b", "c", "lone"]
    assert (model.R_.shape, model.gamma_.shape) == ((4, 5, 5), (4,))
    assert_array_equal(model.predict(X), labels)
    assert HSMClassifier(relationship="per_class").fit(X, y == 0).score(X, y == 0) == 1


def test_several_labels_are_one_svm_each():
    X, y = histograms(90)
    Y = np.c_[y == 0, y != 1, np.zeros(90)].astype(int)
    model = HSMClassifier(class_weight="balanced", tol=1e-8).fit(X, Y)
    single = HSMClassifier(relationship=model.R_, class_weight="balanced", tol=1e-8).fit(X, Y[:, 1])
    assert_allclose(model.decision_function(X)[:, 1], single.decision_function(X), atol=1e-3)
    assert (model.predict(X) == Y).mean() > 0.97


def test_class_weights_move_the_boundary():
    X, y = histograms(400, N=2, d=6, classes=2)
    shares = [
        HSMClassifier(class_weight={1: weight}).fit(X, y).predict(X).mean()
        for weight in (0.1, 1, 10)
    ]
    assert shares[0] + 0.1 < shares[1] < shares[2] - 0.1


def test_auto_avoids_a_gram_matrix_that_is_slow_or_too_large(monkeypatch):
    X, y = histograms(8000, N=2, d=12)
    assert HSMClassifier().fit(X, y).store_ == "primal"
    assert HSMClassifier(loss="hinge", tol=0.5).fit(X, y).store_ == "stream"
    X, y = histograms(2000, d=1000, classes=100)
    assert HSMClassifier(tol=0.5).fit(X, y).store_ == "gram"
    monkeypatch.setattr(training, "available_memory", lambda: 1 << 20)
    assert HSMClassifier(tol=0.5).fit(X, y).store_ != "gram"


def test_a_failed_fit_keeps_the_model():
    X, y = histograms(30)
    model = HSMClassifier().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], np.zeros(30))
    assert_array_equal(model.decision_function(X), before)


def test_average_precision_in_both_forms():
    truth, scores = np.array([[1, 0, 0, 1, 1]]).T, np.array([[5, 4, 3, 2, 1]]).T
    assert mean_average_precision(truth, scores) == pytest.approx((1 + 2 / 4 + 3 / 5) / 3)
    assert mean_average_precision(truth, scores, eleven_point=True) == pytest.approx(
        (4 + 7 * 0.6) / 11
    )
    assert mean_average_precision(truth, scores, weights=truth) == 1
