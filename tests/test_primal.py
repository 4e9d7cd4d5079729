"""The primal solver reaches the optimum that the dual descent and Newton's method do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import reference
from hsm_rs import HSMClassifier, HSMClassifierCV, RegionFeatures
from hsm_rs._svm import primal_store
from hsm_rs._svm.curvature import Covariance
from reference import correlation, histograms


def clouds(n, d, classes, separation, seed=0):
    """Dense rows of one region, in order of class, whose axes differ in scale."""
    random = np.random.default_rng(seed)
    y = np.sort(np.arange(n) % classes)
    X = separation * random.normal(size=(classes, d))[y] + random.normal(size=(n, d))
    return (X * np.arange(1, d + 1) ** -0.5 + 3).astype(np.float32)[:, None], y


def both(X, y, kernel="chi2", weights=None, **options):
    return [
        HSMClassifier(kernel, store=store, tol=1e-8, **options).fit(X, y, weights)
        for store in ("primal", "gram")
    ]


@pytest.mark.parametrize(
    ("n", "d", "classes", "separation"),
    [(9, 40, 3, 1), (200, 1, 2, 1), (300, 33, 5, 0.3), (10_000, 24, 20, 3), (40_000, 17, 2, 0.2)],
)
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_against_newtons_method(n, d, classes, separation, is_shuffled):
    X, y = clouds(n, d, classes, separation)
    order = np.random.default_rng(0).permutation(n) if is_shuffled else np.arange(n)
    model = HSMClassifier("linear", store="primal", tol=1e-8).fit(X[order], y[order])
    expected = reference.svm_scores(X.astype(float), y, np.eye(1))
    assert_allclose(
        model.decision_function(X), expected[:, 1] if classes == 2 else expected, atol=0.01
    )


@pytest.mark.parametrize("share", [1, 0.05])
@pytest.mark.parametrize("kernel", ["linear", "hellinger", "chi2"])
def test_sparse_and_dense_rows_of_any_density(kernel, share):
    X, y = histograms(150, N=3, d=400, classes=4)
    X *= np.random.default_rng(1).random(X.shape) < share
    options = {"relationship": correlation(3), "n_components": 3}
    expected = both(X, y, kernel, **options)[1].decision_function(X)
    for form in (X, X.astype(float), RegionFeatures(X.reshape(150, -1), 3)):
        model = HSMClassifier(kernel, store="primal", tol=1e-8, **options).fit(form, y)
        assert_allclose(model.decision_function(X), expected, atol=5e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"C": 1e-4},
        {"C": 30.0},
        {"relationship": correlation(5, rank=2)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_weights_and_options(options):
    X, y = histograms(200, classes=7)
    weights = np.random.default_rng(0).integers(0, 4, 200)
    primal, gram = both(X, y % 4, "hellinger", weights, **options)
    assert_allclose(primal.decision_function(X), gram.decision_function(X), atol=0.01)
    assert_allclose(primal.dual_coef_, gram.dual_coef_, atol=0.01 * abs(gram.dual_coef_).max())
    assert_array_equal(primal.support_, gram.support_)


def test_tags_that_all_or_no_images_have():
    X, y = histograms(150)
    tags = np.c_[y == 0, y < 2, y < 0, y >= 0]
    primal, gram = both(X, tags, class_weight="balanced")
    assert_allclose(primal.decision_function(X), gram.decision_function(X), atol=5e-3)


def test_the_gap_bounds_the_distance_from_the_optimum():
    X, y = clouds(3000, 50, 2, 0.3)
    X = X[:, 0] - 3

    def objective(tol):
        options = {"n_regions": 1, "C": 2.0, "fit_intercept": False, "store": "primal", "tol": tol}
        model = HSMClassifier("linear", **options).fit(X, y)
        w = model.decision_function(np.eye(50))
        return w @ w / 2 + 2 * np.square((1 - (2 * y - 1) * (X @ w)).clip(0)).sum(), model.dual_gap_

    (loose, gap), (best, _) = objective(0.05), objective(1e-9)
    assert 0 <= 1 - best / loose <= gap <= 0.05


def test_probabilities_and_cross_validation():
    X, y = histograms(240)
    primal, gram = both(X, y, probability=True)
    assert_allclose(primal.predict_proba(X), gram.predict_proba(X), atol=0.03)
    primal, gram = (HSMClassifierCV(store=s, tol=1e-6).fit(X, y) for s in ("primal", "gram"))
    assert_allclose(primal.cv_scores_.mean(-1), gram.cv_scores_.mean(-1), atol=0.03)


def test_classes_take_turns_if_memory_is_short(monkeypatch):
    X, y = histograms(200, classes=5)
    expected = both(X, y)[0].decision_function(X)
    monkeypatch.setattr(primal_store, "available_memory", lambda: 80_000)
    assert_allclose(both(X, y)[0].decision_function(X), expected, atol=5e-3)


def test_images_that_are_all_the_same():
    X, y = np.ones((30, 2, 3)), np.arange(30) % 3 // 2
    assert not HSMClassifier(store="primal").fit(X, y).predict(X).any()


def test_an_early_stop_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert HSMClassifier(store="primal", max_iter=1).fit(*histograms(100)).n_iter_ == 1


@pytest.mark.parametrize("options", [{"loss": "hinge"}, {"solver": "ga"}, {"solver": "exact"}])
def test_what_it_cannot_solve_is_refused(options):
    with pytest.raises(ValueError, match="sl"):
        HSMClassifier(store="primal", **options).fit(*histograms(30))


def test_auto_takes_it_for_many_dense_rows_only():
    assert HSMClassifier("linear").fit(*clouds(20_000, 64, 20, 1)).store_ == "primal"
    assert HSMClassifier("linear").fit(*clouds(200, 2000, 20, 1)).store_ == "gram"


def test_the_preconditioner_knows_that_regions_are_normalised():
    sample = np.random.default_rng(0).dirichlet(np.ones(30), (4000, 4)).reshape(4000, -1)
    sample -= sample.mean(axis=0)
    mass, identity = 1e6, np.eye(120, dtype=np.float32)
    hessian = identity + 2 * mass * sample.T @ sample / len(sample)
    covariance = Covariance.of(sample.astype(np.float32), regions=4, components=1)
    inverse = covariance.inverse_hessians(np.full(120, mass))(identity)
    values = np.linalg.eigvals(inverse @ hessian).real
    assert values.min() > values.max() / 10
