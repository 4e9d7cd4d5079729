from pathlib import Path

import numpy as np
import pytest

from data_folders import build, make, summary
from hsm_rs.io.datasets import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore::hsm_rs.io.datasets.LeftOutWarning")


def with_cells(cells, heading="label", **options):
    rows = "".join(f'{row}.png,"{cell}"\n' for row, cell in enumerate(cells))
    build(
        " ".join(f"{row}.png" for row in range(len(cells))),
        {"labels.csv": f"file,{heading}\n{rows}"},
    )
    dataset = read_dataset("d", **options)
    if dataset.labels.ndim == 1:
        return dataset.labels.tolist()
    return [np.array(dataset.label_names)[row == 1].tolist() for row in dataset.labels]


@pytest.mark.parametrize("mark", [" ", "|", ";", ",", ", ", " | ", "+", "/"])
def test_tags_in_one_cell(here, mark):
    tags = [["rust"], ["scab"], ["rust", "scab"], []]
    assert with_cells([mark.join(own) for own in tags]) == tags
    assert with_cells([mark.join(own) for own in tags[:3]]) == tags[:3]


@pytest.mark.parametrize(
    ("cells", "heading", "expected"),
    [
        (["['big cat', 'sun']", "['sun']", "[]"], "label", [["big cat", "sun"], ["sun"], []]),
        (["big cat|sun", "dog"], "label", [["big cat", "sun"], ["dog"]]),
        (["haze primary", "clear"], "tags", [["haze", "primary"], ["clear"]]),
        (["[1, 1]", "[0, 1]"], "label", [["0", "1"], ["1"]]),
        (["1 0", "0 1"], "label", ["0", "1"]),
        (["16 0", "7"], "Target", [["0", "16"], ["7"]]),
        (["big\u00a0cat", "big cat", "A", "a"], "label", ["big cat", "big cat", "A", "a"]),
        (["a", "b"], "tags", ["a", "b"]),
    ],
)
def test_other_forms_of_tags(here, cells, heading, expected):
    assert with_cells(cells, heading) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["living room", "dining room", "bedroom"],
        ["dog", "hot dog"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus"],
        ["T-shirt/top", "Ankle boot"],
    ],
)
def test_class_names_of_several_words(here, cells):
    assert with_cells(cells) == cells


def test_words_that_may_be_tags(here):
    cells = ["red dress", "red shirt", "blue dress", "blue shirt"]
    with pytest.raises(ValueError, match=r"'blue dress' may be.*multilabel=True"):
        with_cells(cells)
    with pytest.raises(ValueError, match="may be"):
        with_cells(["clear", "clear road", "clear water"])
    assert with_cells(cells, multilabel=False) == cells
    assert with_cells(cells, multilabel=True)[0] == ["dress", "red"]


@pytest.mark.parametrize("cells", [["cat", "Cat"], ["cat", "cat."], ["1", "1.0"]])
def test_two_spellings_of_a_class(here, cells):
    with pytest.raises(ValueError, match=f"line 3: '{cells[1]}' is '{cells[0]}' above"):
        with_cells(cells)
    assert with_cells(cells, label_column="label") == cells


def test_folder_names_are_never_tags(here):
    make(Path("d"), "a/1.png", "b/2.png", "a b/3.png")
    Path("d/notes.csv").write_text("x,y\n")
    assert read_dataset("d").labels.tolist() == ["a", "a b", "b"]


def test_one_hot(here):
    build("1.png 2.png", {"labels.csv": "image,0,1\n1,0.0,1.0\n2,1.0,0.0\n"})
    assert summary(read_dataset("d")) == "1.png=1 2.png=0"
    assert summary(read_dataset("d", multilabel=True)) == "1.png=[1] 2.png=[0]"
    np.savez("x.npz", X=np.ones((3, 1, 2)), y=np.eye(2)[[1, 0, 1]])
    assert read_dataset("x.npz").labels.tolist() == [1, 0, 1]
