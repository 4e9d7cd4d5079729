import io
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hsm_rs
from data_folders import build, make, names, summary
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
