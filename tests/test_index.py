import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hsm_rs import HSMClassifier, HSMIndex, Layout, hsm_kernel
from hsm_rs._index import exact
from reference import correlation, histograms


@pytest.mark.parametrize("kernel", ["chi2", "linear"])
@pytest.mark.parametrize("k", [1, 7, 500])
def test_search_is_exact_across_tiles(kernel, k, monkeypatch):
    monkeypatch.setattr(exact, "_TILE", (4, 37))
    X, R = histograms(110)[0], correlation(5)
    similarities, indices = HSMIndex(kernel, relationship=R).fit(X[10:]).search(X[:10], k)
    K = hsm_kernel(X[:10].astype(float), X[10:], R=R, kernel=kernel, normalize=True)
    assert_array_equal(indices, np.argsort(-K)[:, :k])
    assert_allclose(similarities, np.take_along_axis(K, indices, 1), atol=1e-6)


def test_where_R_comes_from():
    X, y = histograms(60)
    assert_allclose(HSMIndex().fit(X, y).R_, HSMClassifier().fit(X, y).R_)
    assert_allclose(HSMIndex(layout="1x1+2x2").fit(X).R_, Layout("1x1+2x2").overlap())
    X[:, 1] = X[:, 0]
    measured = HSMIndex().fit(X).R_
    assert measured[0, 1] == pytest.approx(1)
    assert measured[0, 2] < 0.5


def test_ties_and_empty_images():
    X = np.repeat(histograms(1)[0], 30, axis=0)
    X[0] = 0
    searcher = HSMIndex(relationship="identity").fit(X)
    similarities, indices = searcher.search(X[:2], 3)
    X[:] = 0  # the index has its own copy
    assert indices.tolist() == [[0, 1, 2], [1, 2, 3]]
    assert_allclose(similarities, [[0, 0, 0], [1, 1, 1]], atol=1e-6)
    assert searcher.features_.toarray().any()
