"""Features that are read in place give what the same values give in memory."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import hsm_rs
from hsm_rs import HSMClassifier, HSMIndex, RegionFeatures
from hsm_rs._stored.rows import spill
from reference import correlation, histograms

R = correlation(5)


def stored(X, is_sparse, dtype):
    parts = np.array_split(X, 3)
    if is_sparse:
        parts = [RegionFeatures(part.reshape(len(part), -1), X.shape[1]) for part in parts]
    return spill(parts, dtype)


@pytest.fixture(params=["dense float16", "sparse float16", "dense float32", "sparse float32"])
def pair(request):
    """A selection with repeats and in no order, the same in memory, and its labels."""
    form, dtype = request.param.split()
    X, y = histograms(130, d=37)
    X = X.astype(np.float16).astype(np.float32)
    X[5] = 0
    rows = np.random.default_rng(0).integers(0, 130, 110)
    return stored(X, form == "sparse", dtype)[rows], X[rows], y[rows]


def fitted(**options):
    return lambda X, y: HSMClassifier(tol=1e-8, **options).fit(X, y).decision_function(X)


WORK = {
    "array": lambda X, y: np.asarray(X[::-2]),
    "pickle": lambda X, y: np.asarray(pickle.loads(pickle.dumps(X[y == 1]))),
    "kernel": lambda X, y: hsm_rs.hsm_kernel(X, X[:7], R=R),
    "affinity": lambda X, y: hsm_rs.affinity_matrix(X, y, kernel="hi"),
    "gram": fitted(store="gram"),
    "stream": fitted(store="stream"),
    "primal": fitted(store="primal"),
    "primal, linear": fitted(store="primal", kernel="linear"),
    "exact": fitted(solver="exact"),
    "weighted": fitted(relationship="weighted"),
    "folds": lambda X, y: cross_val_score(HSMClassifier(), X, y, cv=2),
    "map": lambda X, y: hsm_rs.HSMFeatureMap("hellinger", relationship=R).fit_transform(X),
    "index": lambda X, y: HSMIndex(relationship=R).fit(X).search(X[:3], 9)[0],
    "compact index": lambda X, y: HSMIndex(n_components=8).fit(X).search(X[:3], 9)[0],
}


@pytest.mark.parametrize("name", WORK)
def test_results_equal_those_in_memory(name, pair):
    on_disk, in_memory, y = pair
    assert_allclose(WORK[name](on_disk, y), WORK[name](in_memory, y), atol=5e-3)


def test_every_half_float_is_read_exactly():
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    values = values[np.abs(values) < 256].astype(np.float32)
    X = np.resize(values, (3, 1, len(values)))
    assert_array_equal(stored(X, False, "float16").toarray(), X)


def test_sparse_rows_wider_than_16_bits():
    random = np.random.default_rng(0)
    X = random.integers(1, 9, (12, 3, 70_000)) * (random.random((12, 3, 70_000)) < 0.01)
    X, y = X.astype(np.float32), np.arange(12) % 2
    X[3, :2] = 0
    on_disk = stored(X, True, "float16")
    assert_array_equal(on_disk[[7, 3]].toarray(), X[[7, 3]])
    for store in ("gram", "stream", "primal"):
        assert_allclose(fitted(store=store)(on_disk, y), fitted(store=store)(X, y), atol=5e-3)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_any_scale_keeps_eleven_bits(scale):
    X = (histograms(30)[0] * scale).astype(np.float32)
    assert_allclose(stored(X, False, "float16").toarray(), X, rtol=2**-11)


def test_values_that_outgrow_the_first_are_refused():
    X = histograms(30)[0]
    with pytest.raises(ValueError, match="16 bits cannot hold"):
        spill([X, 1000 * X], "float16")
