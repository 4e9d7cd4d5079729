"""Every published table, on miniature folders in each data set's own layout."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Three grains of texture, which every method should tell apart with a dozen words."""
    folder, random = tmp_path_factory.mktemp("textures"), np.random.default_rng(0)
    for number in range(48):
        grain = [(4, 1), (1, 4), (1.5, 1.5)][number // 16]
        noise = ndimage.gaussian_filter(random.normal(size=(72, 72)), grain)
        pixels = 255 * (noise - noise.min()) / np.ptp(noise)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number:02}.png")
    return sorted(folder.iterdir()), [str(number // 16) for number in range(48)]


def copy(images, name_of):
    """Save each image as a JPEG at `name_of(class, number)`."""
    for number, (path, label) in enumerate(zip(*images, strict=True)):
        target = name_of(label, number)
        target.parent.mkdir(parents=True, exist_ok=True)
        Image.open(path).save(target, "JPEG")


def class_folders(inner):
    return lambda root, images: copy(
        images, lambda label, i: root / inner / f"00{label}.digit" / f"{i}.jpg"
    )


def indoor67(root, images):
    copy(images, lambda label, i: root / "Images" / label / f"{i}.jpg")
    names = [f"{label}/{i}.jpg" for i, label in enumerate(images[1])]
    (root / "TrainImages.txt").write_text("\n".join(names[::2]))
    (root / "TestImages.txt").write_text("\n".join(names[1::2]))


def sun397(root, images):
    copy(images, lambda label, i: root / "d" / "digit" / label / f"sun_{i}.jpg")
    (root / "ClassName.txt").write_text("/d/digit/0\n/d/digit/1\n/d/digit/2\n")


def voc2007(root, images):
    copy(images, lambda label, i: root / "JPEGImages" / f"{i}.jpg")
    (lists := root / "ImageSets" / "Main").mkdir(parents=True)
    for first, part in enumerate(["trainval", "test"]):
        numbers = range(first, 48, 2)
        (lists / f"{part}.txt").write_text("".join(f"{i}\n" for i in numbers))
        for c, name in enumerate(["aeroplane", "bicycle", "bird"]):
            flags = (f"{i} {0 if i == 1 else 1 if i // 16 == c else -1}\n" for i in numbers)
            (lists / f"{name}_{part}.txt").write_text("".join(flags))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "write", "tables", "first"),
    [
        ("scene15", class_folders("."), "II III VI VII", 85.51),
        ("indoor67", indoor67, "IV VI VII", 53.98),
        ("sun397", sun397, "V VI VII", 35.89),
        ("voc2007", voc2007, "VIII IX X", 54.40),
        ("caltech101", class_folders("101_ObjectCategories"), "descriptors K comparison D", 51.5),
        ("caltech256", class_folders("256_ObjectCategories"), "comparison", 33.0),
    ],
)
def test_every_table_runs(name, write, tables, first, images, hsm, tmp_path):
    write(tmp_path, images)
    sizes = [] if name == "voc2007" else ["--train-per-class", 10]
    rows = json.loads(
        hsm("reproduce", name, tmp_path, "--rounds", 1, "--words", 12, "--json", *sizes)[0]
    )
    assert {row["table"] for row in rows} == set(tables.split())
    assert rows[0]["published"] == first
    assert [row["method"] for row in rows if row["mean"] < 80] == []  # chance is 33


def test_one_table_as_text(digits, hsm):
    lines = hsm(
        "reproduce", "scene15", digits, "--tables", "vii", "--train-per-class", 8, "--words", 4
    )[0].splitlines()
    assert [line.split()[:5] for line in lines] == [
        ["Table", "Method", "Published", "(%)", "Ours"],
        ["VII", "FV", "with", "AUG", "87.23"],
    ]
