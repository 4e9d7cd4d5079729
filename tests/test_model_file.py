import io
import json
import os
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import hsm_rs
from hsm_rs import RegionFeatures, load, save
from hsm_rs._estimator import Estimator
from hsm_rs._files.archives import atomic_write, pack_json, write_archive
from hsm_rs._schema import SAVED_CLASSES
from hsm_rs.io import model_file


@dataclass(eq=False, repr=False)
class Scaler(Estimator):
    option: object = None

    _STATE = ("scale_",)

    def fit(self, X, y=None):
        self.scale_ = np.max(X, axis=0)
        self.undeclared_ = object()
        return self

    def transform(self, X):
        return X / self.scale_


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setitem(SAVED_CLASSES, "Scaler", Scaler)
    return tmp_path / "model.hsm"


def round_trip(value, path):
    save(Scaler(value), path)
    return load(path).option


def write_model(path, model, version=2, **arrays):
    manifest = {"format": "hsm_rs model", "version": version, "metadata": {}, "model": model}
    manifest["checksum"] = model_file.checksum(model, arrays)
    write_archive(path, {"manifest": pack_json(manifest), **arrays})


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, 0.1, "é", float("inf"), -float("inf"), float("nan")],
        (1, [2, (3,)], slice(1, None), range(0, 9, 2)),
        {0: 1.0, "tuple": 2, (1, 2): {None: np.str_("a")}},
        [np.float32(0.5), np.float64(2), np.int64(3), np.bool_(True)],
        np.array(["a", 1], dtype=object),
        KFold(3, shuffle=True, random_state=1),
        StratifiedKFold(4),
        hsm_rs.Layout("2x2"),
    ],
)
def test_values_keep_their_types(path, value):
    assert repr(round_trip(value, path)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [np.eye(3, dtype=np.float32)[::-1], np.array(["a", "é"]), np.zeros((0, 2)), np.array(1)],
)
def test_arrays(path, array):
    assert_array_equal(round_trip(array, path), array, strict=True)


def test_sparse_values_and_random_state(path):
    generator = np.random.RandomState(0)
    generator.normal()
    values = [sparse.csr_matrix(np.eye(2)), RegionFeatures(np.eye(4), 2), generator]
    matrix, features, copy = round_trip(values, path)
    assert isinstance(matrix, sparse.csr_matrix)
    assert_array_equal(matrix.toarray(), np.eye(2))
    assert_array_equal(features.toarray(), np.eye(4).reshape(4, 2, 2))
    assert_array_equal(copy.normal(size=3), generator.normal(size=3))


def test_a_fitted_pipeline_and_its_metadata(path):
    X = np.array([[1.0, 2.0], [4.0, 8.0]])
    model = Pipeline([("skip", "passthrough"), ("scale", Scaler("x"))]).fit(X)
    save(model, path, metadata={"label_names": ["sea"]})
    loaded = load(path)
    assert loaded.transform(X).tolist() == [[0.25, 0.25], [1, 1]]
    assert vars(loaded["scale"]).keys() == {"option", "scale_"}
    save(loaded, path)
    assert model_file.read_metadata(path) == {"label_names": ["sea"]}
    assert os.listdir(path.parent) == ["model.hsm"]
    with np.load(path) as archive:
        assert json.loads(archive["manifest"].tobytes())["version"] == 2


@pytest.mark.parametrize(
    "value", [SVC(), len, {1}, np.array([object()]), type("Layout", (hsm_rs.Layout,), {})()]
)
def test_an_unknown_value_leaves_the_old_file(path, value):
    save(Scaler("old"), path)
    with pytest.raises(TypeError, match=r"Cannot save model\.option"):
        save(Scaler(value), path)
    with pytest.raises(TypeError, match="metadata"):
        save(Scaler(), path, metadata={"a": value})
    assert load(path).option == "old"


def test_an_interrupted_write_leaves_the_old_file(path):
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and os.listdir(path.parent) == [path.name]


def test_permissions_are_those_of_an_ordinary_write(path):
    plain = path.with_name("plain")
    plain.touch()
    save(Scaler(), path)
    assert path.stat().st_mode == plain.stat().st_mode
    for file in (path, plain):
        file.chmod(0o640)
    save(Scaler(), path)
    assert path.stat().st_mode == plain.stat().st_mode


def test_bad_paths(path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        save(Scaler(), path / "inner")
    with pytest.raises(ValueError, match="is a folder"):
        save(Scaler(), path.parent)
    with pytest.raises(FileNotFoundError, match=r"model\.hsm"):
        load(path)


def test_damage_gives_an_error_or_the_same_model(path):
    save(Scaler(np.arange(50.0)), path)
    data = path.read_bytes()
    for position in range(0, len(data), 7):
        path.write_bytes(data[:position])
        with pytest.raises(ValueError, match=r"model\.hsm is cut short"):
            load(path)
        path.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        try:
            assert_array_equal(load(path).option, np.arange(50.0))
        except ValueError as error:
            assert "model.hsm" in str(error)


def test_foreign_and_newer_files(path):
    write_archive(path, {"X": np.eye(2)})
    with pytest.raises(ValueError, match="not an hsm_rs model"):
        load(path)
    write_model(path, None, version=3)
    with pytest.raises(ValueError, match=r"newer format 3.*Upgrade"):
        load(path)


@pytest.mark.parametrize(
    "model",
    [
        {"object": ["SVC", {}, {}]},
        {"object": ["read_image", {"path": "a.png"}, {}]},
        {"object": ["Scaler", {"option": 1}, {"transform": 1}]},
        {"object": ["Scaler", {}, {}]},
        {"object": ["Pipeline", {"steps": [], "memory": "cache"}, {}]},
        {"csr_array": [[1.0], [5], [0, 1], {"tuple": [1, 2]}]},
        {"random_state": ["MT19937", [1] * 624, 9999, 0, 0.0]},
        {"array": "absent"},
        {"set": []},
    ],
)
def test_only_what_save_writes_is_loaded(path, model):
    write_model(path, model)
    with pytest.raises(ValueError, match=r"model\.hsm.*damaged"):
        load(path)


def test_sizes_are_checked_before_reading(path, monkeypatch):
    write_model(path, None)
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("array0.npy", header.getvalue())
    with pytest.raises(ValueError, match="size that it states"):
        load(path)

    save(Scaler(np.zeros(1000)), path)
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 5000)
    with pytest.raises(ValueError, match="limit of 5,000"):
        load(path)
    with pytest.raises(ValueError, match="limit of 5,000"):
        save(Scaler(np.zeros(1000)), path)
