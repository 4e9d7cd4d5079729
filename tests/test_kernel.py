import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import reference
from hsm_rs import (
    RegionFeatures,
    RegionNormalizer,
    SelfSimilarity,
    explain_match,
    hsm_kernel,
    self_similarity,
)
from reference import KERNELS, correlation, histograms, relative_error

values = st.one_of(st.just(0.0), st.floats(1e-3, 1e3))
features = st.tuples(st.integers(1, 8), st.integers(1, 5), st.integers(1, 20)).flatmap(
    lambda shape: arrays(np.float64, shape, elements=values)
)


@pytest.mark.parametrize(("kernel", "p"), KERNELS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize(
    ("shape", "density"),
    [((67, 3, 19), 1), ((70, 5, 37), 0.2), ((5, 2, 2100), 0.1), ((3, 1, 600), 1)],
)
def test_equals_the_double_sum(kernel, p, dtype, tolerance, shape, density):
    random = np.random.default_rng(0)
    X = (random.random(shape) * (random.random(shape) < density)).astype(dtype)
    pairs, N = reference.region_kernels(X, X, kernel, p), shape[1]
    lopsided = random.random((N, N)) * (random.random((N, N)) < 0.7) + np.eye(N)
    for R in (np.eye(N), correlation(N), lopsided):
        expected = np.einsum("ijpq,pq->ij", pairs, R)
        for form in (X, RegionFeatures(X.reshape(len(X), -1), N)):
            K = hsm_kernel(form, R=R, kernel=kernel, p=p)
            assert K.dtype == dtype
            assert relative_error(K, expected) < tolerance
            assert (
                relative_error(hsm_kernel(form[:2], X, R=R, kernel=kernel, p=p), expected[:2])
                < tolerance
            )
            assert (
                relative_error(hsm_kernel(X, form[:2], R=R, kernel=kernel, p=p), expected[:, :2])
                < tolerance
            )


def test_words_that_are_packed_in_several_rounds():
    X = np.random.default_rng(0).random((130, 2, 30_000), np.float32)
    flat = X.reshape(130, -1).astype(float)
    assert relative_error(hsm_kernel(X, kernel="linear"), flat @ flat.T) < 2e-6


@given(features, st.sampled_from(KERNELS), st.integers(1, 5), st.integers(0, 100))
def test_a_psd_relationship_gives_a_mercer_kernel(X, kernel, rank, seed):
    K = hsm_kernel(X, R=correlation(X.shape[1], seed, rank), kernel=kernel[0], p=kernel[1])
    assert_allclose(K, K.T, rtol=1e-12)
    assert np.linalg.eigvalsh(K)[0] >= -1e-10 * X.size * max(X.max(), X.max() ** 2)


@given(features, st.sampled_from(KERNELS))
def test_the_identity_is_spatial_pyramid_matching(X, kernel):
    flat = X.reshape(len(X), -1)
    expected = reference.scalar_kernel(flat[:, None], flat, *kernel).sum(-1)
    for K in (
        hsm_kernel(X, R=np.eye(X.shape[1]), kernel=kernel[0], p=kernel[1]),
        hsm_kernel(flat, kernel=kernel[0], p=kernel[1]),
    ):
        assert_allclose(K, expected, rtol=1e-11)


def test_the_papers_counter_example():
    assert hsm_kernel([[[1], [-2]]], R=[[1, 2], [2, 1]], kernel="linear") == [[-3]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeros(dtype):
    X = np.array([[[1, 0]], [[0.5, 0.5]], [[0, -0.0]]], dtype)
    assert_allclose(hsm_kernel(X), [[1, 2 / 3, 0], [2 / 3, 1, 0], [0, 0, 0]], rtol=1e-6)
    assert_array_equal(hsm_kernel(X, kernel="hi"), [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 0]])
    wide = np.tile(X, 50)
    wide[2, 0, 3:] = 1  # dense enough that zeros are multiplied too
    assert_array_equal(hsm_kernel(wide, kernel="hi")[2], [48, 48.5, 97])
    assert_array_equal(hsm_kernel(X, kernel="power_mean", p=-3, normalize=True)[2], 0)


@pytest.mark.parametrize(
    ("p", "kernel"),
    [(0, "hellinger"), (-1e-9, "hellinger"), (-1, "chi2"), (-1e9, "hi"), (-np.inf, "hi")],
)
def test_limits_of_the_power_mean(p, kernel):
    X = histograms(10)[0] * np.float32(1e-6)
    assert (
        relative_error(hsm_kernel(X, kernel="power_mean", p=p), hsm_kernel(X, kernel=kernel)) < 5e-6
    )


@pytest.mark.parametrize(("kernel", "p"), KERNELS)
def test_normalisation_and_explanation(kernel, p):
    X, _ = histograms(9, d=600, dtype=float)
    options = {"R": correlation(5), "kernel": kernel, "p": p}
    K = reference.gram(X, X, options["R"], kernel, p)
    cosines = K / np.sqrt(np.outer(K.diagonal(), K.diagonal()))
    assert_allclose(hsm_kernel(X, normalize=True, **options), cosines, atol=1e-12)
    assert_allclose(
        hsm_kernel(X[:4], X[2:], normalize=True, **options), cosines[:4, 2:], atol=1e-12
    )
    shares = options["R"] * reference.region_kernels(X[:1], X[1:2], kernel, p)[0, 0]
    assert_allclose(explain_match(X[0], X[1], **options), shares, atol=1e-12)


def test_self_similarity_is_the_upper_triangle():
    X = np.random.default_rng(0).normal(size=(4, 64, 70))
    products = X @ X.transpose(0, 2, 1)
    assert_allclose(self_similarity(X), products[:, *np.triu_indices(64, 1)], atol=1e-12)
    assert self_similarity(X, diagonal=True).shape == (4, 2080)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_ssh_is_normalised_and_weighted(as_sparse):
    X = histograms(6, N=7)[0] * 3
    step = SelfSimilarity(
        keep=slice(3),
        compare=[3, 4, 5, 6],
        diagonal=True,
        normalize=True,
        weight=0.3,
        power=0.5,
        norm="l2",
    )
    out = step.fit_transform(RegionFeatures(X.reshape(6, -1), 7) if as_sparse else X)
    kept = reference.normalised(reference.normalised(X[:, :3]).reshape(6, -1), 1)
    ssh = reference.normalised(self_similarity(X[:, 3:], diagonal=True), 1)
    assert_allclose(
        out.toarray() if as_sparse else out, np.hstack([kept, 0.3**0.5 * ssh])[:, None], atol=1e-6
    )


@pytest.mark.parametrize("power", [0.5, 1, 0.3])
def test_region_normalizer(power):
    X = histograms(8, d=37)[0] * np.random.default_rng(0).normal(size=37).astype(np.float32)
    X[0, 1] = X[3] = 0
    expected = reference.normalised(X, power)
    assert_allclose(RegionNormalizer(power).fit_transform(X), expected, atol=1e-6)
    flat = RegionNormalizer(power, n_regions=5).fit_transform(sparse.csr_array(X.reshape(8, -1)))
    assert_allclose(flat.toarray(), expected.reshape(8, -1), atol=1e-6)
    assert_allclose(np.abs(RegionNormalizer(power, "l1").transform(X[1:2])).sum(-1), 1, rtol=1e-6)
