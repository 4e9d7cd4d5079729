import io
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hsm_rs
from hsm_rs.io.datasets import (
    Dataset,
    LeftOutWarning,
    drop_unreadable,
    find_images,
    read_dataset,
    read_queries,
)
from hsm_rs.io.feature_files import read_features, write_features
from hsm_rs.io.tables import write_csv

pytestmark = pytest.mark.filterwarnings("ignore::hsm_rs.io.datasets.LeftOutWarning")


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(root / name, format="PNG")


def names(paths, root):
    return [path.relative_to(root).as_posix() for path in paths]


def from_csv(root, text, **options):
    make(root, "images/a.jpg", "images/b é.JPG", "sub/c.png")
    (root / "table.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_dataset(root / "table.csv", **options)


def test_class_folders_without_litter(tmp_path):
    images = ["car/a b.JPG", "car/more/é.png", "train/subject01.happy"]
    make(tmp_path, *images, "car/._a b.JPG", "__MACOSX/car/x.jpg", ".cache/x.png", "car/x.png~")
    for litter in (".DS_Store", "car/Thumbs.db", "car/notes.txt", "sizes.csv"):
        (tmp_path / litter).write_text("litter")
    dataset = read_dataset(tmp_path)
    assert names(dataset.paths, tmp_path) == images
    assert dataset.labels.tolist() == ["car", "car", "train"]
    assert dataset.is_train is None


@pytest.mark.parametrize(
    ("parts", "is_train"),
    [
        (["Test", "Train"], [False, True]),
        (["train", "val"], [True, False]),
        (["test", "train", "val"], [False, True, True]),
    ],
)
def test_split_folders(tmp_path, parts, is_train):
    make(tmp_path, *(f"{part}/{name}/a.png" for part in parts for name in ("cafe\u0301", "tea")))
    dataset = read_dataset(tmp_path)
    assert dataset.labels.tolist() == ["café", "tea"] * len(parts)
    assert dataset.is_train[::2].tolist() == is_train


def test_unlabelled_images_are_reported(tmp_path):
    make(tmp_path, "loose.png")
    with pytest.raises(ValueError, match="no class folders"):
        read_dataset(tmp_path)
    make(tmp_path, "cat/a.png", "dog/a.png")
    with pytest.warns(LeftOutWarning, match=r"loose\.png"):
        assert len(read_dataset(tmp_path)) == 2


def test_find_images(tmp_path):
    make(tmp_path, "z.dat", "d/b.png", "d/a/c.png")
    (tmp_path / "d/a/up").symlink_to(tmp_path / "d")
    found = find_images([tmp_path / "z.dat", str(tmp_path / "d")])
    assert names(found, tmp_path) == ["z.dat", "d/a/c.png", "d/b.png"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="empty holds no images"):
        find_images(tmp_path / "empty")
    for read in (find_images, read_dataset):
        with pytest.raises(FileNotFoundError, match="gone"):
            read(tmp_path / "gone")


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na.jpg,01\nb é.JPG,=1+1\nsub/c.png,-1\n",
        "a.jpg,01\nb é.JPG,'=1+1\nsub/c.png,-1",
        "\ufeffMy labels, v2;\r\n;\r\nFile;Class\r\na.jpg;01\r\n\r\nb é.JPG;=1+1\r\nsub\\c.png;-1",
        "label\tfile\n01\ta.jpg\n=1+1\tb e\u0301.JPG\n-1\tsub/c.png\n",
        ',path,Label,width\n0, "a.jpg", 01 ,4\n1,images/b é.JPG,=1+1,4\n2,sub/c.png,-1,4\n',
    ],
)
def test_one_label_column(tmp_path, text):
    dataset = from_csv(tmp_path, text)
    assert names(dataset.paths, tmp_path) == ["images/a.jpg", "images/b é.JPG", "sub/c.png"]
    assert dataset.labels.tolist() == ["01", "=1+1", "-1"]
    assert dataset.label_names is None and dataset.is_train is None


@pytest.mark.parametrize(
    "text",
    [
        "file,sea,sun,split\na.jpg,1,1,train\nsub/c.png,0,1,Test\n",
        "id;file;is_train;sea;sun;Notes\n1;a.jpg;TRUE;1,0;yes;ok\n2;sub/c.png;FALSE;0,0;1;\n",
    ],
)
def test_a_column_per_label_and_a_split(tmp_path, text):
    dataset = from_csv(tmp_path, text)
    assert dataset.labels.tolist() == [[1, 1], [0, 1]]
    assert dataset.label_names == ["sea", "sun"]
    assert dataset.is_train.tolist() == [True, False]


def test_a_folder_that_holds_a_csv(tmp_path):
    make(tmp_path, "images/a.jpg", "images/b.jpg")
    (tmp_path / "pets.csv").write_text("a.jpg,cat\nb.jpg,dog\n")
    assert read_dataset(tmp_path).labels.tolist() == ["cat", "dog"]
    make(tmp_path, "thumbnails/a.jpg")
    (tmp_path / "pets.csv").rename(tmp_path / "labels.csv")
    assert read_dataset(tmp_path).labels.tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\n", "no row with an image"),
        ("file,label\na.jpg,x\nsub/c.png,\n", "line 3: the label is empty"),
        ("file,label\nb,x\na.jpg,x\n", "line 2: 'b' is not an image"),
        ("file,label\na.jpg,x\nTotal,1\n", "line 3: 'Total'"),
        ("file,label\na.jpg,x\nsub/c.png,big, red\n", "line 3: 'red' is under no heading"),
        ("file,label\na.jpg,x\na.jpg,y\n", "another label on line 2"),
        ('file,label\na.jpg,"x\nsub/c.png,y\n', "quote that is not closed"),
        ("file,label\n1,a.jpg,x\n2,sub/c.png,y\n", "under no heading"),
        ("a.jpg,x\n".encode("utf-16"), "CSV UTF-8"),
        ("file,label,use\na.jpg,x,train\na.jpg,x,train\nsub/c.png,y,tset\n", "line 4: 'use'"),
        ("file,sea,sun\na.jpg,1,2\n", "line 2: 'sun' is '2'"),
        ("file,sea,sea\na.jpg,1,0\n", "two columns named 'sea'"),
        ("file,label,split\na.jpg,x,trian\n", "line 2: 'split' is 'trian'"),
        ("a.jpg,café\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        from_csv(tmp_path, text)


def test_dropping_unreadable_images_keeps_rows_aligned(tmp_path):
    text = "cut.png,x,train\na.jpg,x,test\ngone.png,z,test\nsub/c.png,z,train\n"
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(FileNotFoundError, match=r"line 3: gone\.png"):
        from_csv(tmp_path, text)
    dataset, skipped = drop_unreadable(from_csv(tmp_path, text, allow_missing=True))
    assert names(dataset.paths, tmp_path) == ["images/a.jpg", "sub/c.png"]
    assert dataset.labels.tolist() == ["x", "z"]
    assert dataset.is_train.tolist() == [False, True]
    assert [path.name for path, _ in skipped] == ["cut.png", "gone.png"]
    assert dataset.describe().endswith("left out: 2 unreadable images")
    assert "damaged" in skipped[0][1] and "No such file" in skipped[1][1]


def test_written_text_is_never_a_formula():
    out = io.StringIO()
    write_csv(out, [["=1+1", "@x", "-1+1", "-1", "+2.5e3", -0.5, "a,b", "<b>"]])
    assert out.getvalue() == "'=1+1,'@x,'-1+1,-1,+2.5e3,-0.5,\"a,b\",<b>\n"


def build(images, files=None):
    """Write the images that a string names, and text files, under d/."""
    make(Path("d"), *images.split())
    for name, text in (files or {}).items():
        Path("d", name).parent.mkdir(exist_ok=True)
        Path("d", name).write_text(text, encoding="utf-8")


def summary(dataset):
    """Each image as path=label, with tags joined by + and a ! if it is for testing."""
    words = []
    for row, path in enumerate(names(dataset.paths, "d")):
        if dataset.labels is not None:
            label = dataset.labels[row]
            if dataset.labels.ndim == 2:
                label = f"[{'+'.join(np.array(dataset.label_names)[label == 1])}]"
            path += f"={label}"
        words.append(path + "!" * (dataset.is_train is not None and not dataset.is_train[row]))
    return " ".join(words)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set/training_set", "test_set/test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TrainData", "ValidationData"),
        ("train2017", "val2017"),
        ("trainset", "testset"),
        ("pets/train", "pets/test"),
        ("Final_Training/Images", "Final_Test/Images"),
    ],
)
def test_splits_never_become_classes(here, train, test):
    build(f"{train}/a/1.png {train}/b/2.png {test}/b/3.png")
    expected = [f"{train}/a/1.png=a", f"{train}/b/2.png=b", f"{test}/b/3.png=b!"]
    assert sorted(summary(read_dataset("d")).split()) == sorted(expected)


LAYOUTS = {
    "classes that sound like splits": (
        "bullet_train/1.png=bullet_train test_tube/2.png=test_tube train/3.png=train",
        {},
    ),
    "splits inside classes": ("a/test/1.png=a! a/train/2.png=a b/train/3.png=b", {}),
    "lists of class/image": (
        "Images/b/3.png=b! Images/a/1.png=a Images/b/2.png=b",
        {"TrainImages.txt": "a/1.png\r\n\r\nb\\2.png\r\n", "TestImages.txt": "/b/3.png"},
    ),
    "lists of path and label": (
        "x/3.png=1! x/1.png=0 x/2.png=1",
        {
            "train.txt": "# version 2\nx/1.png 0\n",
            "val.txt": "x/2.png\t1\n",
            "trainval.txt": "x/1.png 0\nx/2.png 1\n",
            "test.txt": "path label\n./x/3.png  1\n",
            "labels.txt": "cat\ndog\n",
        },
    ),
    "a list whose paths hold the split": (
        "train/a/1.png=a train/b/2.png=b test/b/3.png=b!",
        {"labels.csv": "train/a/1.png\ntrain/b/2.png\ntest/b/3.png\n"},
    ),
    "paths and a split, with no label column": (
        "a/1.png=a b/2.png=b b/3.png=b!",
        {"labels.csv": "file,phase\na/1.png,train\nb/2.png,train\nb/3.png,test\n"},
    ),
    "lists of ids": (
        "a/3.png=a! a/1.png=a b/2.png=b",
        {"train.txt": "a/1\nb/2", "test.txt": "a/3"},
    ),
    "a list with a split": (
        "1.png=a 2.png=b 3.png=a!",
        {"labels.txt": "1.png a train\n2.png b train\n3.png a test\n"},
    ),
    "a competition": (
        "train_images/0.png=b train_images/1.png=a",
        {
            "train.csv": "image_id,age,diagnosis\n0,30,b\n1,40,a\n",
            "test.csv": "image_id,age\n0,50\n",
            "sample_submission.csv": "image_id,diagnosis\n0,a\n",
        },
        "test_images/0.png",
    ),
    "a table for each split": (
        "test/0.png=a! train/train/0.png=b train/train/1.png=a",
        {"train.csv": "id,kind\n0,b\n1,a\n", "test.csv": "id,kind\n0,a\n"},
    ),
    "a split column that tells namesakes apart": (
        "train/0.png=a train/1.png=b test/0.png=b!",
        {"labels.csv": "id,label,usage\n0,a,Training\n1,b,Training\n0,b,PublicTest\n"},
    ),
    "a table in each split's folder": (
        "test/3.png=b! train/1.png=a valid/2.png=b",
        {
            "train/_classes.csv": "filename, a, b\n1.png, 1, 0\n",
            "valid/_classes.csv": "filename, b, a\n2.png, 1, 0\n",
            "test/_classes.csv": "filename, c, b\n3.png, 0, 1\n",
        },
    ),
    "a wrapped table": ("pets/1.png=a pets/2.png=b", {"pets/pets.csv": "1.png,a\n2.png,b\n"}),
    "ids that look like row numbers": (
        "1.png=0 0.jpg=1",
        {"labels.csv": ",id,target\n0,1,0\n1,0,1\n"},
    ),
    "ids with dots, without a header": ("a.1.png=x a.2.png=y", {"labels.csv": "a.1;x\na.2;y\n"}),
    "ids under an unknown heading": ("s1.png=x s2.png=y", {"labels.csv": "scan,kind\ns1,x\ns2,y"}),
    "a class's number and name": (
        "1.png=a 2.png=b 3.png=a!",
        {
            "labels.csv": "class id,file,labels,data set\n"
            "0,1.png,a,train\n1,2.png,b,train\n0,3.png,a,dev"
        },
    ),
    "a 0/1 split": (
        "1.png=a 2.png=b 3.png=a!",
        {"labels.csv": "name,label,is_valid\n1.png,a,False\n2.png,b,False\n3.png,a,True\n"},
    ),
    "an image and its mask": (
        "1.png=a 2.png=b",
        {"labels.csv": "mask,image,label\nm1.png,1.png,a\nm2.png,2.png,b\n"},
        "m1.png m2.png",
    ),
    "old predictions": ("a/1.png=a a/2.png=a b/3.png=b", {"out.csv": "a/1.png,b\na/2.png,a\n"}),
    "a few favourites": (
        "a/1.png=a a/2.png=a b/3.png=b",
        {
            "best.csv": "file,stars\na/1.png,5\nb/3.png,4\n",
            "train_log.csv": "epoch,loss\n1,2\n",
            "val_log.csv": "epoch,loss\n1,2\n",
        },
    ),
    "a test folder without classes": ("train/a/1.png=a train/b/2.png=b", {}, "test/test/3.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(here, layout):
    expected, files, *others = LAYOUTS[layout]
    build(" ".join([word.partition("=")[0] for word in expected.split()] + others), files)
    dataset = read_dataset("d")
    assert summary(dataset) == expected
    assert ("without a label" in dataset.describe()) == bool(others)


@pytest.mark.parametrize(
    ("images", "files", "message", "options", "expected"),
    [
        ("pets/a/1.png pets/b/2.png", {}, "one class, the folder 'pets'.*give d.pets", None, None),
        (
            "a/1.png test/2.png",
            {},
            "a class or a test set",
            {"labels": "folders"},
            "a/1.png=a test/2.png=test",
        ),
        ("a/1.png", {}, "one class, the folder 'a'", None, None),
        (
            "train/1.png test/2.png",
            {},
            "no class folders with images in test and train",
            None,
            None,
        ),
        (
            "train/oak/1.png train/pine/2.png test/Pine/3.png",
            {},
            r"'Pine' \(in training, 'pine'",
            None,
            None,
        ),
        (
            "train/a/1.png train/b/2.png val/images/3.png test/a/4.png",
            {},
            "no training image has: 'images'",
            None,
            None,
        ),
        (
            "train/a/1.png train/b/1.png train2/a/1.png train2/b/1.png test/a/1.png",
            {},
            "several training sets",
            None,
            None,
        ),
        (
            "1.png 2.png",
            {"a.csv": "1.png,a\n2.png,b\n", "b.csv": "1.png,b\n2.png,a\n"},
            "a.csv, b.csv",
            None,
            None,
        ),
        (
            "1.png 2.png",
            {"labels.csv": "file,label,size\n1.png,,4\n2.png,,5\n"},
            "'label' is empty",
            {"label_column": "Size"},
            "1.png=4 2.png=5",
        ),
        (
            "1.png 2.png",
            {"labels.csv": "file,label\n1.png,EU\n2.png,NA\n"},
            "line 3.*'NA'.*label_column",
            {"label_column": "label"},
            "1.png=EU 2.png=NA",
        ),
        (
            "1.png 2.png 3.png",
            {"labels.csv": "file,class,species\n1.png,a,x\n2.png,a,y\n3.png,b,z\n"},
            "'class', 'species'.*label_column",
            {"label_column": "species"},
            "1.png=x 2.png=y 3.png=z",
        ),
        (
            "1.png 2.png",
            {"labels.csv": "1.png,x,4\n2.png,y,5\n"},
            "column 2, column 3",
            {"label_column": "2"},
            "1.png=x 2.png=y",
        ),
        (
            "1.png 2.png",
            {"labels.csv": "file,age,sea,sun\n1.png,3,1,1\n2.png,4,0,1\n"},
            "'age' is '3'.*label_column",
            {"label_column": ["sea", "sun"]},
            "1.png=[sea+sun] 2.png=[sun]",
        ),
        (
            "1.png 2.png",
            {"train.txt": "1.png 1 1\n2.png 0 1\n"},
            "multilabel",
            {"multilabel": True},
            "1.png=[0+1] 2.png=[1]",
        ),
        (
            "1.png 2.png",
            {"labels.csv": "file,tag\n1.png,a\n2.png,b\n1.png,b\n"},
            "multilabel",
            {"multilabel": True},
            "1.png=[a+b] 2.png=[b]",
        ),
        (
            "1.png 2.png",
            {"labels.csv": "left,right,label\n1.png,2.png,a\n2.png,1.png,b\n"},
            "file_column",
            {"file_column": "right"},
            "2.png=a 1.png=b",
        ),
        (
            "0.png 1.png",
            {"labels.csv": ",scan,label\n0,1,a\n1,0,b\n"},
            "file_column",
            {"file_column": "scan"},
            "1.png=a 0.png=b",
        ),
        (
            "1.png 2.png",
            {"labels.csv": "file,label,set\n1.png,a,75192\n2.png,b,10179\n"},
            "split_column",
            {"split_column": "none"},
            "1.png=a 2.png=b",
        ),
        (
            "1.png 2.png 3.png",
            {
                "labels.csv": "file,label,s1,s2\n"
                "1.png,a,train,test\n2.png,b,train,train\n3.png,a,test,train\n"
            },
            "'s1', 's2'.*split_column",
            {"split_column": "s2"},
            "1.png=a! 2.png=b 3.png=a",
        ),
        (
            "x/1.png x/2.png y/1.png y/2.png",
            {"labels.csv": "1,a\n2,b\n"},
            "may be .* or .*image_folder",
            {"image_folder": "d/y"},
            "y/1.png=a y/2.png=b",
        ),
        (
            "x/1.png x/2.png y/3.png",
            {"meta.csv": "id,dx\n1,a\n2,b\n3,a\n"},
            "meta.csv.*labels=",
            {"label_column": "dx"},
            "x/1.png=a x/2.png=b y/3.png=a",
        ),
        (
            "x/1.png y/2.png",
            {"labels.csv": "ClassId,Name\n0,Stop\n1,Go\n"},
            "labels.csv",
            {"labels": "folders"},
            "x/1.png=x y/2.png=y",
        ),
        (
            "x/a/1.png x/b/2.png y/a/3.png y/b/4.png",
            {},
            "may be a class",
            {"labels": "folders"},
            "x/a/1.png=x x/b/2.png=x y/a/3.png=y y/b/4.png=y",
        ),
        ("train/a/1.png train/b/2.png new/3.png", {}, "train may be a class", None, None),
    ],
)
def test_what_is_unclear_is_refused_and_an_argument_settles_it(
    here, images, files, message, options, expected
):
    build(images, files)
    with pytest.raises(ValueError, match=message):
        read_dataset("d")
    if options:
        assert summary(read_dataset("d", **options)) == expected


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


def test_a_list_with_spaces_away_from_its_images(here):
    make(Path("d"), "images/my a.JPG", "images/b.png")
    build("", {"meta/list": 'my a.JPG living room\n"b.png" hall\n'})
    assert summary(read_dataset("d/meta/list")) == "images/my a.JPG=living room images/b.png=hall"


def test_a_separate_test_set(here):
    build("x/a/1.png x/b/2.png y/b/3.png", {"held.csv": "y/b/3.png,a\n"})
    assert summary(read_dataset("d/x", test="d/y")) == "x/a/1.png=a x/b/2.png=b y/b/3.png=b!"
    dataset = read_dataset("d/x", test="d/held.csv")
    assert summary(dataset) == "x/a/1.png=a x/b/2.png=b y/b/3.png=a!"
    assert dataset.sources == [Path("d/held.csv")]


def test_separate_test_features_and_labels(here):
    X = np.random.default_rng(0).random((5, 2, 3))
    np.save("train.npy", X[:3])
    Path("y.txt").write_text("a\nb\na\n")
    np.savez("test.npz", X=X[3:].reshape(2, 6), y=["b", "a"])
    dataset = read_dataset("train.npy", labels="y.txt", test="test.npz")
    assert np.array_equal(dataset.X, X)
    assert dataset.labels.tolist() == list("ababa")
    assert dataset.sources == list(map(Path, ["train.npy", "y.txt", "test.npz"]))
    assert dataset.describe() == (
        "train.npy (y.txt) and test.npz: 5 images as 2 x 3 features, 2 classes (a, b), "
        "3 to train and 2 to test"
    )


def test_test_features_need_the_same_codebook(here):
    pictures = np.random.default_rng(0).random((2, 32, 32))
    for name, seed in {"a.npz": 0, "same.npz": 0, "other.npz": 1}.items():
        recipe = hsm_rs.make_recipe("bow", n_words=4, random_state=seed)
        X = recipe[0].fit_transform(pictures)
        write_features(name, Dataset(X, np.arange(2), pipeline=recipe, seen=np.array([1, 0], bool)))
    assert read_dataset("a.npz", test="same.npz").seen.tolist() == [True, False] * 2
    with pytest.raises(ValueError, match="different codebooks"):
        read_dataset("a.npz", test="other.npz")


def test_the_line_says_what_was_left_out(here):
    build("1.png 2.png 3.png", {"labels.csv": "1.png,a\n2.png,b\n", "old.csv": "1.png,b\n"})
    dataset = read_dataset("d")
    assert dataset.describe().replace("\\", "/") == (
        "d (labels.csv): 2 images, 2 classes (a, b), no fixed split; left out: 1 image without a "
        "label, such as d/3.png; d/old.csv (not used)"
    )
    assert names(dataset.sources, "d") == ["labels.csv", "old.csv"]


@pytest.mark.parametrize(
    ("images", "files", "expected", "said"),
    [
        ("1.png 2.png 3.png", {"best.csv": "1.png,5\n2.png,4\n"}, "1.png 2.png 3.png", "best.csv"),
        ("1.png 2.png", {"test.csv": "x,y\n1,2\n"}, "1.png 2.png", "test.csv"),
        ("1.png 2.png", {"pets.csv": "1.png,a\n2.png,b\n"}, "1.png=a 2.png=b", "pets.csv"),
        ("1.png 2.png 3.png", {"labels.csv": "1.png,a\n2.png,b"}, "1.png=a 2.png=b", "3.png"),
        ("a/1.png b/2.png", {}, "a/1.png=a b/2.png=b", "2 classes"),
        ("a/1.png b/2.png c.png", {}, "a/1.png b/2.png c.png", "all labels"),
        ("a/1.png", {}, "a/1.png", "no labels"),
        ("test/1.png train/2.png", {}, "test/1.png train/2.png", "no labels"),
    ],
)
def test_a_collection(here, images, files, expected, said):
    build(images, files)
    dataset = read_dataset("d", need_labels=False)
    assert summary(dataset) == expected
    assert said in dataset.describe()


def test_queries(here):
    files = {
        "a/labels.csv": "id,label\n2,\n",
        "list.txt": "d/a/2.png\nd/b,c.png\nd/a/1.png\n",
        "one.csv": "path\na/1.png\n",
    }
    build("a/1.png a/2.png b,c.png", files)
    dataset = read_queries(["d/a", "d/b,c.png", *(f"d/{name}" for name in files)])
    expected = "a/1.png a/2.png b,c.png a/2.png a/2.png b,c.png a/1.png a/1.png"
    assert summary(dataset) == expected
    assert names(dataset.sources, "d") == list(files)
    with pytest.raises(ValueError, match="lists images without labels"):
        read_dataset("d/list.txt")


@pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege on Windows.")
@pytest.mark.parametrize("link", ["c", "a/more", "a/3.png"])
def test_a_link_that_leads_nowhere(here, link):
    build("a/1.png b/2.png")
    Path("d", link).symlink_to("unmounted")
    for read in (read_dataset, read_queries):
        with pytest.raises(FileNotFoundError, match=f"{link} is a link to unmounted"):
            read("d")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems forbid such names.")
def test_names_that_are_not_utf8(here):
    name = os.fsdecode(b"caf\xe9")
    build(f"a/{name}.png {name}/2.png")
    Path("d/list").write_bytes(b"a/caf\xe9.png\ncaf\xe9/2.png\n")
    dataset = read_dataset("d")
    dataset.X = np.ones((2, 1, 1))
    write_features("x.npz", dataset)
    for read in (dataset, read_dataset("d/list"), read_features("x.npz")):
        assert summary(read) == f"a/{name}.png=a {name}/2.png={name}"


def test_other_files_are_recognised(here):
    hsm_rs.save(hsm_rs.HSMClassifier(), "model.csv")
    for name, member in {"book": "xl/workbook.xml", "pets": "cat/1.png"}.items():
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(member, "")
    for name, message in {
        "model.csv": "model or index",
        "book": "workbook",
        "pets": "Unpack",
    }.items():
        for read in (read_dataset, read_queries, read_features):
            with pytest.raises(ValueError, match=f"{name} is .*{message}"):
                read(name)


@pytest.mark.parametrize("option", ["label_column", "n_regions", "labels"])
def test_an_argument_that_cannot_apply(here, option):
    build("a/1.png b/2.png")
    with pytest.raises(ValueError, match=f"{option} is for"):
        read_dataset("d", **{option: "2"})
