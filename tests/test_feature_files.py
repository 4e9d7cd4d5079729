from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from hsm_rs import RegionFeatures
from hsm_rs.io.feature_files import FeatureSet, read_features, write_features

X = np.random.default_rng(0).integers(0, 3, (3, 2, 4)).astype(np.float32)
FLAT = X.reshape(3, 8)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_round_trip(tmp_path, is_sparse):
    written = FeatureSet(
        RegionFeatures(FLAT, 2) if is_sparse else X,
        labels=np.array([[0, 1], [1, 1], [0, 0]]),
        label_names=["sea", "é"],
        paths=[Path("a.jpg"), Path("b c.jpg"), Path("d/é.jpg")],
        is_train=np.array([True, False, True]),
        metadata={"recipe": "bow"},
    )
    write_features(tmp_path / "features", written)
    read = read_features(tmp_path / "features")
    assert_array_equal(read.X.toarray() if is_sparse else read.X, X, strict=True)
    for name in ("labels", "label_names", "paths", "is_train", "metadata"):
        assert_array_equal(getattr(read, name), getattr(written, name))
    if is_sparse:
        assert_array_equal(sparse.load_npz(tmp_path / "features").toarray(), FLAT)


def test_labels_from_pandas_are_not_pickled(tmp_path):
    write_features(tmp_path / "a.npz", FeatureSet(X, np.array(["a", "b", "c"], dtype=object)))
    assert read_features(tmp_path / "a.npz").labels.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("array", [X, FLAT])
def test_npy_is_memory_mapped(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    features = read_features(tmp_path / "a.npy", n_regions=2)
    assert isinstance(features.X, np.memmap) and features.labels is None
    assert_array_equal(features.X, X)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_scipy_npz(tmp_path, kind):
    sparse.save_npz(tmp_path / "a.npz", kind(FLAT))
    assert_array_equal(read_features(tmp_path / "a.npz", n_regions=2).X.toarray(), X)


def test_npz_with_x_and_y(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", X=FLAT, y=[[4], [5], [4]])
    features = read_features(tmp_path / "a.npz", n_regions=2)
    assert_array_equal(features.X, X)
    assert features.labels.tolist() == [4, 5, 4]


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"X": FLAT}, {}, "flat.*n_regions"),
        ({"X": FLAT}, {"n_regions": 3}, "does not divide"),
        ({"X": X}, {"n_regions": 4}, "4 regions"),
        ({"X": X}, {"width": 6}, "6 values"),
        ({"X": X, "y": [1, 2]}, {}, "3 rows.*labels"),
        ({"X": X, "y": np.array([1, 2, None])}, {}, "pickled"),
        ({"a": X, "b": X}, {}, "no X"),
        ({"X": X[0, 0]}, {}, "shape"),
    ],
)
def test_bad_npz(tmp_path, arrays, options, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=rf"a\.npz.*{message}"):
        read_features(tmp_path / "a.npz", **options)


@pytest.mark.parametrize(("name", "write"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_files_cut_short(tmp_path, name, write):
    write(tmp_path / name, X)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"{name} is cut short"):
        read_features(tmp_path / name)
