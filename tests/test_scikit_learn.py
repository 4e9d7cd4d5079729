import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import hsm_rs
from hsm_rs import HSMClassifier, RegionFeatures
from reference import histograms


def expected_failures(estimator):
    failures = {}
    if (
        hasattr(estimator, "tol") and estimator.tol > 1e-6
    ):  # as LinearSVC; see test_weights_are_repetitions
        failures = dict.fromkeys(
            [
                "check_sample_weight_equivalence_on_dense_data",
                "check_sample_weight_equivalence_on_sparse_data",
            ],
            "The descent stops at a tolerance.",
        )
    if hasattr(estimator, "tol") and estimator.kernel != "linear":
        failures["check_class_weight_classifiers"] = (
            "It feeds negative values; it passes with the linear kernel."
        )
    return failures


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        HSMClassifier(n_regions=1),
        HSMClassifier("linear", n_regions=1),
        HSMClassifier("linear", n_regions=1, store="stream"),
        HSMClassifier(n_regions=1, solver="exact"),
        hsm_rs.HSMClassifierCV("linear", n_regions=1, cv=2, gammas=[1.0], Cs=[0.1, 1.0]),
        hsm_rs.AdditiveKernelMap(),
        hsm_rs.HSMFeatureMap(n_regions=1),
        hsm_rs.RegionNormalizer(n_regions=1),
        hsm_rs.SelfSimilarity(n_regions=1, diagonal=True),
        hsm_rs.HSMIndex(n_regions=1),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_meta_estimators(as_sparse):
    X, y = histograms(180)
    X = RegionFeatures(X.reshape(180, -1), 5) if as_sparse else X
    pipeline = make_pipeline(hsm_rs.RegionNormalizer(), HSMClassifier())
    search = GridSearchCV(pipeline, {"hsmclassifier__C": [1e-9, "auto"]}, cv=3, n_jobs=2).fit(X, y)
    assert search.best_score_ > 0.6
    probabilities = CalibratedClassifierCV(HSMClassifier(), cv=3).fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.argmax(axis=1) == y) > 0.8
    assert (
        make_pipeline(hsm_rs.HSMFeatureMap(), LinearSVC())
        .fit(X[:120], y[:120])
        .score(X[120:], y[120:])
        > 0.55
    )
    R = hsm_rs.learn_relationship(hsm_rs.affinity_matrix(X[:120], y[:120]))
    svc = SVC(kernel="precomputed").fit(hsm_rs.hsm_kernel(X[:120], R=R), y[:120])
    assert svc.score(hsm_rs.hsm_kernel(X[120:], X[:120], R=R), y[120:]) > 0.6
