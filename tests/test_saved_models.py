"""Every kind of model survives saving, and the files of earlier releases still open.

The files in models/ are never rewritten. To add those of a new format or a new kind, run this file.
"""

import copy
import json
import pickle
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
from hsm_rs.io.archives import pack_json
from hsm_rs.io.model_file import FORMAT_VERSION, checksum
from reference import correlation, histograms, picture

FOLDER = Path(__file__).parent / "models"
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
    "best": lambda: make_recipe("best", **SMALL),
}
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
    "index": lambda: hsm_rs.HSMIndex("hi", layout="3x1"),
}
KINDS = ON_IMAGES | ON_FEATURES


def inputs(kind):
    if kind in ON_IMAGES:
        return np.array([255 * picture(24, 28, seed) for seed in range(6)], np.uint8), np.arange(
            6
        ) % 3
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
def test_released_files_open_and_give_the_same_results(path):
    with np.load(path.with_suffix(".npz")) as recorded:
        assert_allclose(outputs(hsm_rs.load(path), recorded["X"]), recorded["outputs"], atol=2e-3)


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
    path = FOLDER / "v1" / f"{kind}.hsm"
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays.pop("manifest").tobytes())
    if data.draw(st.booleans()):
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
