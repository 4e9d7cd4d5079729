"""An index of image files: searching it, changing it, and finding copies in it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import ndimage

import hsm_rs
from running import table

pytestmark = pytest.mark.usefixtures("here")
SMALL = ["--recipe", "bow", "--words", 30]


def photograph(seed):
    """Shapes of several sizes under a horizon that all of them share."""
    noise = np.random.default_rng(seed).normal(size=(150, 200))
    shapes = sum(size * ndimage.gaussian_filter(noise, size) for size in (3, 12))
    return Image.fromarray((90 * shapes + 90 + 70 * (np.arange(150) < 50)[:, None]).clip(0, 255))


@pytest.fixture
def photos(here):
    Path("photos").mkdir()
    for seed in range(24):
        photograph(seed).convert("L").save(f"photos/{seed:02}.png")
    return Path("photos")


def best_matches(hsm, *queries):
    return [row["match"] for row in table(hsm("search", "index.hsm", *queries, "-k", 1)[0])]


@pytest.mark.parametrize("kind", [[], ["--exact"], ["--components", 8]], ids=str)
def test_an_index_grows_and_shrinks(kind, photos, hsm):
    Path("new").mkdir()
    new = [str(shutil.move(photos / name, "new")) for name in ("00.png", "01.png")]
    _, said = hsm("search", photos, "new", "-o", "index.hsm", *SMALL, *kind)
    assert "not added" in said
    assert not set(best_matches(hsm, "new")) & set(new)
    assert "added 2 images" in hsm("add", "index.hsm", "new")[1]
    assert best_matches(hsm, "new") == new
    assert "added 0 images" in hsm("add", "index.hsm", Path(new[0]).absolute())[1]

    assert "Nothing was removed" in hsm("remove", "index.hsm", new[0], "none.png", status=1)[1]
    assert "holds 23 images" in hsm("remove", "index.hsm", new[1])[1]
    assert "holds 1 image" in hsm("remove", "index.hsm", photos)[1]
    assert Path(best_matches(hsm, new[1])[0]).samefile(new[0])
    assert {path.name for path in Path().glob("[!.]*")} == {"photos", "new", "index.hsm"}


def test_a_failed_add_leaves_the_index(photos, hsm):
    hsm("search", photos, "-o", "index.hsm", *SMALL)
    before = Path("index.hsm").read_bytes()
    Path("broken.jpg").write_bytes(b"not an image")
    assert "broken.jpg" in hsm("add", "index.hsm", photos, "broken.jpg", status=1)[1]
    assert Path("index.hsm").read_bytes() == before


def test_python_searches_a_saved_index_by_image(photos, hsm):
    hsm("search", photos, "-o", "index.hsm", *SMALL, "--components", 8)
    model = hsm_rs.load("index.hsm")
    found = hsm_rs.search_images(model, ["photos/03.png", Image.open("photos/05.png")], k=2)
    assert [match[:3] for match in found[::2]] == [
        ("photos/03.png", 1, "photos/03.png"),
        (1, 1, "photos/05.png"),
    ]
    printed = json.loads(hsm("search", "index.hsm", "photos/03.png", "-k", 2, "--json")[0])
    assert printed == [match._asdict() for match in found[:2]]
    assert hsm_rs.remove_images(model, ["photos/03.png"]) == 1
    assert hsm_rs.add_images(model, [Image.open("photos/03.png")]) == 1
    assert hsm_rs.search_images(model, ["photos/03.png"], k=1)[0].match == "24"


@pytest.mark.parametrize("symmetry", ["none", "mirror"])
def test_copies_are_grouped_and_nothing_else(symmetry, photos, hsm):
    first, second, third = (Image.open(f"photos/0{i}.png") for i in range(3))
    first.resize((100, 75)).save("photos/00-half.jpg")
    first.crop((8, 3, 196, 144)).save("photos/00-cropped.jpg", quality=40)
    second.save("photos/01-rough.jpg", quality=15)
    ImageOps.mirror(third).save("photos/02-mirrored.jpg")
    hsm("search", photos, "-o", "index.hsm", *SMALL, "--symmetry", symmetry)
    groups = [group["images"] for group in json.loads(hsm("duplicates", "index.hsm", "--json")[0])]
    names = [[Path(name).stem for name in group] for group in groups]
    assert names[0] == ["00", "00-cropped", "00-half"]
    mirrored = [["02", "02-mirrored"]] * (symmetry == "mirror")
    assert [sorted(group) for group in names[1:]] == [["01", "01-rough"], *mirrored]

    Path("photos/01.png").unlink()
    assert len(hsm_rs.find_duplicates(hsm_rs.load("index.hsm"))) == len(groups) - 1


def test_without_pictures_only_equal_features_are_copies():
    X = np.random.default_rng(0).random((50, 2, 30))
    X[10:25] = X[3]
    for components in (None, 16):
        index = hsm_rs.HSMIndex(n_components=components).fit(X)
        assert hsm_rs.find_duplicates(index) == [[3, *range(10, 25)]]


def test_a_sheet_holds_its_pictures_and_names_stay_text(photos, hsm):
    shutil.copy("photos/00.png", "photos/<b>&.png")
    hsm("duplicates", photos, *SMALL, "--sheet", "groups.html")
    hsm("search", photos, "photos/00.png", *SMALL, "-k", 3, "--sheet", "found.html")
    for name, count in {"groups.html": 2, "found.html": 4}.items():
        page = Path(name).read_text("utf-8")
        assert page.count('src="data:image/') == count
        assert "&lt;b&gt;&amp;.png" in page
        assert "<b>&" not in page
    hsm("duplicates", photos, *SMALL, "--sheet", "photos/00.png", status=1)
