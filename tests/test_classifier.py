import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hsm_rs import HSMClassifier, HSMClassifierCV, mean_average_precision, mean_class_accuracy
from hsm_rs.svm import stores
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


def test_a_large_common_offset_does_not_drown_the_linear_kernel():
    X, y = histograms(60, dtype=float)
    plain, shifted = (
        HSMClassifier("linear", tol=1e-8).fit(Z, y).decision_function(Z) for Z in (X, X + 1e5)
    )
    assert_allclose(shifted, plain, atol=1e-3)


def test_auto_streams_when_the_gram_matrix_is_slow_or_too_large(monkeypatch):
    assert HSMClassifier().fit(*histograms(8000, N=2, d=12)).store_ == "stream"
    X, y = histograms(2000, d=100, classes=100)
    assert HSMClassifier(tol=0.5).fit(X, y).store_ == "gram"
    monkeypatch.setattr(stores, "available_memory", lambda: 1 << 20)
    assert HSMClassifier(tol=0.5).fit(X, y).store_ == "stream"


def test_a_failed_fit_keeps_the_model():
    X, y = histograms(30)
    model = HSMClassifier().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], np.zeros(30))
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("store", ["gram", "stream"])
def test_cross_validation_equals_fitting_each_fold_alone(store):
    X, y = histograms(240, d=12)
    folds = [(np.arange(120), np.arange(120, 240)), (np.arange(120, 240), np.arange(120))]
    gammas, Cs = [1e-3, 0.2], [0.01, 1.0]  # the first gamma needs the SDP
    search = HSMClassifierCV("linear", gammas=gammas, Cs=Cs, cv=folds, store=store).fit(X, y)
    for (g, c, k), score in np.ndenumerate(search.cv_scores_):
        (train, test), choice = (
            folds[k],
            {"gamma": gammas[g - 1]} if g else {"relationship": "identity"},
        )
        alone = HSMClassifier("linear", C=Cs[c], **choice).fit(X[train], y[train])
        assert score == pytest.approx(
            mean_class_accuracy(y[test], alone.predict(X[test])), abs=0.026
        )
    assert search.best_score_ == search.cv_scores_.mean(axis=2).max()
    final = HSMClassifier("linear", relationship=search.R_, C=search.C_, store=store).fit(X, y)
    assert_allclose(search.decision_function(X), final.decision_function(X), atol=1e-4)


def test_held_out_labels_reach_nothing():
    X, y = histograms(80, classes=2)
    fold, flipped = [(np.arange(40), np.arange(40, 80))], np.r_[y[:40], 1 - y[40:]]
    right, wrong = (HSMClassifierCV(cv=fold).fit(X, labels).cv_scores_ for labels in (y, flipped))
    assert_allclose(right + wrong, 1)


def test_cross_validation_falls_back_to_the_identity():
    random, y = np.random.default_rng(0), np.arange(60) % 2
    X = random.random((60, 3, 4)) + 5 * y[:, None, None]  # every candidate is perfect
    search = HSMClassifierCV(cv=3).fit(X, y)
    assert search.gamma_ == np.inf
    assert_array_equal(search.R_, np.eye(3))
    assert HSMClassifierCV(cv=3).fit(X, np.c_[y, 1 - y]).best_score_ == pytest.approx(1)


def test_average_precision_in_both_forms():
    truth, scores = np.array([[1, 0, 0, 1, 1]]).T, np.array([[5, 4, 3, 2, 1]]).T
    assert mean_average_precision(truth, scores) == pytest.approx((1 + 2 / 4 + 3 / 5) / 3)
    assert mean_average_precision(truth, scores, eleven_point=True) == pytest.approx(
        (4 + 7 * 0.6) / 11
    )
    assert mean_average_precision(truth, scores, weights=truth) == 1
