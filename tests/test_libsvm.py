import bz2
import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from hsm_rs import _runtime
from hsm_rs._datasets import libsvm_text
from hsm_rs.io.datasets import LeftOutWarning, read_dataset, read_queries
from hsm_rs.io.feature_files import read_features

pytestmark = pytest.mark.usefixtures("here")


def from_text(text, read=read_features, **options):
    Path("a.txt").write_bytes(text.encode())
    return read("a.txt", **{"n_regions": 2} | options)


values = st.builds(
    format,
    st.floats(-1e30, 1e30) | st.floats(0, 1),
    st.sampled_from(["", "g", ".16g", "+.9E", ".3f"]),
)
rows = st.tuples(
    st.sets(st.integers(-3, 9), max_size=3),
    st.sampled_from(["", "qid:3"]),
    st.dictionaries(st.integers(0, 2**31 - 2), values, min_size=1, max_size=12),
    st.sampled_from([" ", "\t", "  "]),
    st.sampled_from(["\n", "\r\n", " \n\n", " # a.jpg 1:2\n"]),
)


@given(st.lists(rows, min_size=1, max_size=8))
def test_the_same_as_scikit_learn(rows):
    text = ""
    for labels, query, entries, space, end in rows:
        words = [f"{index}:{entries[index]}" for index in sorted(entries)]
        text += space.join([",".join(map(str, labels)), query, *words]) + end
    names = list(range(-3, 10))
    ours = from_text(text, n_regions=1, zero_based=True, label_names=names)
    X, y = load_svmlight_file("a.txt", dtype=np.float32, multilabel=True, zero_based=True)
    assert ours.X.matrix.data.tobytes() == X.data.tobytes()
    assert_array_equal(ours.X.matrix.indices, X.indices)
    assert_array_equal(ours.X.matrix.indptr, X.indptr)
    assert [tuple(np.flatnonzero(row) - 3) for row in ours.labels] == y


def test_one_based_and_padded():
    features = from_text("\ufeff+1 2:0.5 4:2\n-1\n")
    assert features.X.toarray().tolist() == [[[0, 0.5], [0, 2]], [[0, 0], [0, 0]]]
    assert_array_equal(features.labels, np.array([1, -1]), strict=True)
    assert from_text("1 1:1\n", width=6).X.shape == (1, 2, 3)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_compressed_text_in_several_blocks(compress, monkeypatch):
    monkeypatch.setattr(libsvm_text, "_BLOCK_BYTES", 20)
    text = "".join(f"{i} 1:{i} 2:0.5\n" for i in range(30)).encode()
    Path("a").write_bytes(compress(text))
    features = read_features("a", n_regions=2)
    assert features.X.matrix.toarray().tolist() == [[i, 0.5] for i in range(30)]
    assert features.labels.tolist() == list(range(30))
    for content, message in [
        (compress(text + b"1 x"), "line 31"),
        (compress(text)[:-9], "cut short"),
    ]:
        Path("a").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            read_features("a", n_regions=2)


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("empty", [[], [0], [0, 1], [-1], [0, -1], [-2, -1], range(-7, 0)])
def test_empty_columns_never_shift_the_others(zero_based, empty):
    X = np.arange(1, 121).reshape(4, 30) + 0.5
    X[:, empty] = 0
    dump_svmlight_file(X, [0, 1, 0, 1], "a.txt", zero_based=zero_based)
    try:
        features = read_dataset("a.txt", n_regions=5)
    except ValueError as error:
        assert empty and "width" in str(error)
        features = read_dataset("a.txt", n_regions=5, width=30, zero_based=zero_based)
    assert_array_equal(features.X.toarray(), X.reshape(4, 5, 6))


def test_a_test_file_follows_its_training_file():
    train = from_text("1,3 0:1 3:1\n2 1:1\n 2:1\n")
    assert train.label_names == ["1", "2", "3"]
    assert train.labels.tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]
    test = from_text("3 1:7 9:1\n", width=4, label_names=train.label_names, **train.metadata)
    assert test.X.toarray().tolist() == [[[0, 7], [0, 0]]]
    assert test.labels.tolist() == [[0, 0, 1]]


def test_a_separate_test_file():
    Path("test.txt").write_text("2 1:5 6:1\n")
    with pytest.warns(LeftOutWarning, match="3 columns of test.txt"):
        dataset = from_text("1 0:0.5\n2 3:2\n", read_dataset, test="test.txt")
    assert dataset.X.matrix.toarray().tolist() == [[0.5, 0, 0, 0], [0, 0, 0, 2], [0, 5, 0, 0]]
    assert dataset.labels.tolist() == [1, 2, 2]
    assert dataset.is_train.tolist() == [True, True, False]


def test_rows_without_labels():
    text = "1 1:1\n2:1\n2 2:3\n"
    assert from_text(text, multilabel=True).labels.tolist() == [[1, 0], [0, 0], [0, 1]]
    assert from_text("1:1\n2:1\n").labels is None
    queries = from_text(text, read_queries, width=2, zero_based=False)
    assert queries.X.matrix.toarray().tolist() == [[1, 0], [0, 1], [0, 3]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1 5:1\n", {"width": 4}, "5 features, but 4"),
        ("1 0:1\n", {"zero_based": False}, "index 0"),
        ("1 1:1 4:1\n", {"zero_based": True, "width": 4}, "expected to start at 0"),
        ("1 1:1 3:1\n", {"width": 4}, "from 0 or from 1"),
        ("7 2:1\n", {"label_names": ["1"]}, "label 7"),
        ("# two rows\n1 1:1\n2:1\n", {}, "line 3: the row has no label"),
        ("1 0:1 1:4 2:3\n2 0:2 1:3 2:5\n", {}, "precomputed kernel"),
        ("1 1:1\n\n1 2:1 2:1\n", {}, "line 3: index 2 follows 2"),
        ("1 1:0,5\n", {}, "line 1: '1:0,5' is not"),
        ("1 1:nan\n", {}, "line 1: '1:nan' is not"),
        ("1 1:1e39\n", {}, "line 1: '1:1e39' is not"),
        ("1 2147483648:1\n", {}, "line 1: '2147483648:1' is not"),
        ("cat 1:1\n", {}, "line 1: the label 'cat'"),
        ("a.jpg 1\n", {}, "a list or a table, not a feature file"),
        ("", {}, "at least one row"),
    ],
)
def test_bad_text(text, options, message):
    with pytest.raises(ValueError, match=rf"a\.txt.*{message}"):
        from_text(text, **options)


def test_training_features_are_never_cut():
    with pytest.raises(ValueError, match="more than 2 features"):
        from_text("1 1:1\n2 4:1\n", read_dataset, width=2, zero_based=False)


def test_too_large_an_output(monkeypatch):
    monkeypatch.setattr(_runtime.memory, "available_memory", lambda: 1 << 20)
    with pytest.raises(MemoryError, match=r"a\.txt would take"):
        from_text("1 2:1\n" * 500_000)
