"""From JPEG files to predictions, against the fastest peer at each stage."""

import tempfile
from pathlib import Path

import faiss
import numpy as np
import vlfeat
from commands import hsm, label_file
from joblib import Parallel, delayed
from learning import accuracies, spm
from measure import CORES, Row, best, once, with_memory
from PIL import Image
from scipy import sparse
from sklearn.decomposition import PCA

import hsm_rs

PEER = "VLFeat, faiss and scikit-learn, a process a core"
#: Which of the 8 x 8 cells lie in each region.
_CENTRES = (np.array([(x, y) for y in range(8) for x in range(8)]) + 0.5) / 8
_BOXES = hsm_rs.Layout("hsm31").boxes[:, None]
_REGIONS = (
    ((_BOXES[..., :2] < _CENTRES) & (_BOXES[..., 2:] > _CENTRES)).all(axis=2).astype(np.float32)
)


def _describe(path):
    image = np.asarray(Image.open(path).convert("L"), np.float32) / 255
    frames, values = map(
        np.vstack,
        zip(*(vlfeat.dense_sift(image, 4, size) for size in (2, 3, 5, 8, 12)), strict=True),
    )
    values *= ((frames[:, 3] > 0.005) / (values.sum(axis=1) + 1e-12)).astype(np.float32)[:, None]
    cells = (8 * frames[:, :2] / image.shape[::-1]).astype(int) @ [1, 8]
    return cells, np.sqrt(values, out=values)


def _sample(path):
    values = _describe(path)[1]
    return values[np.random.default_rng(0).choice(len(values), 400, replace=False)]


def _encode(paths, mean, axes, words, spread):
    rows = []
    for path in paths:
        cells, values = _describe(path)
        distances, nearest = faiss.knn(values @ axes - mean @ axes, words, 5)
        votes = np.exp((distances[:, :1] - distances) / spread)
        votes /= votes.sum(axis=1, keepdims=True)
        pools = np.bincount((cells[:, None] * 1000 + nearest).ravel(), votes.ravel(), 64_000)
        counts = _REGIONS @ pools.reshape(64, 1000).astype(np.float32)
        rows.append(np.sqrt(counts / counts.sum(axis=1, keepdims=True)).ravel())
    return np.array(rows)


def _peer(scenes):
    """The recipe bow with SPM. Returns the predictions, and a function that predicts one image."""
    with Parallel(CORES) as parallel:
        sample = np.vstack(parallel(delayed(_sample)(path) for path in scenes.train[::3]))
        pca = PCA(64).fit(sample)
        axes = (pca.components_.T / pca.explained_variance_**0.25).astype(np.float32)
        kmeans = faiss.Kmeans(64, 1000, niter=25)
        objective = kmeans.train((sample - pca.mean_) @ axes)
        codebook = (pca.mean_, axes, kmeans.centroids, 0.2 * objective / len(sample))

        def encode(paths):
            return np.vstack(
                parallel(
                    delayed(_encode)(paths[i : i + 50], *codebook) for i in range(0, len(paths), 50)
                )
            )

        model = spm().fit(sparse.csr_array(encode(scenes.train)), scenes.y)
        return model.predict(encode(scenes.test)), lambda path: model.predict(
            _encode([path], *codebook)
        )


def files_to_predictions(scenes):
    model = hsm_rs.make_recipe("bow", random_state=0)
    ours, predicted = once(lambda: model.fit(scenes.train, scenes.y).predict(scenes.test))
    theirs, (expected, predict_one) = once(lambda: _peer(scenes))
    yield Row(
        "Scene-15, JPEG files to predictions, recipe bow",
        PEER,
        ours,
        theirs,
        accuracies(scenes.y_test, predicted, expected),
    )

    with tempfile.TemporaryDirectory() as folder:
        labels = label_file(Path(folder, "labels.csv"), scenes.train, scenes.y)
        saved = Path(folder, "model.hsm")
        options = ("-o", saved, "--recipe", "bow")
        seconds = once(lambda: hsm("train", labels, *options))[0]
        seconds += once(lambda: hsm("predict", saved, *scenes.test))[0]
        yield Row("The same by `hsm train` and `hsm predict`", PEER, seconds, theirs)
        seconds = best(lambda: hsm("predict", saved, scenes.test[0]))
        yield Row(
            "`hsm predict` of one image, start to finish",
            "",
            seconds,
            None,
            note="mostly scikit-learn's import",
        )
    path = scenes.test[0]
    yield Row(
        "One image's latency, model loaded",
        "the same peers",
        best(lambda: model.predict([path])),
        best(lambda: predict_one(path)),
    )


def encoding_memory(scenes):
    for name in ("fast", "best", "bow", "sparse-ssh", "fisher", "vlad"):
        encoder = hsm_rs.make_recipe(name, random_state=0, max_iter=3, sparse_output=False)[0].fit(
            scenes.train[::30]
        )
        extra = []
        for paths in (scenes.train[::10], scenes.train):
            seconds, X, grown = with_memory(lambda e=encoder, paths=paths: e.transform(paths))
            extra.append((grown - X.nbytes) / 1e6)
        note = "{:.0f} MB beyond the output for 150 images, {:.0f} MB for 1,500".format(*extra)
        yield Row(f"Encoding 1,500 images, recipe {name}", "", seconds, None, note=note)
