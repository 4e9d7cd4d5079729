import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold

import hsm_rs
from hsm_rs import HSMClassifier, HSMClassifierCV, mean_class_accuracy
from reference import histograms


def wandering(n, regions_agree):
    """Each class has a word that turns up in any region, or that means another class in each."""
    random, y = np.random.default_rng(0), np.arange(n) % 4
    X = random.poisson(0.3, (n, 8, 20)).astype(float)
    regions = random.integers(8, size=n)
    X[np.arange(n), regions, y if regions_agree else (y + regions) % 4] += 4
    return X, y


def test_the_best_candidate_wins():
    search = HSMClassifierCV("linear", Cs=[1e-9, 0.1]).fit(*wandering(200, True))
    means = search.cv_scores_.mean(axis=2)
    assert search.best_score_ == means.max() > means[0].max() + 0.02
    assert search.gamma_ == search.gammas_[means.max(axis=1).argmax()] < np.inf
    assert search.Cs_[means.max(axis=0).argmax()] == search.C_


def test_the_identity_wins_where_mixing_regions_hurts():
    search = HSMClassifierCV("linear", gammas=[1e-4]).fit(*wandering(400, False))
    means = search.cv_scores_.mean(axis=2)
    assert means[0].max() > means[1].max() + 0.1
    assert search.gamma_ == np.inf
    assert_array_equal(search.R_, np.eye(8))


def test_several_labels_are_judged_by_average_precision():
    X, y = wandering(200, True)
    Y, fold = np.c_[y == 0, y < 3], [(np.arange(100), np.arange(100, 200))]
    search = HSMClassifierCV("linear", gammas=[], Cs=[0.1], cv=fold).fit(X, Y)
    alone = HSMClassifier("linear", relationship="identity", C=0.1).fit(X[:100], Y[:100])
    expected = hsm_rs.mean_average_precision(Y[100:], alone.decision_function(X[100:]))
    assert search.best_score_ == pytest.approx(expected, abs=0.01)


def test_none_is_five_stratified_folds():
    X, y = histograms(90)
    X, y = X[np.argsort(y)], np.sort(y)
    assert_array_equal(*(HSMClassifierCV(cv=cv).fit(X, y).cv_scores_ for cv in (None, 5)))


def test_folds_may_be_masks():
    X, y = histograms(90)
    mask = np.arange(90) < 50
    folds = [
        [(mask, ~mask)],
        [(np.arange(50), np.arange(50, 90))],
        iter([(list(range(50)), range(-40, 0))]),
    ]
    first, *others = (HSMClassifierCV(cv=cv).fit(X, y).cv_scores_ for cv in folds)
    assert_array_equal(others, [first, first])
    with pytest.raises(ValueError, match="masks of 90 rows"):
        HSMClassifierCV(cv=[(mask[:9], ~mask[:9])]).fit(X, y)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_stay_within_a_fold(cv, tmp_path):
    groups = np.arange(60).repeat(4)  # each picture four times, with a label that it does not show
    X, y = np.random.default_rng(0).random((60, 2, 40))[groups], groups % 2
    assert HSMClassifierCV(cv=3).fit(X, y).best_score_ > 0.9
    search = HSMClassifierCV(cv=cv).fit(X, y, groups=groups)
    assert search.best_score_ < 0.7
    hsm_rs.save(search, tmp_path / "search.hsm")
    assert repr(hsm_rs.load(tmp_path / "search.hsm")) == repr(search)


def test_candidates_that_diverge_are_reported_and_never_chosen():
    X, y = np.random.default_rng(0).lognormal(0, 2, (200, 2, 2)), np.arange(200) % 2
    with pytest.warns(ConvergenceWarning, match=r"2 of those diverged"):
        search = HSMClassifierCV("hi", solver="ga", degree=9, gammas=[], Cs=[0.1, 1e-12], cv=2).fit(
            X, y
        )
    assert np.isnan(search.cv_scores_).tolist() == [[[True, True], [False, False]]]
    assert search.C_ == 1e-12


@pytest.mark.parametrize("store", ["gram", "stream"])
def test_cross_validation_equals_fitting_each_fold_alone(store):
    X, y = histograms(240, d=12)
    folds = [(np.arange(120), np.arange(120, 240)), (np.arange(120, 240), np.arange(120))]
    gammas, Cs = [1e-3, 0.2], [0.01, 1.0]  # the first gamma needs the SDP
    search = HSMClassifierCV("linear", gammas=gammas, Cs=Cs, cv=folds, store=store).fit(X, y)
    for (g, c, k), score in np.ndenumerate(search.cv_scores_):
        train, test = folds[k]
        choice = {"gamma": gammas[g - 1]} if g else {"relationship": "identity"}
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
