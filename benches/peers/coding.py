"""Descriptors and codebooks against their peers."""

from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import spams
import vlfeat
from measure import CORES, Row, best, once
from skimage.feature import fisher_vector, hog
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

import hsm_rs
from hsm_rs import _core
from hsm_rs._encoding import codebooks
from hsm_rs._runtime import job

JOB = job(CORES)


def _on_all_cores(descriptor, images):
    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(lambda image: len(descriptor.extract(image, n_jobs=1)[1]), images))


def descriptors(scenes):
    images, sift = scenes.pixels, hsm_rs.DenseSIFT(root=False, contrast_threshold=0)

    def peer(image):
        return [vlfeat.dense_sift(image, sift.step, size) for size in sift.sizes]

    frames, expected = map(np.vstack, zip(*peer(images[0]), strict=True))
    cosines = (sift.extract(images[0])[1] * expected).sum(axis=1)[frames[:, 3] > 0.005]
    assert cosines.min() > 0.999
    ours, count = best(lambda: _on_all_cores(sift, images)), _on_all_cores(sift, images)
    note = f"{count / ours / CORES / 1e6:.1f} M descriptors/s a core"
    note += f"; least cosine to the peer's {cosines.min():.4f}"
    theirs = best(lambda: [len(peer(image)) for image in images])
    yield Row(
        f"Dense SIFT, 5 scales, {len(images)} images",
        "VLFeat vl_dsift",
        ours,
        theirs / CORES,
        note,
    )

    def blocks(image):
        return hog(image, cells_per_block=(2, 2))

    difference = np.abs(hsm_rs.HOG().extract(images[0])[1].ravel() - blocks(images[0])).mean()
    ours = best(lambda: _on_all_cores(hsm_rs.HOG(), images))
    theirs = best(lambda: list(map(blocks, images)))
    yield Row(
        f"HOG, {len(images)} images",
        "scikit-image",
        ours,
        theirs / CORES,
        f"mean difference {difference:.0e}",
    )


def words(scenes):
    points = scenes.descriptors
    start, iterations = points[:1000], 5
    centres = codebooks.kmeans(JOB, points, 1000, 10, np.random.default_rng(0))[0]
    fitted = KMeans(1000, init=centres, n_init=1, max_iter=1).fit(points[:2000])
    fitted.cluster_centers_ = centres
    peers = {
        "scikit-learn": best(lambda: fitted.predict(points)),
        "faiss": best(lambda: faiss.knn(points, centres, 1)),
    }
    same = np.mean(_core.nearest_words(JOB, points, centres, 1) == fitted.predict(points))
    ours = best(lambda: _core.nearest_words(JOB, points, centres, 1))
    name = min(peers, key=peers.get)
    note = f"{len(points) / ours / 1e6:.1f} M descriptors/s; {same:.3%} equal to scikit-learn's"
    yield Row(f"Nearest of 1000 words, {len(points):,} x 128", name, ours, peers[name], note)

    model = KMeans(1000, init=start, n_init=1, max_iter=iterations, tol=0)
    other = faiss.Kmeans(128, 1000, niter=iterations, max_points_per_centroid=10**6)
    # scikit-learn assigns once more after its last iteration.
    peers = {
        "scikit-learn": best(lambda: model.fit(points)) / (iterations + 1),
        "faiss": best(lambda: other.train(points, init_centroids=start)) / iterations,
    }
    ours = best(lambda: _core.kmeans(JOB, points, start.copy(), iterations, 0))
    name = min(peers, key=peers.get)
    ratio = (
        _core.kmeans(JOB, points, start.copy(), iterations + 1, 0)[1] * len(points) / model.inertia_
    )
    yield Row(
        "A k-means iteration on them",
        name,
        ours / iterations,
        peers[name],
        f"objective {ratio:.4f} of scikit-learn's",
    )


def lasso(scenes):
    points, steps, alpha = scenes.descriptors, 60, 0.15
    held, start = points[-20_000:], points[:1024]

    def code(atoms):
        codes = np.zeros((len(held), len(atoms)), np.float32)
        _core.lasso_codes(JOB, held, atoms, alpha, codes)
        return codes

    def objective(codes, atoms):
        error = np.square(held - codes @ atoms).sum(dtype=float)
        return error / 2 + alpha * np.abs(codes).sum(dtype=float)

    def learn():
        atoms = start.copy()
        _core.learn_dictionary(JOB, points, atoms, alpha, steps, 512)
        return atoms

    options = {"lambda1": alpha, "numThreads": CORES, "mode": 2}
    theirs, peer = once(
        lambda: spams.trainDL(
            points[: 512 * steps].T,
            D=start.T,
            K=1024,
            batchsize=512,
            iter=steps,
            verbose=False,
            **options,
        )
    )
    atoms = learn()
    ratio = objective(code(atoms), atoms) / objective(code(peer.T), peer.T)
    yield Row(
        f"Dictionary learning, 1024 atoms, {steps} batches of 512",
        "SPAMS",
        best(learn),
        theirs,
        f"held-out objective {ratio:.4f} of the peer's",
    )

    ours = best(lambda: code(atoms))
    theirs = best(lambda: spams.lasso(held.T, D=atoms.T, **options))
    ratio = objective(code(atoms), atoms) / objective(
        spams.lasso(held.T, D=atoms.T, **options).T.toarray(), atoms
    )
    note = f"{len(held) / ours / 1e3:.0f} k descriptors/s; objective {ratio:.6f} of the peer's"
    yield Row(f"Lasso codes of {len(held):,} descriptors", "SPAMS", ours, theirs, note)


def mixtures(scenes):
    points, iterations = PCA(64).fit_transform(scenes.descriptors).astype(np.float32, order="C"), 8
    weights, means, variances = codebooks.mixture(JOB, points, 100, 5, np.random.default_rng(0))
    start = {
        "weights_init": weights / weights.sum(dtype=float),
        "means_init": means,
        "precisions_init": 1 / variances,
    }
    peer = GaussianMixture(
        100, covariance_type="diag", tol=0, init_params="random_from_data", **start
    )
    # The difference leaves out scikit-learn's set-up and its last E step.
    setup = best(lambda: peer.set_params(max_iter=1).fit(points))
    theirs = best(lambda: peer.set_params(max_iter=iterations + 1).fit(points)) - setup

    def em(count=iterations):
        return _core.fit_mixture(
            JOB,
            points,
            codebooks.Mixture(weights.copy(), means.copy(), variances.copy()),
            np.full(64, 1e-6, np.float32),
            count,
            -1,
        )

    note = f"log likelihood {em(iterations + 1):.2f} against {peer.lower_bound_:.2f}"
    yield Row(
        f"An EM iteration, {len(points):,} x 64, 100 Gaussians",
        "scikit-learn",
        best(em) / iterations,
        theirs / iterations,
        note,
    )

    items = [
        (np.full((len(part), 2), 0.5, np.float32), part) for part in np.array_split(points, 12)
    ]
    encoder = hsm_rs.FisherVector(descriptor="precomputed", layout="1x1", codebook=peer).fit([])
    expected = fisher_vector(items[0][1], peer, improved=True)[100:]
    ours = encoder.transform(items[:1]).ravel()
    # The peer's deviations have the other sign.
    cosine = np.abs(ours) @ np.abs(expected) / np.linalg.norm(expected)
    theirs = best(lambda: [fisher_vector(part, peer, improved=True) for _, part in items])
    yield Row(
        "Fisher vectors of them, as 12 images",
        "scikit-image",
        best(lambda: encoder.transform(items)),
        theirs,
        f"cosine to the peer's {cosine:.4f}",
    )

    def vlad(part):
        nearest = faiss.knn(part, means, 1)[1].ravel()
        members = (nearest == np.arange(100)[:, None]).astype(np.float32)
        sums = (members @ part - members.sum(axis=1, keepdims=True) * means).ravel()
        return np.sign(sums) * np.sqrt(np.abs(sums) / np.abs(sums).sum())

    encoder = hsm_rs.VLAD(descriptor="precomputed", layout="1x1", codebook=means).fit([])
    assert encoder.transform(items[:1]).ravel() @ vlad(items[0][1]) > 0.999
    yield Row(
        "VLAD of them, 100 words",
        "faiss + NumPy",
        best(lambda: encoder.transform(items)),
        best(lambda: [vlad(part) for _, part in items]),
    )
