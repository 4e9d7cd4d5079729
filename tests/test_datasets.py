import io

import pytest
from PIL import Image

from hsm_rs.io.datasets import drop_unreadable, find_images, read_dataset
from hsm_rs.io.tables import write_csv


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
    make(tmp_path, *(f"{part}/cafe\u0301/a.png" for part in parts))
    dataset = read_dataset(tmp_path)
    assert dataset.labels.tolist() == ["café"] * len(parts)
    assert dataset.is_train.tolist() == is_train


def test_unlabelled_images_are_reported(tmp_path):
    make(tmp_path, "loose.png")
    with pytest.raises(ValueError, match="no class folders"):
        read_dataset(tmp_path)
    make(tmp_path, "cat/a.png")
    with pytest.warns(UserWarning, match=r"loose\.png"):
        assert len(read_dataset(tmp_path)) == 1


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
    text = "cut.png,w,train\na.jpg,x,test\ngone.png,y,test\nsub/c.png,z,train\n"
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(FileNotFoundError, match=r"line 3: gone\.png"):
        from_csv(tmp_path, text)
    dataset, skipped = drop_unreadable(from_csv(tmp_path, text, allow_missing=True))
    assert names(dataset.paths, tmp_path) == ["images/a.jpg", "sub/c.png"]
    assert dataset.labels.tolist() == ["x", "z"]
    assert dataset.is_train.tolist() == [False, True]
    assert [path.name for path, _ in skipped] == ["cut.png", "gone.png"]
    assert "damaged" in skipped[0][1] and "No such file" in skipped[1][1]


def test_written_text_is_never_a_formula():
    out = io.StringIO()
    write_csv(out, [["=1+1", "@x", "-1+1", "-1", "+2.5e3", -0.5, "a,b", "<b>"]])
    assert out.getvalue() == "'=1+1,'@x,'-1+1,-1,+2.5e3,-0.5,\"a,b\",<b>\n"
