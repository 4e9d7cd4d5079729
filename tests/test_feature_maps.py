import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import reference
from hsm_rs import AdditiveKernelMap, HSMClassifier, HSMFeatureMap, RegionFeatures, hsm_kernel
from reference import KERNELS, correlation, histograms, relative_error


def error(X, kernel, p, R=None, **options):
    R = correlation(X.shape[1]) if R is None else R
    mapped = HSMFeatureMap(kernel, p=p, relationship=R, **options).fit_transform(X).astype(float)
    return relative_error(mapped @ mapped.T, reference.gram(X, X, R, kernel, p))


@given(
    st.integers(0, 1000),
    st.sampled_from(KERNELS),
    st.sampled_from([1e-4, 1, 1e4]),
    st.integers(1, 5),
)
def test_inner_products_approach_the_kernel(seed, kernel, scale, rank):
    X, R = histograms(12, seed=seed)[0] * scale, correlation(5, seed, rank)
    coarse, fine = (error(X, *kernel, R, n_components=count) for count in (2, 16))
    assert fine <= coarse + 1e-5
    assert fine < (2e-2 if kernel[0] == "hi" else 1e-4)


@pytest.mark.parametrize(("kernel", "limit"), [("chi2", 5e-3), ("hi", 0.1)])
def test_the_fitted_map_beats_fourier_sampling(kernel, limit):
    X = histograms(30)[0]
    three, nine = (error(X, kernel, None, n_components=count, method="fourier") for count in (3, 9))
    assert error(X, kernel, None, n_components=3) < three
    assert nine < min(three, limit)


def test_a_wider_range_takes_more_components_and_the_map_extends_beyond_it():
    X = histograms(30)[0]
    narrow = AdditiveKernelMap().fit(X)
    assert (
        AdditiveKernelMap().fit(X * np.random.default_rng(0).lognormal(0, 2, X.shape)).n_components_
        > narrow.n_components_
    )
    inside, outside = (narrow.transform(Z).reshape(30, -1) for Z in (X, 10 * X))
    assert relative_error(inside @ outside.T, hsm_kernel(X, 10 * X)) < 0.05


def test_sparsity_survives():
    X = histograms(30)[0]
    mapping, stored = AdditiveKernelMap(n_components=3).fit(X), RegionFeatures(X.reshape(30, -1), 5)
    assert mapping.transform(stored).matrix.nnz == 3 * stored.matrix.nnz
    assert_allclose(mapping.transform(stored).toarray(), mapping.transform(X), atol=1e-7)


def test_the_map_learns_the_classifiers_relationship():
    X, y = histograms(60)
    assert_allclose(HSMFeatureMap().fit(X, y).R_, HSMClassifier().fit(X, y).R_)
