import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
from hsm_rs import DenseSIFT, _core
from hsm_rs._encoding import codebooks
from hsm_rs._runtime import job
from reference import picture

JOB = job(2)


def sift_sample():
    points = np.vstack(
        [DenseSIFT(2, [3], root=False).extract(picture(70, 70, seed))[1] for seed in range(3)]
    )
    return np.random.default_rng(0).permutation(points)


def lasso(points, atoms, alpha):
    codes = np.zeros((len(points), len(atoms)), np.float32)
    _core.lasso_codes(JOB, points, atoms, alpha, codes)
    return codes.astype(float)


@pytest.mark.parametrize(
    ("count", "length", "k"), [(1000, 128, 1), (300, 64, 5), (70, 3, 16), (1, 5, 1), (130, 700, 2)]
)
@pytest.mark.parametrize("offset", [0, 100])
def test_nearest_words_are_exact(count, length, k, offset):
    random = np.random.default_rng(0)
    scales = np.geomspace(1, 0.02, length)
    words = random.normal(size=(count, length)) * scales
    near_ties = words[: count - count // 2] + 1e-3 * random.normal(size=length)
    words[count // 2 :] = near_ties
    points = random.normal(size=(150, length)) * scales * random.choice([0, 1, 1, 30], (150, 1))
    words, points = (np.float32(a + offset) for a in (words, points))
    found = _core.nearest_words(JOB, points, words, k).reshape(-1, k)
    distances = reference.squared_distances(points, words)
    assert_allclose(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :k], rtol=1e-6)


def test_kmeans_reaches_a_fixed_point_and_revives_empty_words():
    points = sift_sample()
    words = np.repeat(points[:1], 20, axis=0)
    labels, distortion = _core.kmeans(JOB, points, words, 500, 0.0)
    distances = reference.squared_distances(points, words)
    assert_array_equal(labels, distances.argmin(axis=1))
    assert_allclose(words, [points[labels == k].mean(axis=0) for k in range(20)], atol=1e-6)
    assert distortion == pytest.approx(distances.min(axis=1).mean(), rel=1e-5)


def test_one_em_step():
    random = np.random.default_rng(0)
    points = random.normal(size=(3000, 19)).astype(np.float32)
    start = codebooks.Mixture(
        np.full(70, 1 / 70, np.float32), points[:70] * 0.3, np.ones((70, 19), np.float32)
    )
    shares, _ = reference.posteriors(points, *start)
    means = shares.T @ points / shares.sum(0)[:, None]
    _core.fit_mixture(JOB, points, start, np.zeros(19, np.float32), 1, 0.0)
    expected = (shares.mean(0), means, shares.T @ points**2 / shares.sum(0)[:, None] - means**2)
    for actual, wanted in zip(start, expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-4)


def test_distant_clusters_keep_their_own_variance():
    random = np.random.default_rng(0)
    centres = 200 * np.eye(4)[random.integers(4, size=4000)]
    points = np.c_[centres + random.normal(size=(4000, 4)), np.ones(4000)].astype(np.float32)
    weights, _, variances = codebooks.mixture(JOB, points, 4, 20, random)
    assert_allclose(weights, 0.25, atol=0.03)
    assert_allclose(variances[:, :4], 1, atol=0.2)
    assert (variances[:, 4] > 0).all()


@pytest.mark.parametrize(
    ("count", "length", "alpha"), [(300, 128, 0.15), (100, 128, 0.005), (70, 4, 0.001)]
)
def test_lasso_codes_are_optimal(count, length, alpha):
    points = np.ascontiguousarray(sift_sample()[:, :length])
    atoms = reference.normalised(points[-count:], 1).astype(np.float32)
    atoms[1], atoms[2], points[0] = atoms[0], 0, 0
    codes = lasso(points[:200], atoms, alpha)
    gradient = (points[:200] - codes @ atoms) @ atoms.T
    assert codes.any()
    assert np.abs(gradient).max() < alpha + 3e-5
    assert_allclose(gradient[codes != 0], alpha * np.sign(codes[codes != 0]), atol=3e-5)


def test_one_dictionary_step_is_block_coordinate_descent():
    points = sift_sample()[:512]
    atoms = points[:130].copy()
    codes, expected = lasso(points, atoms, 0.15), atoms.astype(float)
    for j, code in enumerate(codes.T):
        moved = expected[j] + code @ (points - codes @ expected) / (code @ code)
        expected[j] = moved / max(np.linalg.norm(moved), 1)
    _core.learn_dictionary(JOB, points, atoms, 0.15, 1, 512)
    assert_allclose(atoms, expected, atol=1e-4)


def test_dictionary_learning_lowers_the_objective_on_new_points():
    points, objectives = sift_sample(), []
    for steps in (1, 30):
        atoms = codebooks.dictionary(JOB, points[300:], 64, 0.15, steps, np.random.default_rng(0))
        codes = lasso(points[:300], atoms, 0.15)
        objectives.append(
            np.square(points[:300] - codes @ atoms).sum() / 2 + 0.15 * np.abs(codes).sum()
        )
    assert objectives[1] < 0.98 * objectives[0]
