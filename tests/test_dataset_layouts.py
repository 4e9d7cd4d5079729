import pytest

from data_folders import build, summary
from hsm_rs.io.datasets import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore::hsm_rs.io.datasets.LeftOutWarning")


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
