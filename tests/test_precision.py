"""The model that is kept, against float64, on input that strains float32."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import reference
from hsm_rs import HSMClassifier, HSMClassifierCV, RegionFeatures, RegionNormalizer
from hsm_rs._svm.kernels import MappedKernel
from reference import histograms, relative_error

STORES = ["gram", "stream"]


def counts(n, seed=0, regions=5, words=50, rate=20, separation=0.03, classes=3):
    """Poisson counts of overlapping classes, in order of class."""
    world, y = np.random.default_rng(1), np.arange(n) * classes // n
    logs = separation * world.normal(size=(classes, 1, words)) + 0.5 * world.normal(size=words)
    values = np.random.default_rng(seed).poisson(rate * np.exp(logs[y]), (n, regions, words))
    return values.astype(np.float32), y


def check_against_float64(X, y, kernel, atol, given=None, **options):
    model = HSMClassifier(kernel, tol=1e-7, **options).fit(X if given is None else given, y)
    mapped = X.astype(float) if kernel == "linear" else np.sqrt(X.astype(float))
    expected = reference.svm_scores(mapped, y, model.R_)
    assert_allclose(model.decision_function(X if given is None else given), expected, atol=atol)


@pytest.mark.parametrize("store", STORES)
def test_rows_in_order_of_class_give_the_same_model(store):
    (X, y), (Z, truth) = counts(3000, 0), counts(3000, 1)
    X, Z = map(RegionNormalizer().fit_transform, (X, Z))
    order = np.random.default_rng(0).permutation(len(y))
    ordered = HSMClassifier(store=store, tol=1e-5).fit(X, y)
    shuffled = HSMClassifier(store=store, tol=1e-5).fit(X[order], y[order])
    assert ordered.score(Z, truth) > 0.79
    assert_allclose(ordered.decision_function(Z), shuffled.decision_function(Z), atol=0.02)


@settings(max_examples=30)
@given(
    st.integers(0, 1000),
    st.sampled_from(["linear", "hellinger"]),
    st.sampled_from(STORES),
    st.sampled_from([0, 3, 1e3]),
    st.sampled_from([0.03, 0.5]),
    st.sampled_from(["sorted", "reversed", "shuffled"]),
    st.sampled_from([np.float32, np.float64]),
)
def test_scores_equal_float64(seed, kernel, store, offset, separation, order, dtype):
    X, y = counts(900, seed, regions=3, words=8, rate=1, separation=separation)
    rows = {"sorted": slice(None), "reversed": slice(None, None, -1)}.get(order)
    rows = rows or np.random.default_rng(seed).permutation(len(y))
    check_against_float64((X[rows] + offset).astype(dtype), y[rows], kernel, 5e-3, store=store)


@pytest.mark.parametrize(
    ("n", "store", "kernel", "offset"),
    [
        (100_000, "stream", "linear", 0),
        (120_000, "stream", "hellinger", 50),
        (5000, "gram", "linear", 9),
    ],
)
def test_many_sorted_rows_of_few_columns(n, store, kernel, offset):
    X, y = counts(n, regions=2, words=2, rate=2, separation=0.3)
    check_against_float64(X + offset, y, kernel, 0.02, store=store)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("form", ["array", "mapped", "sparse", "alike at first"])
def test_a_large_offset_in_any_form(form, store, tmp_path):
    X, y = counts(300, regions=3, words=30, rate=0.2, separation=0.5)
    X, given = X.astype(float), None
    if form == "sparse":  # one column is offset, and now and then zero
        X[:, 1, 4] += 1e4
        X[::50, 0, 2], X[1:, 2, 0] = 1, 3
        given = RegionFeatures(X.reshape(300, -1), 3)
    else:
        X += 1e9
    if form == "alike at first":
        X[:20] = X[0]
    if form == "mapped":
        np.save(tmp_path / "X.npy", X)
        given = np.load(tmp_path / "X.npy", mmap_mode="r")
    check_against_float64(X, y, "linear", 5e-3, given, store=store)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(
    "large", [None, np.s_[:, 0, 0], np.s_[:, 0]], ids=["none", "column", "region"]
)
def test_the_short_map_of_wide_histograms_against_the_exact_solver(large, store):
    X, y = counts(600, regions=5, words=400, rate=0.3, separation=0.15)
    X = RegionNormalizer().fit_transform(X)
    if large:
        X[large] += 300  # nearly constant, and far above the rest
    train, test = np.s_[::2], np.s_[1::2]
    fast = HSMClassifier(store=store, tol=1e-5).fit(X[train], y[train])
    exact = HSMClassifier(solver="exact", tol=1e-5).fit(X[train], y[train])
    assert large or fast.model_.u.n_components == 2
    assert relative_error(fast.decision_function(X[test]), exact.decision_function(X[test])) < 0.02


@pytest.mark.parametrize("relationship", ["shared", "per_class"])
@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize(
    "options",
    [{"kernel": "linear"}, {"kernel": "hellinger"}, {"kernel": "chi2", "solver": "exact"}],
)
def test_the_dual_coefficients_rebuild_the_scores(options, offset, relationship):
    X, y = histograms(90, dtype=float)
    X, weights = X + offset, np.arange(60) % 4
    model = HSMClassifier(relationship=relationship, **options).fit(X[:60], y[:60], weights)
    for c, R in enumerate(np.broadcast_to(model.R_, (3, 5, 5))):
        K = reference.gram(X[60:], X[model.support_], R, options["kernel"])
        rebuilt = K @ model.dual_coef_[c] + model.intercept_[c]
        assert_allclose(model.decision_function(X[60:])[:, c], rebuilt, atol=1e-3)


@pytest.mark.parametrize("store", STORES)
def test_held_out_scores_of_sorted_rows(store):
    X, y = counts(3000, regions=2, words=20, separation=0.06)
    fold = [(np.arange(0, 3000, 2), np.arange(1, 3000, 2))]
    search = HSMClassifierCV("linear", gammas=[], Cs=[0.01], cv=fold, store=store).fit(X, y)
    alone = HSMClassifier("linear", relationship="identity", C=0.01).fit(X[::2], y[::2])
    assert search.best_score_ == pytest.approx(alone.score(X[1::2], y[1::2]), abs=0.01)


def test_the_hinge_loss_on_many_rows_that_repeat():
    X, y = counts(100_000, regions=2, words=2, rate=2, separation=0.3)
    model = HSMClassifier("linear", relationship="identity", loss="hinge", tol=0.01).fit(X, y)
    flat = X.reshape(len(X), -1).astype(float)
    rebuilt = flat @ (model.dual_coef_ @ flat).T + model.intercept_
    assert_allclose(model.decision_function(X), rebuilt, atol=1e-4)


def wild_counts(seed):
    return counts(500, seed, words=100, rate=1, separation=0.175, classes=5)


@pytest.mark.parametrize("kernel", ["linear", "chi2"])
@pytest.mark.parametrize("place", [(17, 0, 0), ([3, 250, 499], [0, 2, 4], [7, 8, 9]), 17])
def test_a_few_wild_values_or_images_cost_little(kernel, place):
    (X, y), test = wild_counts(0), wild_counts(1)
    clean = HSMClassifier(kernel).fit(X, y)
    X[place] = X[place] * 1e4 if place == 17 else 999_999
    model = HSMClassifier(kernel).fit(X, y)
    assert pytest.approx(clean.C_, rel=0.05) == model.C_
    assert model.score(*test) > clean.score(*test) - 0.02


@pytest.mark.parametrize(("kernel", "factor"), [("linear", 100), ("chi2", 10_000)])
def test_a_large_column_costs_little(kernel, factor):
    (X, y), (Z, truth) = wild_counts(0), wild_counts(1)
    clean = HSMClassifier(kernel).fit(X, y).score(Z, truth)
    X[:, 0, 0] *= factor
    Z[:, 0, 0] *= factor
    assert HSMClassifier(kernel).fit(X, y).score(Z, truth) > clean - 0.03


@pytest.mark.parametrize("estimator", [HSMClassifier, HSMClassifierCV])
@pytest.mark.parametrize("step", [1, 4])
def test_a_hopeless_column_is_named(estimator, step):
    X, y = wild_counts(0)
    X[::step, 2, 3] = (X[::step, 2, 3] + 0.1) * 1e5
    with pytest.raises(ValueError, match=r"Row \d+, column 203 \(region 2, value 3\)"):
        estimator("linear").fit(X, y)


def test_large_values_that_are_the_signal_are_left_alone():
    random, y = np.random.default_rng(0), np.arange(600) % 20
    X = 1e-5 * random.random((600, 1, 20))
    X[np.arange(600), 0, y] = 1  # as another classifier's probabilities
    model = HSMClassifier("linear").fit(X, y)
    assert pytest.approx(10 / X.var(axis=0).sum(), rel=1e-3) == model.C_
    assert model.score(X, y) == 1


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", ["linear", "chi2"])
def test_rare_classes_far_from_a_tight_majority_are_not_wild(kernel, fit_intercept):
    random, rows = np.random.default_rng(0), np.arange(1000)
    y = (rows % 25 == 0) * (1 + rows % 2)
    anomalies = random.normal(size=(1000, 20)) + 0.5 * y[:, None] * random.normal(size=20)
    X = np.abs(1 + 0.01 * random.normal(size=(1000, 20)) + (y > 0)[:, None] * anomalies)[:, None]
    assert HSMClassifier(kernel, fit_intercept=fit_intercept).fit(X, y).score(X, y) > 0.97


def test_an_offset_without_an_intercept_is_refused():
    X, y = wild_counts(0)
    with pytest.raises(ValueError, match="Fit an intercept"):
        HSMClassifier("linear", fit_intercept=False).fit(X + 1e3, y)


def test_features_that_are_nearly_all_zero_are_refused():
    X, y = histograms(60)
    X[3:] = 0
    with pytest.raises(ValueError, match="nearly all training images are zero"):
        HSMClassifier().fit(X, y)


@pytest.mark.parametrize("store", STORES)
def test_a_model_that_is_not_the_solvers_is_never_kept(store, monkeypatch):
    build = MappedKernel.model

    def shifted(*arguments):
        model = build(*arguments)
        return replace(model, bias=model.bias + np.array([0, 0.3, 0]))

    monkeypatch.setattr(MappedKernel, "model", shifted)
    with pytest.raises(ValueError, match=r"scores are off by 0\.[23]"):
        HSMClassifier(store=store).fit(*histograms(90))


def test_a_shortcut_that_errs_is_redone_in_full(monkeypatch):
    X, y = histograms(90, d=500)
    expected, build, rounded = HSMClassifier(tol=1e-6).fit(X, y), MappedKernel.store, []

    def coarse(kernel, *arguments):
        store = build(kernel, *arguments)
        rounded.append(kernel.rounded)
        return replace(store, matrix=store.matrix * np.float32(1 + 0.1 * kernel.rounded))

    monkeypatch.setattr(MappedKernel, "store", coarse)
    model = HSMClassifier(tol=1e-6).fit(X, y)
    assert rounded == [True, False]
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=2e-3)
