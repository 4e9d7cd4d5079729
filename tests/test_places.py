"""`evidence` and `locate`, from Python and from the command line."""

import json
from functools import cache

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.pipeline import make_pipeline

import hsm_rs
from hsm_rs import evidence, locate, make_recipe, suppress_overlaps
from hsm_rs._encoding.symmetry import turned_back, turns
from hsm_rs._places import canvas
from hsm_rs.io.images import as_image
from running import table

SIDE = 64
NAMES = ["across", "down", "spots"]
SMALL = {"n_words": 8, "max_iter": 4, "max_samples": 4000, "random_state": 0}


def texture(label, seed):
    """Stripes either way, or spots, in a noisy colour that says nothing of the class."""
    random = np.random.default_rng([label, seed])
    down, across = np.sin(np.indices((SIDE, SIDE)) * random.uniform(0.6, 0.9) + random.random())
    pattern = [down, across, down * across][label][..., None]
    noisy = (
        0.5 + 0.25 * pattern * random.uniform(0.7, 1, 3) + random.normal(0, 0.04, (SIDE, SIDE, 3))
    )
    return np.rint(255 * noisy.clip(0, 1)).astype(np.uint8)


def mosaic(labels):
    rows = [
        [texture(label, 100 + i + 9 * j) for i, label in enumerate(row)]
        for j, row in enumerate(labels)
    ]
    return np.vstack([np.hstack(row) for row in rows])


def fit(model, classes=3, labels=None):
    y = np.arange(8 * classes) % classes
    images = [texture(label, seed) for seed, label in enumerate(y)]
    return model.fit(images, np.array(NAMES)[y] if labels is None else labels(y))


@cache
def trained(name, **options):
    return fit(make_recipe(name, **SMALL | options))


def quarters(heat):
    return heat.reshape(2, SIDE, 2, SIDE).sum(axis=(1, 3))


RECIPES = [
    *((name, {}) for name in ("fast", "best", "bow", "sparse-ssh", "fisher", "vlad")),
    ("fisher", {"hsf": True}),
    ("sparse-ssh", {"pooling": "bof+ssh", "ssh_grid": 2}),
    ("bow", {"descriptor": "hog8"}),
]


@pytest.mark.parametrize(("name", "options"), RECIPES, ids=str)
def test_evidence_adds_up_and_points_at_the_class(name, options):
    model = trained(name, **options)
    image = mosaic([[0, 1], [0, 0]])
    scores = model.decision_function([image])[0]
    maps = [evidence(model, image, label) for label in NAMES]
    assert maps[0].shape == image.shape[:2]
    assert_allclose([heat.sum() for heat in maps], scores, atol=1e-4)
    assert quarters(maps[1]).argmax() == quarters(maps[0]).argmin() == 1
    assert_array_equal(evidence(model, image), maps[scores.argmax()])


@pytest.mark.parametrize(
    "options",
    [{"solver": "exact", "kernel": "hi"}, {"solver": "ga"}, {"relationship": "per_class"}],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_terms_of_every_classifier(options, classes):
    random = np.random.default_rng(0)
    X = random.random((40, 3, 6))
    model = hsm_rs.HSMClassifier(**options).fit(X, np.arange(40) % classes)
    new = random.random((4, 3, 6))
    scores = model.decision_function(new)
    first = -scores if classes == 2 else scores[:, 0]
    sums = np.array([model._terms(image[None], 0)[0].sum() for image in new])
    assert_allclose(sums - sums[0], first - first[0], atol=0.02)


@pytest.mark.parametrize("symmetry", ["mirror", "any"])
def test_evidence_turns_with_the_image(symmetry):
    model = trained("bow", symmetry=symmetry)
    image = mosaic([[0, 2, 0], [0, 0, 0]])[:, 20:]
    maps = [evidence(model, turned, "spots") for turned in turns(image, symmetry)]
    for heat in turned_back(maps, symmetry):
        assert_allclose(heat, maps[0], atol=0.02 * np.abs(maps[0]).max())


class Rows(hsm_rs.Descriptor):
    def describe(self, pixels):
        places = np.indices((4, 4)).reshape(2, -1).T * np.array(pixels.shape) // 4 + 4
        return places[:, ::-1] / pixels.shape[::-1], [pixels[y, x : x + 8] for y, x in places]


def test_a_descriptor_of_your_own():
    model = fit(make_pipeline(hsm_rs.VLAD(3, descriptor=Rows()), hsm_rs.HSMClassifier("linear")), 2)
    image = mosaic([[0, 1], [0, 0]])
    assert evidence(model, image, "down").sum() == pytest.approx(
        model.decision_function([image])[0]
    )
    boxes, scores = locate(model, image, stride=32)
    assert_allclose(scores[2], model.decision_function([image[:64, 64:]]) * [-1, 1], atol=1e-5)
    assert len(boxes) == 9


@pytest.mark.parametrize(("name", "options"), RECIPES, ids=str)
def test_locate_finds_each_tile(name, options):
    model = trained(name, **options)
    labels = [[0, 1, 2], [2, 0, 1]]
    image = mosaic(labels)
    boxes, scores = locate(model, image)
    assert boxes.shape == (9 * 17, 4) and boxes[1].tolist() == [8, 0, 72, 64]
    on_a_tile = ~(boxes % SIDE).any(axis=1)
    assert scores[on_a_tile].argmax(axis=1).tolist() == np.ravel(labels).tolist()
    crops = [image[top:bottom, left:right] for left, top, right, bottom in boxes[::7]]
    assert np.corrcoef(scores[::7].ravel(), model.decision_function(crops).ravel())[0, 1] > 0.95


def test_windows_of_other_sizes_are_scaled_to_the_training_images():
    model = trained("bow")
    image = Image.fromarray(mosaic([[0, 1, 2]]))
    large = image.resize((3 * 192, 192), Image.Resampling.BICUBIC)
    boxes, scores = locate(model, large, window=[192, (96, 190)], stride=64)
    assert len(boxes) == 7 + 2 * 9 and boxes[-1].tolist() == [480, 2, 576, 192]
    assert_allclose(scores[:7:3], locate(model, image, stride=64)[1], atol=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 500}, "does not fit in 64 x 64"),
        ({"window": [(60, 1)]}, "too narrow"),
        ({"window": [(1, 2, 3)]}, "window must be"),
        ({"window": 32.5}, "window must be"),
        ({"window": []}, "is empty"),
        ({"stride": 0}, "stride must be"),
    ],
)
def test_bad_windows(options, message):
    with pytest.raises(ValueError, match=message):
        locate(trained("sparse-ssh"), texture(0, 0), **options)


def test_bad_models_and_labels():
    with pytest.raises(ValueError, match="across, down, spots; got 'up'"):
        evidence(trained("bow"), texture(0, 0), "up")
    with pytest.raises(ValueError, match="no trained classifier"):
        evidence(make_recipe(), texture(0, 0))
    with pytest.raises(ValueError, match="trained on features"):
        locate(trained("bow")[1:], texture(0, 0))


def test_suppression_is_the_greedy_one():
    random = np.random.default_rng(0)
    corners = random.integers(100, size=(200, 2))
    boxes = np.c_[corners, corners + random.integers(5, 30, (200, 2))]
    values = random.random(200)
    low, high = (
        np.maximum(boxes[:, None, :2], boxes[:, :2]),
        np.minimum(boxes[:, None, 2:], boxes[:, 2:]),
    )
    common = (high - low).clip(0).prod(axis=2)
    overlaps = common / (common.diagonal() + common.diagonal()[:, None] - common)
    kept = []
    for i in np.argsort(-values):
        kept += [i] * bool((overlaps[i, kept] <= 0.2).all())
    assert suppress_overlaps(boxes, values, 0.2).tolist() == kept
    assert not len(suppress_overlaps(np.zeros((0, 4)), []))


@pytest.mark.parametrize("kind", ["turned", "dim", "12 bits", "floats", "transparent"])
def test_a_large_picture_is_read_as_a_small_one(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(canvas, "_STRIP", 6000)
    pixels = mosaic([[0, 1], [2, 0]])[:100]
    pixels[50:] //= 5  # on their own, these strips would be brightened
    source = tmp_path / "image"
    if kind == "12 bits":
        tifffile.imwrite(source, 16 * pixels.astype(np.uint16))
    elif kind == "floats":
        source = pixels / 255
    else:
        exif = Image.Exif()
        exif[0x0112] = 6 if kind == "turned" else 1
        pixels = pixels // 4 if kind == "dim" else pixels
        pixels = np.dstack([pixels, pixels[..., 0]]) if kind == "transparent" else pixels
        Image.fromarray(pixels).save(source, "png", exif=exif)
    read = canvas.Canvas.read(source)
    assert_allclose(read.pixels(read.image, True), as_image(source, color=True), atol=0.02)


def test_the_commands(hsm, here):
    hsm_rs.save(trained("fast"), "model.hsm")
    Image.fromarray(mosaic([[0, 1], [2, 0]])).save("mosaic.png")
    out, _ = hsm("explain", "model.hsm", "mosaic.png", "-o", "why.png", "--label", "down")
    score = trained("fast").decision_function(["mosaic.png"])[0, 1]
    assert out.startswith(f"down: score {score:+.3f}, probability") and Image.open("why.png").width

    def rows(*flags):
        return table(hsm("locate", "model.hsm", "mosaic.png", *flags)[0])

    assert len(rows()) == 81 and len(rows("--window", 64, "128x64", "--stride", 64)) == 6
    kept = rows("--suppress", "--map", "map.png")
    assert {row["label"] for row in kept} == set(NAMES) and len(kept) <= 5
    assert list(kept[0]) == ["x0", "y0", "x1", "y1", "label", "score", "confidence"]
    assert Image.open("map.png").width
    (spots,) = rows("--label", "spots", "--suppress", "--min-confidence", 0.6)
    assert int(spots["x0"]) <= 8 and int(spots["y0"]) >= 56
    assert rows("--min-confidence", 1) == []
    assert hsm("locate", "model.hsm", "mosaic.png", "--min-confidence", 1, "--json")[0] == "[]\n"
    record = json.loads(hsm("locate", "model.hsm", "mosaic.png", "--scores", "--json")[0])[0]
    assert record["score"] == record["scores"]["across"] and record["x1"] == 64

    assert (
        "also an input"
        in hsm("explain", "model.hsm", "mosaic.png", "-o", "mosaic.png", status=1)[1]
    )
    assert (
        "also an input"
        in hsm("locate", "model.hsm", "mosaic.png", "--map", "mosaic.png", status=1)[1]
    )
    assert (
        "--window of 900" in hsm("locate", "model.hsm", "mosaic.png", "--window", 900, status=1)[1]
    )
    assert "no format" in hsm("explain", "model.hsm", "mosaic.png", "-o", "why.txt", status=1)[1]


def test_tags_are_explained_and_located(hsm, here):
    model = fit(make_recipe("bow", **SMALL), labels=lambda y: np.c_[y == 0, y > 0, y == 2])
    model[-1].label_names_ = ["a", "b", "$c$"]
    image = mosaic([[0, 0], [0, 2]])
    assert quarters(evidence(model, image, "$c$")).argmax() == 3
    hsm_rs.save(model, "model.hsm")
    Image.fromarray(image).save("mosaic.png")
    out, _ = hsm(
        "locate", "model.hsm", "mosaic.png", "--label", "$c$", "--stride", 64, "--map", "m.svg"
    )
    assert [line.split(",")[:5] for line in out.splitlines()[1:]] == [
        ["64", "64", "128", "128", "$c$"]
    ]
