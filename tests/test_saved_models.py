"""Every kind of model survives saving, and the files of earlier releases still open.

The files in models/ are never rewritten. To add those of a new format or a new kind, run this file.
"""

import copy
import json
import pickle
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import hsm_rs
from hsm_rs import HSMClassifier, make_recipe
from hsm_rs._files.archives import pack_json
from hsm_rs._files.notation import schema_of
from hsm_rs._schema import SAVED_CLASSES
from hsm_rs.io.datasets import read_dataset
from hsm_rs.io.feature_files import read_features, write_features
from hsm_rs.io.model_file import FORMAT_VERSION, checksum, read_metadata
from reference import correlation, histograms, picture

FOLDER = Path(__file__).parent / "models"
RECIPES = ["bow", "sparse-ssh", "fisher", "vlad", "best"]
SMALL = {"n_words": 3, "n_components": 4, "max_iter": 2, "random_state": 0}
ON_IMAGES = {
    "bow": lambda: make_recipe("bow", layout="1x1+2x1", **SMALL).set_params(
        classifier__n_components=2
    ),
    "sparse-ssh": lambda: make_recipe("sparse-ssh", ssh_grid=2, descriptor=hsm_rs.HOG(6), **SMALL),
    "fisher": lambda: make_recipe("fisher", hsf=True, descriptor="color-sift", **SMALL),
    "vlad": lambda: make_recipe(
        "vlad", layout=hsm_rs.Layout([[0, 0, 1, 1], [0, 0, 0.4, 0.7]]), **SMALL
    ),
    "fast": lambda: make_recipe("fast", layout="1x1+2x1", symmetry="any", **SMALL).set_params(
        classifier__n_components=2
    ),
    "best": lambda: make_recipe("best", **SMALL),
}
ON_IMAGES["union"] = lambda: make_pipeline(
    hsm_rs.EncoderUnion(
        [(name, hsm_rs.VLAD(descriptor=name, **SMALL)) for name in ("hog8", "color")]
    ),
    HSMClassifier("linear"),
)
ON_FEATURES = {
    "ga": lambda: HSMClassifier("hi", solver="ga", relationship="per_class", class_weight={0: 2.0}),
    "exact": lambda: HSMClassifier(
        "power_mean", p=-2, solver="exact", relationship=correlation(3), loss="hinge"
    ),
    "joint": lambda: HSMClassifier(
        "hellinger", relationship="joint", fit_intercept=False, store="stream"
    ),
    "cv": lambda: make_pipeline(
        hsm_rs.RegionNormalizer(1, "l1"), hsm_rs.HSMClassifierCV("linear", cv=2)
    ),
    "additive-map": lambda: hsm_rs.AdditiveKernelMap(method="fourier", n_components=1),
    "feature-map": lambda: hsm_rs.HSMFeatureMap(n_components=1, gamma=3.0),
    "flatten": hsm_rs.Flatten,
    "index": lambda: hsm_rs.HSMIndex("hi", layout="3x1"),
    "compact": lambda: hsm_rs.HSMIndex(n_components=4),
    "primal": lambda: HSMClassifier(store="primal"),
}
KINDS = ON_IMAGES | ON_FEATURES


def inputs(kind):
    if kind in ON_IMAGES:
        images = np.array([255 * picture(24, 28, seed) for seed in range(6)], np.uint8)
        return images, np.arange(6) % 3
    return histograms(12, N=3, d=16)


def outputs(model, X):
    for method in ("decision_function", "transform"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    return model.search(X, 3)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_saving_pickling_and_copying_change_nothing(kind, tmp_path):
    X, y = inputs(kind)
    model = KINDS[kind]().fit(X, y)
    hsm_rs.save(model, tmp_path / "model.hsm")
    for twin in (
        hsm_rs.load(tmp_path / "model.hsm"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ):
        assert repr(twin) == repr(model)
        assert_array_equal(outputs(twin, X), outputs(model, X))


def test_this_format_has_a_file_of_each_kind():
    assert {path.stem for path in (FOLDER / f"v{FORMAT_VERSION}").glob("*.hsm")} >= set(KINDS)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("v?/*.hsm")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_released_files_open_and_give_the_same_results(path, tmp_path):
    hsm_rs.save(hsm_rs.load(path), tmp_path / "again.hsm")
    assert read_metadata(tmp_path / "again.hsm") == read_metadata(path)
    with np.load(path.with_suffix(".npz")) as recorded:
        for model in map(hsm_rs.load, (path, tmp_path / "again.hsm")):
            assert_allclose(outputs(model, recorded["X"]), recorded["outputs"], atol=2e-3)


@pytest.fixture
def photos(monkeypatch):
    """Work where format 1's commands wrote v1-photos/, and return what they printed."""
    monkeypatch.chdir(FOLDER)
    return json.loads((FOLDER / "v1-photos/outputs.json").read_text())


@pytest.mark.parametrize("name", [*RECIPES, "tags"])
def test_format_1_models_of_photographs(name, photos, hsm, tmp_path, monkeypatch):
    # A later change of the defaults must not reach them.
    for encoder in (hsm_rs.BagOfWords, hsm_rs.SparseCoding, hsm_rs.FisherVector, hsm_rs.VLAD):
        monkeypatch.setattr(encoder, "_SIFT", hsm_rs.DenseSIFT(9, (7,)))
    hsm_rs.save(model := hsm_rs.load(f"v1-photos/{name}.hsm"), tmp_path / "again.hsm")
    assert model[-1].training_.version == "0.1.0"
    for path in (f"v1-photos/{name}.hsm", tmp_path / "again.hsm"):
        records = json.loads(hsm("predict", path, "photos", "--scores", "--json")[0])
        for record, expected in zip(records, photos[name], strict=True):
            assert record == expected | {"scores": pytest.approx(expected["scores"], abs=2e-3)}
        images = ["photos/discs/1.jpg", picture(64, 64)]
        assert hsm_rs.has_seen(hsm_rs.load(path), images).tolist() == [True, False]


def test_a_format_1_index_of_photographs(photos, hsm, tmp_path):
    shutil.copy("v1-photos/index.hsm", tmp_path)
    hsm("search", "v1-photos/index.hsm", "-o", tmp_path / "again.hsm")
    for name in ("index.hsm", "again.hsm"):
        rows = json.loads(hsm("search", tmp_path / name, "photos", "-k", 3, "--json")[0])
        assert rows == [pytest.approx(row, abs=1e-4) for row in photos["index"]]


def test_format_1_features_of_photographs(photos, tmp_path):
    write_features(tmp_path / "again.npz", read_features("v1-photos/features.npz"))
    images = read_dataset("photos", labels="folders")
    for data in map(read_features, ("v1-photos/features.npz", tmp_path / "again.npz")):
        assert (data.paths, data.labels.tolist()) == (images.paths, images.labels.tolist())
        assert_allclose(
            data.pipeline[0].transform(data.paths).toarray(), data.X.toarray(), atol=2e-3
        )
        assert_array_equal(hsm_rs.has_seen(data.pipeline, data.paths), data.seen)
        assert data.seen.sum() == 3


def test_a_model_carries_what_it_was_trained_on(tmp_path):
    data = read_dataset(FOLDER / "photos/tags.csv")
    data.is_train = np.arange(9) % 3 > 0
    hsm_rs.save(hsm_rs.train(make_recipe("vlad", **SMALL), data), tmp_path / "model.hsm")
    model = hsm_rs.load(tmp_path / "model.hsm")
    assert model[-1].label_names_ == ["round", "=straight"]
    training = model[-1].training_
    assert (training.n_images, training.version) == (6, hsm_rs.__version__)
    assert "9 images, 2 tags" in training.source
    assert_array_equal(hsm_rs.has_seen(model, data.paths), data.is_train)


@pytest.mark.parametrize("kind", KINDS)
def test_all_that_a_fit_sets_is_declared(kind):
    model = KINDS[kind]().fit(*inputs(kind))
    for step in model if hasattr(model, "steps") else [model]:
        parameters, state = schema_of(type(step))
        assert set(vars(step)) <= {*parameters, *state}


def test_the_written_schema_is_the_real_one():
    """A change here is a change of format: it needs a new version and a migration."""
    text = (FOLDER.parent.parent / "docs/format.md").read_text("utf-8")
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| `")]
    written = {
        row[0].strip("`"): [re.findall(r"`(\w+)`", cell) for cell in row[1:]] for row in rows
    }

    def expanded(names, column):
        return {
            n
            for name in names
            for n in (expanded(written[name][column], column) if name in SAVED_CLASSES else [name])
        }

    concrete = {
        name: cls
        for name, cls in SAVED_CLASSES.items()
        if not [s for s in cls.__subclasses__() if s in SAVED_CLASSES.values()]
    }
    for name, cls in concrete.items():
        assert [expanded(written[name][i], i) for i in (0, 1)] == list(map(set, schema_of(cls)))


def places(node):
    """Yield (container, key) for every value of a JSON tree."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=400)
@given(st.sampled_from(list(KINDS)), st.data())
def test_a_tampered_model_is_refused(tmp_path, kind, data):
    """Edits that keep the archive valid."""
    path = (
        FOLDER
        / data.draw(
            st.sampled_from([v for v in ("v1", "v2") if (FOLDER / v / f"{kind}.hsm").exists()])
        )
        / f"{kind}.hsm"
    )
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays.pop("manifest").tobytes())
    if not arrays or data.draw(st.booleans()):
        container, key = data.draw(st.sampled_from(list(places(manifest["model"]))))
        container[key] = data.draw(
            st.sampled_from([None, 0, -1, 7, 2**40, 0.5, "x", [], {"array": "array0"}])
        )
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        changes = [
            np.transpose,
            np.ravel,
            np.zeros_like,
            lambda a: a[..., None],
            lambda a: np.ravel(a)[:0],
            lambda a: np.full(a.shape, np.nan, np.float32),
        ]
        arrays[name] = data.draw(st.sampled_from(changes))(arrays[name])
    X, expected = inputs(kind)[0], outputs(hsm_rs.load(path), inputs(kind)[0])

    def run():
        with open(tmp_path / "model.hsm", "wb") as file:
            np.savez(file, manifest=pack_json(manifest), **arrays)
        return outputs(hsm_rs.load(tmp_path / "model.hsm"), X)

    try:
        assert_array_equal(run(), expected)  # the edit changed nothing
    except ValueError as error:
        assert "model.hsm" in str(error)
    # With a forged checksum the edit reaches the core, which must not panic: that is no Exception.
    manifest["checksum"] = checksum(manifest["model"], arrays)
    with suppress(Exception):
        run()


if __name__ == "__main__":
    (folder := FOLDER / f"v{FORMAT_VERSION}").mkdir(parents=True, exist_ok=True)
    for kind, build in KINDS.items():
        if not (folder / f"{kind}.hsm").exists():
            X, y = inputs(kind)
            hsm_rs.save(model := build().fit(X, y), folder / f"{kind}.hsm")
            np.savez(folder / f"{kind}.npz", X=X, outputs=outputs(model, X))
