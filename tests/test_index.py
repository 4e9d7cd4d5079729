import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
from hsm_rs import HSMClassifier, HSMIndex, Layout, RegionFeatures, hsm_kernel, load, save
from hsm_rs._index import compact, exact
from reference import KERNELS, correlation, histograms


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


@pytest.mark.parametrize(("kernel", "p"), KERNELS)
@pytest.mark.parametrize(("n", "N", "d"), [(40, 1, 3), (300, 5, 61), (12, 19, 300)])
@pytest.mark.parametrize("share", [1, 0.1])
def test_one_query_against_the_reference(kernel, p, n, N, d, share):
    random = np.random.default_rng(0)
    X = random.random((n, N, d), np.float32) * (random.random((n, N, d)) < share)
    X[:, 0, 0] = 1
    for R in (correlation(N), np.eye(N)):
        lengths = np.sqrt([reference.gram(x, x, R, kernel, p).item() for x in X[:, None]])
        expected = reference.gram(X[:1], X, R, kernel, p)[0] / lengths / lengths[0]
        similarities, rows = HSMIndex(kernel, p=p, relationship=R).fit(X).search(X[:1], n)
        assert_allclose(similarities[0], expected[rows[0]], atol=2e-5)


@pytest.mark.parametrize(("n", "components"), [(30, 1), (700, 17), (70_000, 128)])
@pytest.mark.parametrize("queries", [1, 3, 70])
@pytest.mark.parametrize("is_ordered", [False, True])
def test_the_nearest_codes_against_numpy(n, components, queries, is_ordered):
    random = np.random.default_rng(0)
    codes, Z = (reference.normalised(random.normal(size=(m, components)), 1) for m in (n, queries))
    codes = np.rint(32767 * codes[np.argsort(codes @ Z[0]) if is_ordered else slice(None)])
    cosines, rows = compact.nearest_codes(codes.astype(np.int16), Z.astype(np.float32), 20, -1)
    expected = Z @ codes.T / 32767
    assert_allclose(cosines, -np.sort(-expected)[:, :20], atol=2e-4)
    assert_allclose(cosines, np.take_along_axis(expected, rows, 1), atol=2e-4)
    assert all(len(set(row)) == 20 for row in rows.tolist())


@pytest.mark.parametrize("kernel", ["chi2", "hi", "linear"])
def test_a_compact_index_finds_each_image_and_ranks_by_class(kernel):
    X, y = histograms(400, d=100)
    indexes = [HSMIndex(kernel, n_components=count).fit(X[50:]) for count in (16, None)]
    similarities, rows = indexes[0].search(X[50:], 1)
    assert_array_equal(rows[:, 0], np.arange(350))
    assert_allclose(similarities, 1, atol=1e-3)
    assert indexes[0].features_ is None
    assert indexes[0].codes_.nbytes == 350 * 32
    short, whole = (np.mean(y[50:][i.search(X[:50], 50)[1]] == y[:50, None]) for i in indexes)
    assert short > whole - 0.02


@pytest.mark.parametrize("components", [None, 4, 20])
@pytest.mark.parametrize("ids", [np.arange(60) * 7, np.array([f"n{i * 7}" for i in range(60)])])
def test_adding_and_removing(components, ids, tmp_path):
    X = histograms(60)[0]
    index = HSMIndex(n_components=components, layout="1x1+2x2").fit(X[:10], ids=ids[:10])
    index.add(RegionFeatures(X[10:30].reshape(20, -1), 5), ids[10:30]).remove(ids[[3, 20]])
    save(index, tmp_path / "index.hsm")
    index = load(tmp_path / "index.hsm").add(X[30:], ids[30:])
    assert (index.codes_ is None) == (components is None)
    kept = np.delete(np.arange(60), [3, 20])
    assert_array_equal(index.search(X[kept], 1)[1][:, 0], ids[kept])
    assert set(index.search(X[3:4], 99)[1][0]) == set(ids[kept])
    assert index.remove(ids[kept]).search(X[:2])[1].shape == (2, 0)
    assert index.add(X[:1], ids[:1]).search(X[:1])[1].tolist() == [[ids[0]]]


def test_a_removed_id_is_not_given_again():
    X = histograms(5)[0]
    assert HSMIndex().fit(X[:3]).remove([2]).add(X[3:]).ids_.tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index, X: index.add(X, [7, 7]), "would repeat: 7"),
        (lambda index, X: index.add(X, [7, 1]), "would repeat: 1"),
        (lambda index, X: index.add(X, [7]), "2 items"),
        (lambda index, X: index.add(X, ["a", "b"]), "integers"),
        (lambda index, X: index.add(X, [7, "b"]), "integers"),
        (lambda index, X: index.add(X[:, :, 1:]), "shape"),
        (lambda index, X: index.remove([0, 9]), "id 9"),
    ],
)
def test_a_wrong_change_changes_nothing(change, message):
    X = histograms(6)[0]
    index = HSMIndex().fit(X[:4])
    with pytest.raises(ValueError, match=message):
        change(index, X[4:])
    assert index.search(X[:4], 1)[1].ravel().tolist() == index.ids_.tolist() == [0, 1, 2, 3]
