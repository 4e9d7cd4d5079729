"""Every public function and estimator, at three sizes and in three forms, beside a peer."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import cvxpy as cp
import faiss
import joblib
import numpy as np
import vlfeat
from commands import hsm, python
from inputs import synthetic
from learning import PEER, spm
from measure import CORES, Row, best
from PIL import Image
from skimage import io, transform
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

import hsm_rs
from hsm_rs import HSMClassifier, hsm_kernel

#: (n, N, d). None is a multiple of a vector, and each is not what the code was tuned on.
SIZES = {"tiny": (30, 5, 21), "usual": (701, 21, 301), "10x": (7010, 21, 301)}


def _row(work, peer, ours, theirs, serial=False):
    return Row(work, peer, best(ours, 0.25), best(theirs, 0.25, least=1) / (CORES if serial else 1))


def _class_sums_affinity(flat, y, N):
    mapped = AdditiveChi2Sampler(sample_steps=3).fit_transform(flat)
    sums = (np.unique(y)[:, None] == y).astype(mapped.dtype) @ mapped
    sums = sums.reshape(len(sums), 5, N, -1).swapaxes(1, 2).reshape(len(sums), N, -1)
    return (sums @ sums.swapaxes(1, 2)).sum(axis=0), sums.sum(axis=0) @ sums.sum(axis=0).T


def _features(size, form):
    n, N, d = SIZES[size]
    stored, y = synthetic(n, N, d, 0.2, 5 if size == "tiny" else 15, 0.5, seed=2)
    X = stored if form == "sparse" else stored.toarray().astype(form)
    flat = X.matrix if form == "sparse" else X.reshape(n, -1)
    # All-pairs peers would take minutes on more rows; these are the second side of each product.
    few, R = slice(0, 101), hsm_rs.Layout("1x1+2x2" + "+4x4" * (N > 5)).overlap()

    def row(work, *rest, **options):
        return replace(_row(work, *rest, **options), size=size, form=form)

    def inner(a, b):
        return a @ (b.toarray() if form == "sparse" else b).T

    def root(a):
        return a.sqrt() if form == "sparse" else np.sqrt(a)

    if form == "float32":
        for kernel in ("chi2", "hi"):
            yield row(
                f"hsm_kernel {kernel}",
                "VLFeat",
                lambda k=kernel: hsm_kernel(X, X[few], kernel=k),
                lambda k=kernel: vlfeat.all_pairs(flat, flat[few], k),
                serial=True,
            )
        yield row(
            "hsm_kernel power_mean",
            "NumPy",
            lambda: hsm_kernel(X, X[:3], kernel="power_mean", p=-2),
            lambda: [(((flat**-2 + z**-2) / 2) ** -0.5).sum(axis=1) for z in flat[:3]],
            serial=True,
        )
    elif form == "float64":
        yield row(
            "hsm_kernel chi2",
            "scikit-learn",
            lambda: hsm_kernel(X, X[:11]),
            lambda: additive_chi2_kernel(flat, flat[:11]),
            serial=True,
        )
    yield row(
        "hsm_kernel linear",
        "NumPy, SciPy",
        lambda: hsm_kernel(X, X[:701], kernel="linear"),
        lambda: inner(flat, flat[:701].copy()),
    )
    yield row(
        "hsm_kernel hellinger",
        "NumPy, SciPy",
        lambda: hsm_kernel(X, X[:701], kernel="hellinger"),
        lambda: inner(root(flat), root(flat[:701])),
    )
    yield row(
        "affinity_matrix",
        "AdditiveChi2Sampler + NumPy",
        lambda: hsm_rs.affinity_matrix(X, y),
        lambda: _class_sums_affinity(flat, y, N),
    )
    yield row(
        "RegionNormalizer",
        "scikit-learn normalize",
        lambda: hsm_rs.RegionNormalizer().transform(X),
        lambda: normalize(root(flat).reshape(n * N, d)),
    )
    yield row(
        "AdditiveKernelMap",
        "AdditiveChi2Sampler",
        lambda: hsm_rs.AdditiveKernelMap(n_components=3).fit_transform(X),
        lambda: AdditiveChi2Sampler().fit_transform(flat),
    )
    if form != "sparse":
        upper = np.triu_indices(N, 1)
        yield row(
            "self_similarity",
            "NumPy",
            lambda: hsm_rs.self_similarity(X),
            lambda: (X @ X.swapaxes(1, 2))[:, *upper],
        )
        yield row(
            "SelfSimilarity",
            "NumPy",
            lambda: hsm_rs.SelfSimilarity().transform(X),
            lambda: np.hstack([flat, (X @ X.swapaxes(1, 2))[:, *upper]]),
        )
        yield row(
            "HSMFeatureMap",
            "AdditiveChi2Sampler + NumPy",
            lambda: hsm_rs.HSMFeatureMap(relationship=R, n_components=3).fit_transform(X),
            lambda: R.astype(form) @ AdditiveChi2Sampler().fit_transform(flat).reshape(n, 3, N, d),
        )

    ours, peer = HSMClassifier().fit(X, y), spm()
    peer[-1].C, C = ours.C_, HSMClassifier("linear").fit(X, y).C_
    yield row("HSMClassifier fit", PEER, lambda: ours.fit(X, y), lambda: peer.fit(flat, y))
    yield row("HSMClassifier predict", PEER, lambda: ours.predict(X), lambda: peer.predict(flat))
    yield row(
        "HSMClassifier linear fit",
        "LinearSVC",
        lambda: HSMClassifier("linear").fit(X, y),
        lambda: LinearSVC(C=C, dual=True, tol=0.1).fit(flat, y),
    )
    if form != "float32":
        return
    if size != "10x":
        yield row(
            "HSMClassifier exact fit, R = I",
            "VLFeat + SVC",
            lambda: HSMClassifier(solver="exact", relationship="identity").fit(X, y),
            lambda: SVC(kernel="precomputed").fit(vlfeat.all_pairs(flat, None, "chi2"), y),
            serial=True,
        )
        search = GridSearchCV(spm(), {"linearsvc__C": [0.1, 1, 10]}, n_jobs=CORES)
        yield row(
            "HSMClassifierCV, 18 candidates",
            "GridSearchCV, 3 candidates",
            lambda: hsm_rs.HSMClassifierCV().fit(X, y),
            lambda: search.fit(flat, y),
        )
    unit, index = normalize(flat), hsm_rs.HSMIndex("linear", relationship="identity").fit(X)
    yield row(
        "HSMIndex linear search",
        "faiss",
        lambda: index.search(X[few]),
        lambda: faiss.knn(unit[few], unit, 10, faiss.METRIC_INNER_PRODUCT),
    )
    index = hsm_rs.HSMIndex(relationship="identity").fit(X)
    yield row(
        "HSMIndex chi2 search",
        "VLFeat + NumPy",
        lambda: index.search(X[few]),
        lambda: np.argpartition(-vlfeat.all_pairs(flat[few], flat, "chi2"), 10),
        serial=True,
    )

    maps = np.random.default_rng(0).random((n // 10, 16, 16, 381), np.float32)
    boxes = (hsm_rs.Layout().boxes * 16).astype(int)
    yield row(
        "pool_regions",
        "NumPy",
        lambda: hsm_rs.pool_regions(maps, "hsm31", channel_axis=-1),
        lambda: [maps[:, y0:y1, x0:x1].mean(axis=(1, 2)) for x0, y0, x1, y1 in boxes],
    )


def features(_):
    for size in SIZES:
        for form in ("float32", "float64", "sparse"):
            yield from _features(size, form)


def others(scenes):
    X, y = synthetic(600, 31, 300, 0.2, 15, 0.5, seed=2)
    A = hsm_rs.affinity_matrix(X, y)

    def solve(gamma):
        R = cp.Variable((31, 31), PSD=True)
        objective = cp.Minimize(cp.trace(A @ R) / gamma + cp.sum_squares(R))
        cp.Problem(objective, [cp.diag(R) == 1]).solve(cp.SCS, eps_abs=1e-7, eps_rel=1e-7)

    gamma = np.abs(A.diagonal()).mean() / 0.3
    yield _row(
        "learn_relationship, automatic gamma",
        "cvxpy + SCS",
        lambda: hsm_rs.learn_relationship(A),
        lambda: solve(gamma),
    )
    yield _row(
        "learn_relationship, constraint active",
        "cvxpy + SCS",
        lambda: hsm_rs.learn_relationship(A, gamma=gamma / 20),
        lambda: solve(gamma / 20),
    )
    yield Row(
        "relationship_stability, 600 x 31 x 300",
        "",
        best(lambda: hsm_rs.relationship_stability(X, y)),
        None,
    )
    yield Row("explain_match, 31 x 300", "", best(lambda: hsm_rs.explain_match(X[0], X[1])), None)

    with tempfile.TemporaryDirectory() as folder:
        photo = Path(folder, "photo.jpg")
        saved = Path(folder, "model")
        model = HSMClassifier().fit(X, y)
        Image.open(scenes.train[0]).convert("RGB").resize((6000, 4000)).save(photo)
        yield _row(
            "read_image, a Scene-15 file",
            "scikit-image",
            lambda: hsm_rs.read_image(scenes.train[0]),
            lambda: io.imread(scenes.train[0]) / np.float32(255),
        )
        yield _row(
            "read_image, 24 megapixels to 640",
            "scikit-image",
            lambda: hsm_rs.read_image(photo),
            lambda: transform.resize(io.imread(photo, as_gray=True), (427, 640)),
        )
        yield _row(
            "save and load (ours syncs to disk)",
            "joblib",
            lambda: (hsm_rs.save(model, saved), hsm_rs.load(saved)),
            lambda: (joblib.dump(model, saved), joblib.load(saved)),
        )

    for ours, theirs in {
        "import hsm_rs": "import sklearn",
        "from hsm_rs import HSMClassifier": "from sklearn.svm import LinearSVC",
    }.items():
        yield _row(
            f"`{ours}`", f"`{theirs}`", partial(python, "-c", ours), partial(python, "-c", theirs)
        )
    for argument in ("--help", "demo"):
        yield Row(f"`hsm {argument}`", "", best(partial(hsm, argument), least=1), None)
