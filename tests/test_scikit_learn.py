import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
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
        hsm_rs.Flatten(),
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


def test_encoders_take_what_pandas_holds(images):
    paths = list(map(str, images[0]))
    encoder = hsm_rs.VLAD(2, random_state=0)
    expected = encoder.fit_transform(paths)
    series = pd.Series(paths, index=range(48, 0, -1))
    for X in (series, series.to_frame("file"), np.array(paths)[:, None]):
        assert_array_equal(encoder.fit(X=X).transform(X=X), expected)
    with pytest.raises(ValueError, match="2 columns"):
        encoder.transform(pd.DataFrame({"file": paths, "label": images[1]}))


@pytest.mark.parametrize("sparse_output", [False, True])
def test_flat_estimators_are_fed_through_flatten(sparse_output, images, tmp_path):
    encoder = hsm_rs.BagOfWords(16, layout="1x1+2x1", sparse_output=sparse_output, random_state=0)
    frame = pd.DataFrame({"file": images[0], "noise": np.arange(48) % 2})
    both = make_column_transformer(
        (make_pipeline(encoder, hsm_rs.Flatten()), ["file"]), remainder="passthrough"
    )
    assert (
        make_pipeline(both, LogisticRegression(alpha=0.01, max_iter=1000))
        .fit(frame, images[1])
        .score(frame, images[1])
        > 0.9
    )
    assert both.get_feature_names_out()[-2:].tolist() == [
        "pipeline__region2_15",
        "remainder__noise",
    ]
    hsm_rs.save(flat := both.named_transformers_["pipeline"], tmp_path / "flat.hsm")
    assert hsm_rs.load(tmp_path / "flat.hsm").transform(images[0]).shape == (48, 48)
    if not sparse_output:
        columns = flat.set_output(transform="pandas").transform(frame[["file"]]).columns
        assert_array_equal(columns, flat[0].get_feature_names_out())
