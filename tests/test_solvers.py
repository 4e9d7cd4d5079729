"""The descent and its stores against independent solvers."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import reference
from hsm_rs import HSMClassifier, HSMFeatureMap
from hsm_rs._svm.models import PrimalModel
from reference import correlation, histograms, relative_error


@pytest.mark.parametrize(
    ("kernel", "solver", "store"),
    [
        ("chi2", "exact", "gram"),
        ("hi", "exact", "gram"),
        ("linear", "auto", "gram"),
        ("linear", "auto", "stream"),
        ("hellinger", "sl", "stream"),
    ],
)
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_eq_10_against_cvxpy(kernel, solver, store, loss):
    (X, y), R, C = histograms(50, classes=2), correlation(5), 0.3
    signs, alpha = 2 * y - 1, cp.Variable(50)
    K = reference.gram(X, X, R, kernel)
    Q = K * np.outer(signs, signs) + (loss != "hinge") * np.eye(50) / (2 * C)
    objective = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2
    best = cp.Problem(
        cp.Maximize(objective), [alpha >= 0, alpha <= (C if loss == "hinge" else 1e6)]
    ).solve(cp.CLARABEL)
    options = {
        "relationship": R,
        "C": C,
        "loss": loss,
        "fit_intercept": False,
        "solver": solver,
        "store": store,
    }
    tight = HSMClassifier(kernel, tol=1e-9, **options).fit(X, y)
    assert_allclose(tight.decision_function(X), K @ (alpha.value * signs), atol=1e-3)
    loose = HSMClassifier(kernel, tol=0.05, **options).fit(X, y)
    alpha.value = loose.alpha_[0] * signs
    assert 0 <= 1 - objective.value / best <= loose.dual_gap_ <= 0.05


@pytest.mark.parametrize("store", ["gram", "stream", "primal"])
def test_the_intercept_and_automatic_C_against_liblinear(store):
    X, y = histograms(90)
    weights = np.random.default_rng(0).uniform(0.5, 2, 90)
    model = HSMClassifier("hellinger", store=store, tol=1e-9).fit(X, y, weights)
    mapped = HSMFeatureMap("hellinger", relationship=model.R_).fit_transform(X).astype(float)
    mapped -= np.average(mapped, axis=0, weights=weights)
    variance = np.average((mapped**2).sum(axis=1), weights=weights)
    peer = LinearSVC(
        C=10 / variance, intercept_scaling=variance**0.5, tol=1e-9, max_iter=10**5
    ).fit(mapped, y, weights)
    assert pytest.approx(10 / variance, rel=1e-5) == model.C_
    assert_allclose(model.decision_function(X), peer.decision_function(mapped), atol=1e-3)


@pytest.mark.parametrize("relationship", ["shared", "per_class", "identity", "joint"])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"n_components": 2},
        {"n_components": 3},
        {"kernel": "hi", "n_components": 7},
        {"n_components": 12},
        {"method": "fourier"},
        {"solver": "ga"},
    ],
    ids=str,
)
def test_the_stores_agree(relationship, options):
    X, y = histograms(150, N=9)
    scores = []
    for store in ["gram", "stream"] + ["primal"] * ("solver" not in options):
        model = HSMClassifier(relationship=relationship, store=store, tol=1e-8, **options)
        scores.append(model.fit(X[:100], y[:100]).decision_function(X))
        assert model.store_ == store
        assert_allclose(scores[-1], scores[0], atol=5e-3 if store == "primal" else 1e-3)


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({}, 0.01),
        ({"kernel": "hi"}, 0.08),
        ({"method": "fourier", "n_components": 7}, 0.03),
        ({"solver": "ga"}, 0.03),
        ({"solver": "ga", "degree": 4}, 0.01),
        ({"solver": "ga", "degree": 1}, 0.1),
        ({"solver": "ga", "kernel": "hi"}, 0.15),
        ({"relationship": "per_class"}, 0.01),
    ],
    ids=str,
)
def test_approximations_are_close_to_the_exact_solver(options, limit):
    X, y = histograms(200)
    fast, exact = (
        HSMClassifier(tol=1e-6, **options | extra).fit(X[:100], y[:100])
        for extra in ({}, {"solver": "exact"})
    )
    assert relative_error(fast.decision_function(X[100:]), exact.decision_function(X[100:])) < limit
    assert isinstance(fast.model_, PrimalModel)


@pytest.mark.parametrize("classes", [17, 70])
def test_scores_of_many_classes_are_the_kernel_expansion(classes):
    X, y = histograms(2 * classes, d=500, N=5, classes=classes)
    model = HSMClassifier("hellinger", fit_intercept=False).fit(X, y)
    roots = np.sqrt(X.astype(float))
    K = np.einsum("ipt,pq,jqt->ij", roots, model.R_, roots, optimize=True)
    assert_allclose(model.decision_function(X), K @ model.alpha_.T, atol=1e-4)


@pytest.mark.parametrize("store", ["gram", "stream", "primal"])
def test_a_warm_start_resumes(store):
    X, y = histograms(200)
    model = HSMClassifier(store=store, warm_start=True, tol=1e-6).fit(X, y)
    cold, scores = model.n_iter_, model.decision_function(X)
    assert model.fit(X, y).n_iter_ <= (cold / 2 if store == "primal" else 1) < cold
    assert_allclose(model.decision_function(X), scores, atol=5e-3)
    model.set_params(loss="hinge", C=0.01, tol=1e-3, store=store.replace("primal", "auto"))
    assert model.fit(X, y).alpha_.max() <= 0.01


@pytest.mark.parametrize("store", ["gram", "stream"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_opposite_duplicates_with_a_huge_C_stop_with_a_warning(store, loss):
    X, y = histograms(10, classes=2)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = HSMClassifier(C=1e10, store=store, loss=loss).fit(
            np.vstack([X, X]), np.r_[y, 1 - y]
        )
    assert model.n_iter_ == model.max_iter
    assert np.isfinite(model.decision_function(X)).all()


def test_a_diverging_ga_falls_back():
    random = np.random.default_rng(0)
    X, y = random.lognormal(0, 2, (200, 2, 2)), np.arange(200) % 2
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model = HSMClassifier("hi", solver="ga", degree=9, C=0.1).fit(X, y)
    assert_allclose(
        model.decision_function(X), HSMClassifier("hi", C=0.1).fit(X, y).decision_function(X)
    )
