"""Arrays as other libraries hand them over, and arguments as users mistype them."""

import re
import traceback

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hsm_rs
from hsm_rs import HSMClassifier, RegionFeatures, hsm_kernel

COUNTS, LABELS = np.random.default_rng(0).poisson(0.7, (12, 3, 7)), np.arange(12) % 3
FLAT = COUNTS.reshape(12, -1).astype(np.float32)
USES = {
    "kernel": lambda X: hsm_kernel(X, R=np.eye(3) + 0.1),
    "affinity": lambda X: hsm_rs.affinity_matrix(X, LABELS, kernel="hi", n_regions=3),
    "similarity": lambda X: hsm_rs.self_similarity(X, n_regions=3),
    "gram": lambda X: HSMClassifier(n_regions=3).fit(X, LABELS).decision_function(X),
    "stream": lambda X: (
        HSMClassifier(n_regions=3, store="stream").fit(X, LABELS).decision_function(X)
    ),
    "exact": lambda X: (
        HSMClassifier(n_regions=3, solver="exact").fit(X, LABELS).decision_function(X)
    ),
    "map": lambda X: hsm_rs.HSMFeatureMap(n_regions=3).fit_transform(X, LABELS),
    "index": lambda X: hsm_rs.HSMIndex(n_regions=3).fit(X).search(X, 3)[0],
}


def untidy_csr():
    """Each value as two halves and a stored zero, in falling order, with 64-bit indices."""
    columns = np.tile(np.arange(21)[::-1].repeat(3), 12)
    values = (FLAT[:, ::-1, None] * [0.5, 0, 0.5]).ravel()
    return sparse.csr_array(
        (values, columns.astype(np.int64), np.arange(13, dtype=np.int64) * 63), (12, 21)
    )


def mapped(folder, array):
    np.save(folder / "X.npy", array)
    return np.load(folder / "X.npy", mmap_mode="r")


FORMS = {
    "untidy": lambda _: untidy_csr(),
    "holder": lambda _: RegionFeatures(untidy_csr(), 3),
    **{
        kind: lambda _, kind=kind: sparse.csr_matrix(FLAT).asformat(kind)
        for kind in ("csr", "csc", "coo", "lil")
    },
    **{
        kind: lambda _, kind=kind: COUNTS.astype(kind)
        for kind in ("i8", "u1", "f2", "f8", ">f4", "O", "g")
    },
    "fortran": lambda _: np.asfortranarray(COUNTS, np.float32),
    "reversed": lambda _: FLAT[::-1, ::-1].copy()[::-1, ::-1],
    "misaligned": lambda _: np.frombuffer(b"." + FLAT.tobytes(), np.float32, offset=1).reshape(
        12, 21
    ),
    "mapped": lambda folder: mapped(folder, FLAT),
    "mapped counts": lambda folder: mapped(folder, COUNTS),
    "list": lambda _: COUNTS.tolist(),
    "frame": lambda _: pd.DataFrame(FLAT, columns=[f"c{i}" for i in range(21)]),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_equals_the_plain_array(use, form, tmp_path):
    assert_allclose(USES[use](FORMS[form](tmp_path)), USES[use](FLAT), rtol=1e-4, atol=1e-4)


def test_the_input_is_untouched():
    X = untidy_csr()
    for use in USES.values():
        use(X)
    hsm_rs.RegionNormalizer(n_regions=3).fit_transform(X)
    assert_array_equal(X.data, untidy_csr().data)
    assert_array_equal(X.indices, untidy_csr().indices)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN"), (np.inf, "infinity"), (-1, 'kernel="linear"'), (1e30, "range")],
)
def test_bad_values(use, as_sparse, value, message):
    X = FLAT.copy()
    X[-1, -1] = value
    if (use, value) == ("similarity", -1):
        assert np.isfinite(USES[use](X)).all()
        return
    with pytest.raises(ValueError, match=message):
        USES[use](sparse.csr_array(X) if as_sparse else X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HSMClassifier().fit(FLAT, LABELS), "Give n_regions"),
        (lambda: hsm_rs.affinity_matrix(FLAT, LABELS), "Give n_regions"),
        (lambda: HSMClassifier(n_regions=4).fit(FLAT, LABELS), "does not divide"),
        (lambda: HSMClassifier(n_regions=7).fit(COUNTS, LABELS), "3 regions"),
        (
            lambda: HSMClassifier().fit(COUNTS, LABELS).predict(np.ones((2, 7, 3))),
            r"\(2, 7, 3\).*\(n, 3, 7\)",
        ),
        (
            lambda: HSMClassifier().fit(COUNTS, LABELS).predict(np.ones((2, 3, 8))),
            r"\(2, 3, 8\).*\(n, 3, 7\)",
        ),
        (lambda: hsm_kernel(COUNTS, COUNTS[:, :2]), r"\(12, 2, 7\).*\(n, 3, 7\)"),
        (lambda: hsm_kernel(COUNTS, R=np.eye(2)), r"\(2, 2\).*3 regions"),
        (lambda: hsm_kernel(COUNTS, kernel="rbf"), "kernel must be one of"),
        (lambda: hsm_kernel(COUNTS, kernel="power_mean", p=1), "p <= 0"),
        (lambda: hsm_kernel(COUNTS, n_jobs=0), "n_jobs"),
        (lambda: hsm_kernel(np.ones((1, 5000, 1))), "limit is 4,096"),
        (lambda: hsm_kernel(np.ma.masked_equal(FLAT, 0)), "masked"),
        (lambda: hsm_kernel(sparse.csr_array(([1.0], [9], [0, 1]), (1, 3))), "out of range"),
        (lambda: HSMClassifier(relationship=np.tri(3)).fit(COUNTS, LABELS), "symmetric"),
        (lambda: HSMClassifier(relationship=2 - np.eye(3)).fit(COUNTS, LABELS), "semidefinite"),
        (lambda: HSMClassifier(relationship=np.eye(2)).fit(COUNTS, LABELS), "3 regions"),
        (lambda: HSMClassifier(gamma=0).fit(COUNTS, LABELS), "gamma must be"),
        (lambda: HSMClassifier(solver="exact", store="stream").fit(COUNTS, LABELS), "Gram"),
        (lambda: HSMClassifier().fit(COUNTS, np.zeros(12)), "one class"),
        (lambda: HSMClassifier().fit(COUNTS, LABELS[:5]), r"shape \(12,\)"),
        (lambda: HSMClassifier().fit(COUNTS, ["a", None] * 6), "missing"),
        (lambda: HSMClassifier().fit(COUNTS, LABELS, -np.ones(12)), "negative"),
        (lambda: hsm_rs.make_recipe("fisher", assignment="hard"), "no option assignment"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        hsm_kernel,
        lambda X: HSMClassifier(store="gram").fit(X, np.arange(len(X)) % 2),
        lambda X: RegionFeatures(sparse.csr_array((len(X), 10**7)), 1).toarray(),
    ],
)
def test_too_large_an_output_is_refused_up_front(call):
    with pytest.raises(MemoryError, match=r"would take [\d,.]+ GB"):
        call(np.ones((2_000_000, 1, 1), np.float32))


def finite(result):
    if isinstance(result, tuple):
        return all(map(finite, result))
    return np.isfinite(result.toarray() if hasattr(result, "toarray") else result).all()


def labels(X):
    return np.arange(len(X) if np.ndim(X) else 0) % 2


def encoded(kind, X):
    item = (np.full((len(X) if np.ndim(X) else 0, 2), 0.5), X)
    return kind(2, descriptor="precomputed", max_iter=2, random_state=0).fit_transform([item])


ENTRY_POINTS = {
    **{
        k: lambda X, k=k: hsm_kernel(X, kernel=k, p=-3, normalize=True)
        for k in ("chi2", "linear", "power_mean")
    },
    **{
        k + " affinity": lambda X, k=k: hsm_rs.affinity_matrix(X, labels(X), kernel=k)
        for k in ("chi2", "hi")
    },
    **{
        str(options): lambda X, options=options: (
            HSMClassifier(max_iter=20, **options).fit(X, labels(X)).decision_function(X)
        )
        for options in (
            {},
            {"kernel": "linear", "store": "stream"},
            {"solver": "ga", "loss": "hinge"},
            {"solver": "exact", "fit_intercept": False},
            {"relationship": "joint", "kernel": "linear"},
        )
    },
    "search": lambda X: (
        hsm_rs.HSMClassifierCV(cv=2, max_iter=20).fit(X, labels(X)).decision_function(X)
    ),
    "labels": lambda y: (
        HSMClassifier(max_iter=20)
        .fit(COUNTS[: len(y) if np.ndim(y) else 1], y)
        .decision_function(COUNTS)
    ),
    "weights": lambda w: (
        HSMClassifier(max_iter=20).fit(COUNTS[:3], LABELS[:3], w).decision_function(COUNTS)
    ),
    "R": lambda R: hsm_kernel(FLAT[:, :12], R=R),
    "relationship": hsm_rs.learn_relationship,
    "stability": lambda X: hsm_rs.relationship_stability(X, labels(X), random_state=0),
    "similarity": lambda X: hsm_rs.SelfSimilarity(normalize=True).fit_transform(X),
    "normalizer": lambda X: hsm_rs.RegionNormalizer(2).fit_transform(X),
    "additive": lambda X: hsm_rs.AdditiveKernelMap().fit_transform(X),
    "fourier": lambda X: hsm_rs.HSMFeatureMap(method="fourier").fit_transform(X, labels(X)),
    "index": lambda X: hsm_rs.HSMIndex("linear").fit(X).search(X),
    "explain": lambda X: hsm_rs.explain_match(X, X),
    "pool": lambda X: hsm_rs.pool_regions(X, "hsm31", channel_axis=1),
    "layout": lambda X: hsm_rs.Layout(X).overlap(),
    "sift": lambda X: hsm_rs.DenseSIFT(1, [1]).extract(X),
    "hog": lambda X: hsm_rs.HOG(1, block_size=1).extract(X),
    **{
        kind.__name__: lambda X, kind=kind: encoded(kind, X)
        for kind in (hsm_rs.BagOfWords, hsm_rs.SparseCoding, hsm_rs.FisherVector, hsm_rs.VLAD)
    },
}
shapes = st.one_of(
    npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5),
    npst.array_shapes(min_dims=2, max_dims=3, min_side=2, max_side=6),
)
anything = npst.arrays(
    st.one_of(npst.floating_dtypes(), npst.scalar_dtypes(), npst.unicode_string_dtypes()), shapes
)
numbers = st.sampled_from([1, 1e-14, 1e14]).flatmap(
    lambda top: npst.arrays(float, shapes, elements=st.floats(0, top))
)
layouts = st.sampled_from([np.asarray, np.transpose, np.flip, np.ndarray.tolist])


def is_deliberate(error):
    """Whether a check of ours or of scikit-learn's raised it, and not failed arithmetic."""
    *_, last = traceback.extract_tb(error.__traceback__)
    if re.search(r"sklearn.utils.(validation|multiclass|_array_api)", last.filename):
        return True
    return "hsm_rs" in last.filename and last.line.startswith("raise ")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ENTRY_POINTS)
@settings(max_examples=120)
@given(st.one_of(anything, numbers), layouts)
def test_any_array_gives_finite_numbers_or_a_clear_error(name, array, layout):
    try:
        result = ENTRY_POINTS[name](layout(array))
    except (ValueError, TypeError, FileNotFoundError) as error:
        assert isinstance(error, FileNotFoundError) or is_deliberate(error)  # text is a path
    else:
        assert finite(result)
