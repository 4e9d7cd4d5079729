import pytest

from hsm_rs.io import benchmarks


def make(root, *empty, **texts):
    for name, text in (dict.fromkeys(empty, "") | texts).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_scene15(tmp_path):
    make(tmp_path, "coast/1.jpg", "coast/Thumbs.db", "store/1.jpg")
    assert benchmarks.read_scene15(tmp_path).labels.tolist() == ["coast", "store"]


def test_caltech101(tmp_path):
    root = tmp_path / "101_ObjectCategories"
    make(root, "BACKGROUND_Google/1.jpg", "BACKGROUND_Google/tmp", "ant/1.jpg")
    assert benchmarks.read_caltech101(tmp_path).labels.tolist() == ["BACKGROUND_Google", "ant"]
    assert benchmarks.read_caltech101(root, background=False).labels.tolist() == ["ant"]


def test_caltech256(tmp_path):
    root = tmp_path / "256_ObjectCategories"
    make(root, "056.dog/1.jpg", "056.dog/greg/2.jpg", "056.dog/RENAME2", "257.clutter/1.jpg")
    assert benchmarks.read_caltech256(tmp_path).paths == [root / "056.dog/1.jpg"]
    assert len(benchmarks.read_caltech256(tmp_path, clutter=True)) == 2


def test_indoor67(tmp_path):
    make(tmp_path, "Images/bar/a b.jpg", "Images/bar/unused.jpg", "Images/gym/c.jpg")
    make(tmp_path, **{"TrainImages.txt": "gym/c.jpg\r\n\r\n", "TestImages.txt": "bar/a b.jpg"})
    dataset = benchmarks.read_indoor67(tmp_path)
    assert dataset.paths == [tmp_path / "Images/gym/c.jpg", tmp_path / "Images/bar/a b.jpg"]
    assert dataset.labels.tolist() == ["gym", "bar"]
    assert dataset.is_train.tolist() == [True, False]


def test_sun397(tmp_path):
    root = tmp_path / "SUN397"
    make(root, "a/abbey/1.jpg", "a/abbey/2.jpg", "c/church/indoor/3.jpg")
    lists = {
        "ClassName.txt": "/a/abbey\n/c/church/indoor\n",
        "Partitions/Training_02.txt": "/c/church/indoor/3.jpg\n",
        "Partitions/Testing_02.txt": "/a/abbey/2.jpg\n",
    }
    make(root, **lists)
    assert benchmarks.read_sun397(tmp_path).labels.tolist() == ["abbey", "abbey", "church/indoor"]
    dataset = benchmarks.read_sun397(tmp_path, partition=2)
    assert dataset.paths == [root / "c/church/indoor/3.jpg", root / "a/abbey/2.jpg"]
    assert dataset.labels.tolist() == ["church/indoor", "abbey"]
    assert dataset.is_train.tolist() == [True, False]


def test_voc2007(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2007"
    lists = {
        "trainval.txt": "000005\n000007\n",
        "test.txt": "000001\n",
        "cat_trainval.txt": "000005  1\n000007 -1\n",
        "cat_test.txt": "000001  0\n",
        "dog_trainval.txt": "000007  1\n000005  1\n",
        "dog_test.txt": "000001 -1\n",
    }
    make(root / "ImageSets/Main", **lists)
    dataset = benchmarks.read_voc2007(tmp_path)
    assert dataset.paths[2] == root / "JPEGImages/000001.jpg"
    assert dataset.label_names == ["cat", "dog"]
    assert dataset.labels.tolist() == [[1, 1], [0, 1], [0, 0]]
    assert dataset.take(~dataset.is_train).difficult.tolist() == [[True, False]]
    make(root / "ImageSets/Main", "dog_test.txt")
    with pytest.raises(ValueError, match=r"dog_test\.txt.*000001"):
        benchmarks.read_voc2007(tmp_path)


@pytest.mark.parametrize("read", benchmarks.READERS.values())
def test_a_wrong_folder_is_named(tmp_path, read):
    with pytest.raises((ValueError, FileNotFoundError), match=tmp_path.name):
        read(tmp_path)
