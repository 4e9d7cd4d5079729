import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import reference
from hsm_rs import HSMClassifier, affinity_matrix, learn_relationship, relationship_stability
from hsm_rs._kernel import affinity, sdp
from reference import KERNELS, histograms, relative_error


@given(
    st.integers(0, 1000),
    st.sampled_from([*KERNELS, ("power_mean", -30.0)]),
    st.integers(2, 4),
    st.sampled_from([0, 2]),
    st.booleans(),
)
def test_affinity_equals_the_double_sum(seed, kernel, classes, spread, center):
    random = np.random.default_rng(seed)
    X = histograms(17, N=3, seed=seed)[0] * random.lognormal(0, spread, (17, 3, 24))
    y, weights = np.r_[0, 1, random.integers(classes, size=15)], random.uniform(0.5, 2, 17)
    same = y[:, None] == y
    A = affinity_matrix(X, y, kernel=kernel[0], p=kernel[1], sample_weight=weights, center=center)
    double_sum = reference.centred_affinity if center else reference.affinity
    assert relative_error(A, double_sum(X, same, ~same, *kernel, weights)) < 1e-4


@pytest.mark.parametrize(("kernel", "p"), KERNELS)
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("center", [False, True])
def test_affinity_per_class_and_with_several_labels(kernel, p, multilabel, center):
    double_sum = reference.centred_affinity if center else reference.affinity
    X, y = histograms(40)
    members = y[:, None] == np.arange(3)
    if multilabel:
        y = members = np.random.default_rng(0).random((40, 3)) < 0.35
        assert not members.any(axis=1).all()  # an image with no label shares none
    sharing = members @ members.T
    assert (
        relative_error(
            affinity_matrix(X, y, kernel=kernel, p=p, center=center),
            double_sum(X, sharing, ~sharing, kernel, p),
        )
        < 1e-4
    )
    for A, inside in zip(
        affinity_matrix(X, y, kernel=kernel, p=p, per_class=True, center=center),
        members.T,
        strict=True,
    ):
        expected = double_sum(X, np.outer(inside, inside), inside[:, None] != inside, kernel, p)
        assert relative_error(A, expected) < 1e-4


def test_affinity_of_counts_and_of_many_words():
    X, y = np.random.default_rng(0).poisson(0.3, (12, 2, 9000)), np.arange(12) % 6
    same = y[:, None] == y
    assert relative_error(affinity_matrix(X, y), reference.affinity(X, same, ~same, "chi2")) < 1e-4


@pytest.mark.parametrize(("kernel", "center"), [("linear", True), ("chi2", False), ("hi", True)])
def test_many_label_sets_are_estimated_within_a_percent(kernel, center, monkeypatch):
    random = np.random.default_rng(0)
    Y = random.random((5000, 40)) < 0.3 / np.arange(1, 41) ** 0.3
    X = random.poisson(0.5 + Y @ random.gamma(0.2, size=(40, 18))).reshape(-1, 3, 6)
    assert len(np.unique(Y, axis=0)) > affinity.MAX_LABEL_SETS
    estimate = affinity_matrix(X, Y, kernel=kernel, center=center)
    monkeypatch.setattr(affinity, "MAX_LABEL_SETS", 5000)
    assert 0 < relative_error(estimate, affinity_matrix(X, Y, kernel=kernel, center=center)) < 0.01


def test_an_unfinished_program_is_reported(monkeypatch):
    monkeypatch.setattr(sdp, "_SCS_ITERATIONS", 10)
    with pytest.warns(ConvergenceWarning, match="not the optimum"):
        R = learn_relationship(np.random.default_rng(0).normal(size=(12, 12)), gamma=0.1)
    assert np.linalg.eigvalsh(R)[0] > -1e-12


@pytest.mark.filterwarnings("ignore:The semidefinite program")  # R must be valid even then
@settings(max_examples=25)
@given(
    st.integers(1, 6),
    st.integers(0, 1000),
    st.sampled_from(["auto", 1e-6, 0.05, 0.5, 100]),
    st.sampled_from(["l2", "l1"]),
)
def test_every_relationship_is_psd_with_a_unit_diagonal(N, seed, gamma, penalty):
    R = learn_relationship(
        np.random.default_rng(seed).normal(size=(N, N)), gamma=gamma, penalty=penalty
    )
    assert_array_equal(R, R.T)
    assert_array_equal(R.diagonal(), 1)
    assert np.linalg.eigvalsh(R)[0] > -1e-12


@pytest.mark.parametrize(("gamma", "penalty"), [(10, "l2"), (0.3, "l2"), (0.5, "l1")])
def test_eq_7_against_an_interior_point_solver(gamma, penalty):
    A = np.random.default_rng(0).normal(size=(6, 6))
    A, R = A + A.T, cp.Variable((6, 6), PSD=True)
    size = cp.sum_squares(R) if penalty == "l2" else cp.sum(cp.abs(R))
    objective = cp.trace(A @ R) + gamma * size
    best = cp.Problem(cp.Minimize(objective), [cp.diag(R) == 1]).solve(cp.CLARABEL)
    R.value = learn_relationship(A * 1e-7, gamma=gamma * 1e-7, penalty=penalty)
    assert objective.value == pytest.approx(best, abs=1e-4)


def test_automatic_gamma_is_scale_free_and_per_class():
    A = affinity_matrix(*histograms(60))
    R = learn_relationship(A, gamma=np.abs(A.diagonal()).mean() / 0.3)
    assert_allclose(learn_relationship([A, 1e6 * A, 0 * A]), [R, R, np.eye(5)], atol=1e-12)
    lasso = learn_relationship(affinity_matrix(*histograms(60, N=8)), penalty="l1")
    assert 0 < (np.abs(lasso[~np.eye(8, dtype=bool)]) > 1e-3).mean() < 0.2


def test_identical_regions_and_a_tiny_gamma():
    X, y = histograms(30, N=1)
    R = HSMClassifier(gamma=1e-9).fit(np.repeat(X, 3, axis=1), y).R_
    assert_allclose(R, 1, atol=1e-5)
    assert np.linalg.eigvalsh(R)[0] > -1e-12


def test_estimators_centre_the_affinity():
    X, y = histograms(90)
    assert (
        relative_error(HSMClassifier("linear").fit(X, y).A_, affinity_matrix(X, y, kernel="linear"))
        < 1e-6
    )
    rare = np.arange(90) % 15 == 0
    centred = affinity_matrix(X - X.mean(axis=0), rare, kernel="linear", center=False)
    assert (
        relative_error(affinity_matrix(X.astype(float) + 1e7, rare, kernel="linear"), centred)
        < 1e-4
    )
    assert relative_error(HSMClassifier("linear").fit(X, rare).A_, centred) < 1e-4
    assert_array_equal(HSMClassifier().fit(np.ones((6, 2, 3)), [0, 1] * 3).R_, np.eye(2))


def test_stability_improves_with_more_images():
    X, y = histograms(600)
    few, many, every = (
        relationship_stability(X, y, fraction=f, random_state=0) for f in (0.1, 0.5, 1)
    )
    assert all(0 < b < a < 1 for a, b in zip(few, many, strict=True))
    assert every == pytest.approx((0, 0), abs=1e-9)
