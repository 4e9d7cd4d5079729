"""Kernels, training and prediction against their peers."""

from functools import partial

import numpy as np
import vlfeat
from inputs import synthetic
from liblinear import liblinearutil
from measure import CORES, Row, best, once, with_memory
from scipy import sparse
from sklearn.base import clone
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from hsm_rs import (
    HSMClassifier,
    affinity_matrix,
    hsm_kernel,
    learn_relationship,
    mean_class_accuracy,
)

PEER = "AdditiveChi2Sampler + LinearSVC"


def spm(C=1.0):
    return make_pipeline(AdditiveChi2Sampler(), LinearSVC(C=C, dual=True, tol=0.1, random_state=0))


def accuracies(truth, ours, theirs):
    return "accuracy {:.1f}% against {:.1f}%".format(
        *(100 * mean_class_accuracy(truth, p) for p in (ours, theirs))
    )


def scene_fit(scenes):
    (X, Z), y, ours = scenes.histograms, scenes.y, HSMClassifier()
    C, size = ours.fit(X, y).C_, f"1500 x 31 x 1000, {X.matrix.nnz / np.prod(X.shape):.0%} dense"

    def compare(form, train, test, flatten):
        peer = spm(C)
        seconds = (
            best(lambda: ours.fit(train, y), 2),
            best(lambda: peer.fit(flatten(train), y), least=1),
        )
        note = accuracies(scenes.y_test, ours.predict(test), peer.predict(flatten(test)))
        yield Row(f"Whole HSM fit, {size}, {form} input", PEER, *seconds, note)
        seconds = best(lambda: ours.predict(test)), best(lambda: peer.predict(flatten(test)))
        yield Row(f"Predict {len(test):,} images, {form} input", PEER, *seconds)

    yield from compare("dense", X.toarray(), Z.toarray(), lambda a: a.reshape(len(a), -1))
    yield from compare("sparse", X, Z, lambda a: a.matrix)

    streamed = HSMClassifier(store="stream")
    seconds = best(lambda: streamed.fit(X, y))
    same = np.mean(streamed.predict(Z) == ours.predict(Z))
    # At the optimum, the objective is half the sum of the dual variables.
    gap = abs(np.abs(streamed.alpha_).sum() / np.abs(ours.alpha_).sum() - 1)
    note = f"against the 16-bit Gram: {same:.2%} equal predictions, objective off by {gap:.0e}"
    yield Row('The same fit with store="stream", in float32', "", seconds, None, note=note)

    def multicore():
        mapped = sparse.csr_matrix(AdditiveChi2Sampler().fit_transform(X.matrix), dtype=float)
        liblinearutil.train(
            np.unique(y, return_inverse=True)[1], mapped, f"-s 1 -B 1 -c {C} -q -m {CORES}"
        )

    yield Row(
        "The same fit",
        "AdditiveChi2Sampler + multi-core LIBLINEAR",
        best(lambda: ours.fit(X, y)),
        best(multicore),
    )


def _memory_note(model, grown, X):
    size = model.model_.weights.nbytes
    given = X.matrix.data.nbytes + X.matrix.indices.nbytes
    extra = f"{(grown - size) / 1e9:.2f} GB"
    return f"{model.store_} store, {extra} beyond the input ({given / 1e9:.2f} GB) and the model"


def sun_fit(_):
    shape = (31, 4000, 0.06, 397, 0.38)
    X, y = synthetic(19_850, *shape, seed=0)
    seconds, model, grown = with_memory(lambda: HSMClassifier().fit(X, y))
    Z, truth = synthetic(3970, *shape, seed=1)
    scores, memory = model.decision_function(Z), _memory_note(model, grown, X)
    accuracy = 100 * np.mean(scores.argmax(axis=1) == truth)
    C, model = model.C_, None

    sampler, svm = spm(C)
    mapping, mapped = once(lambda: sampler.fit_transform(X.matrix))
    X = None  # the peer needs the room
    converting, mapped = once(lambda: mapped.astype(float))
    # Each fit copies the data first. One fit of all classes would pay for that once.
    setup = once(lambda: clone(svm).set_params(max_iter=1).fit(mapped, y == 0))[0]
    times, fits = zip(
        *(once(lambda c=c: clone(svm).fit(mapped, y == c)) for c in range(10)), strict=True
    )
    theirs = mapping + converting + setup + 397 * (np.mean(times) - setup)
    known = truth < 10
    test = sampler.transform(Z[known].matrix)
    among = accuracies(
        truth[known],
        scores[known, :10].argmax(axis=1),
        np.argmax([f.decision_function(test) for f in fits], axis=0),
    )
    note = f"{memory}; {accuracy:.1f}% on fresh rows; among the peer's 10 classes, {among}"
    yield Row(
        "SUN-shaped fit, 19,850 x 31 x 4000, 6% dense, 397 classes (synthetic)",
        f"{PEER}, 10 classes scaled",
        seconds,
        theirs,
        note,
    )


def many_small(_):
    shape = (8, 256, 0.2, 10, 0.4)
    Z, truth = synthetic(10_000, *shape, seed=1)
    for n in (20_000, 200_000):
        X, y = synthetic(n, *shape, seed=0)
        seconds, model, grown = with_memory(partial(HSMClassifier().fit, X, y))
        theirs, peer = once(partial(spm(model.C_).fit, X.matrix, y))
        note = accuracies(truth, model.predict(Z), peer.predict(Z.matrix))
        note += f"; {_memory_note(model, grown, X)}"
        work = f"Many small images, {n:,} x 8 x 256, 20% dense, 10 classes (synthetic)"
        yield Row(work, PEER, seconds, theirs, note)


def exact_gram(scenes):
    X, Y = np.random.default_rng(0).random((2, 403, 20_011), np.float32)
    for kernel in ("chi2", "hi"):
        assert np.allclose(
            hsm_kernel(X[:9], Y, kernel=kernel), vlfeat.all_pairs(X[:9], Y, kernel), rtol=1e-4
        )
        ours = best(lambda k=kernel: hsm_kernel(X, Y, kernel=k))
        theirs = best(lambda k=kernel: vlfeat.all_pairs(X, Y, k))
        note = f"{403**2 * 20_011e-9 / ours / CORES:.0f} G terms/s a core"
        yield Row(
            f"Exact dense Gram, {kernel}, 403 x 403 x 20,011",
            "VLFeat all-pairs",
            ours,
            theirs / CORES,
            note,
        )

    train, test = scenes.histograms
    R = learn_relationship(affinity_matrix(train, scenes.y))
    X = train[::12].toarray()
    Y = test[::30].toarray()
    for kernel in ("chi2", "hi"):

        def weighted(kernel=kernel):
            pairs = vlfeat.all_pairs(X.reshape(-1, 1000), Y.reshape(-1, 1000), kernel)
            return np.einsum("ipjq,pq->ij", pairs.reshape(len(X), 31, len(Y), 31), R)

        theirs, expected = once(weighted)
        assert np.allclose(hsm_kernel(X, Y, R=R, kernel=kernel), expected, rtol=1e-4)
        ours = best(lambda k=kernel: hsm_kernel(X, Y, R=R, kernel=k))
        yield Row(
            f"Exact Gram with a full R, {kernel}, {len(X)} x {len(Y)} real histograms",
            "VLFeat all-pairs, then weighted",
            ours,
            theirs / CORES,
        )
