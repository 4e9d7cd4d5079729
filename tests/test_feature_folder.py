"""`hsm encode -o FOLDER`: it resumes, it grows, and every command reads it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hsm_rs
from hsm_rs import ImageEncoder, StoredFeatures
from hsm_rs._encoding import image_encoder
from hsm_rs._files.feature_folder import FeatureFolder
from hsm_rs._recipes import resumable
from hsm_rs.io.datasets import read_dataset
from hsm_rs.io.feature_files import read_features

pytestmark = pytest.mark.usefixtures("here")
SMALL = ["--words", 8]


@pytest.fixture
def own(digits, here):
    return Path(shutil.copytree(digits, "digits"))


@pytest.fixture
def encoded(monkeypatch):
    """The names of the files that are encoded from now on. A name "stop" among them interrupts."""
    names, encode = [], ImageEncoder.encode

    def spy(self, images, *arguments, **options):
        if "stop" in names and len(names) > 20:
            names.clear()
            raise KeyboardInterrupt
        names.extend(map(str, images))
        return encode(self, images, *arguments, **options)

    monkeypatch.setattr(resumable, "SHARD", 10)
    monkeypatch.setattr(ImageEncoder, "encode", spy)
    return names


def dense(X):
    return X if isinstance(X, np.ndarray) else X.toarray()


def assert_holds_its_images(folder):
    data = read_features(folder)
    expected = dense(data.pipeline[0].transform(data.paths))
    assert_allclose(data.X.toarray(), expected, rtol=2**-11, atol=1e-7)
    return data


@pytest.mark.parametrize("recipe", ["fast", "vlad", "sparse-ssh"])
def test_every_command_reads_a_folder(recipe, own, hsm):
    for output in ("folder", "file.npz"):
        hsm("encode", own, "-o", output, "--recipe", recipe, *SMALL)
    assert isinstance(assert_holds_its_images("folder").X, StoredFeatures)
    results = []
    for features in ("folder", "file.npz"):
        hsm("train", features, "-o", "model.hsm")
        methods = json.loads(hsm("evaluate", features, "--rounds", 2, "--json")[0])["methods"]
        found = [line.split(",")[:3] for line in hsm("search", features, own, "-k", 1)[0].split()]
        predicted = [hsm("predict", "model.hsm", given)[0] for given in (features, own)]
        results.append([[method["scores"] for method in methods.values()], found, *predicted])
    assert results[0] == results[1]
    assert json.loads(hsm("info", "folder", "--json")[0])["kind"] == "features"


@pytest.mark.parametrize("recipe", ["bow", "vlad"])
def test_it_is_half_the_size_of_float32(recipe, own, hsm):
    hsm("encode", own, "-o", "folder", "--recipe", recipe, "--words", 40)
    X = read_features("folder").X.load()
    size = X.nbytes if isinstance(X, np.ndarray) else 8 * X.matrix.nnz
    assert sum(file.stat().st_size for file in Path("folder").glob("[vc]*.bin")) == size / 2


@pytest.mark.parametrize("recipe", ["bow", "vlad"])
def test_a_run_resumes_past_a_torn_write(recipe, own, hsm, encoded):
    hsm("encode", own, "-o", "whole", "--recipe", recipe, *SMALL)
    encoded[:] = ["stop"]
    hsm("encode", own, "-o", "folder", "--recipe", recipe, *SMALL, status=130)
    assert "unfinished" in hsm("train", "folder", "-o", "model.hsm", status=1)[1]
    for file in Path("folder").glob("*.bin"):
        file.write_bytes(file.read_bytes() + b"torn...")
    hsm("encode", own, "-o", "folder", "--recipe", recipe, *SMALL)
    assert len(encoded) == 28
    for file in Path("whole").glob("*.bin"):
        assert Path("folder", file.name).read_bytes() == file.read_bytes()


def test_only_new_and_changed_images_are_encoded(own, hsm, encoded):
    Path("later").mkdir()
    shutil.move(own / "2", "later")
    hsm("encode", own, "-o", "folder", "--recipe", "bow", *SMALL)
    seen = read_features("folder").seen
    encoded.clear()
    shutil.copytree("later/2", own / "2")
    (own / "0/000.png").rename(own / "1/relabelled.png")
    shutil.copy("later/2/000.png", own / "1/001.png")
    hsm("encode", own, "-o", "folder")
    assert len(encoded) == 16
    data, expected = assert_holds_its_images("folder"), read_dataset(own)
    assert data.paths == expected.paths
    assert_array_equal(data.labels, expected.labels)
    assert 0 < data.seen.sum() <= seen.sum()


def test_another_data_set_is_added(own, hsm):
    Path("later/3").mkdir(parents=True)
    shutil.move(own / "2", "later")
    (own / "1/000.png").rename("later/3/a.png")
    hsm("encode", own, "-o", "folder", "--recipe", "vlad", *SMALL)
    hsm_rs.encode_to_file(None, read_dataset("later"), "folder")
    data = assert_holds_its_images("folder")
    assert data.labels.tolist() == ["0"] * 16 + ["1"] * 15 + ["2"] * 16 + ["3"]


def test_nothing_is_lost_to_a_wrong_command(own, hsm):
    hsm("encode", own, "-o", "folder", *SMALL)
    before = {file: file.read_bytes() for file in Path("folder").iterdir()}
    assert "other settings" in hsm("encode", own, "-o", "folder", "--words", 9, status=1)[1]
    assert "in the way" in hsm("encode", own, "-o", own, *SMALL, status=1)[1]
    assert "label" in hsm("encode", own / "0", "-o", "folder", status=1)[1]
    hsm("train", "folder", "-o", "folder/values.bin", status=1)
    with FeatureFolder(Path("folder")).writing():
        assert "Another run" in hsm("encode", own, "-o", "folder", status=1)[1]
    assert {file: file.read_bytes() for file in Path("folder").iterdir()} == before


@pytest.mark.parametrize("name", ["values.bin", "starts.bin", "columns.bin", "images.bin"])
def test_a_short_file_is_an_error(name, own, hsm):
    hsm("encode", own, "-o", "folder", "--recipe", "bow", *SMALL)
    file = Path("folder", name)
    file.write_bytes(file.read_bytes()[:-40])
    assert "folder" in hsm("train", "folder", "-o", "model.hsm", status=1)[1]


@pytest.mark.parametrize("recipe", ["fast", "vlad", "sparse-ssh"])
def test_features_that_do_not_fit_go_to_a_file_by_themselves(recipe, own, hsm, monkeypatch):
    def results():
        flags = ["--recipe", recipe, *SMALL]
        hsm("train", own, "-o", "model.hsm", *flags)
        methods = json.loads(hsm("evaluate", own, "--rounds", 1, "--json", *flags)[0])["methods"]
        scores = hsm_rs.load("model.hsm").decision_function(read_dataset(own).paths)
        return np.r_[scores.ravel(), [method["mean"] for method in methods.values()]]

    expected, given, fit = results(), [], hsm_rs.HSMClassifier.fit
    monkeypatch.setattr(image_encoder, "fits_in_memory", lambda size: False)
    monkeypatch.setattr(
        hsm_rs.HSMClassifier, "fit", lambda self, X, *rest: fit(self, given.append(X) or X, *rest)
    )
    assert_allclose(results(), expected, atol=0.02)
    assert len(given) == 3
    assert all(isinstance(X, StoredFeatures) for X in given)
