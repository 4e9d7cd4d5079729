"""The recipes that are unions: what they see, and how options reach their parts."""

import json

import numpy as np
import pytest
from PIL import Image

import hsm_rs
from hsm_rs import HOG, make_recipe
from hsm_rs.io.images import ImageError, View, as_view
from reference import picture

SMALL = {"n_words": 8, "max_samples": 4000, "random_state": 0}
LABELS = np.arange(24) % 2
both = pytest.mark.parametrize("recipe", ["fast", "best"])


def held_out_score(model, images):
    """Test on the last 12 of `images`, whose two classes take turns."""
    labels = np.arange(len(images)) % 2
    return model.fit(images[:-12], labels[:-12]).score(images[-12:], labels[-12:])


def parts(*arguments, **options):
    return dict(make_recipe(*arguments, **options)["encoder"].encoders)


def test_the_default_is_fast():
    assert repr(make_recipe()) == repr(make_recipe("fast"))
    assert make_recipe()["classifier"].relationship == "weighted"
    assert make_recipe("bow")["classifier"].relationship == "shared"


@both
@pytest.mark.parametrize("shape", [(32, 32), (12, 12), (20, 900), (700, 500)])
def test_colour_is_seen_at_any_size(recipe, shape):
    tints = np.array([(0.9, 0.5, 0.5), (0.5, 0.7, 0.5)], np.float32)  # of one brightness
    images = [picture(*shape, seed)[..., None] * tints[c] for seed, c in enumerate(LABELS)]
    assert held_out_score(make_recipe(recipe, **SMALL), images) == 1


@both
def test_left_is_told_from_right_unless_they_are_declared_alike(recipe):
    saw = np.arange(128) % 32 / 40
    # Enough to learn that the coarse part is the one that counts.
    images = [(saw + 0.2 * picture(128, 128, seed))[:, :: (-1) ** seed] for seed in range(52)]
    assert held_out_score(make_recipe(recipe, **SMALL), images) > 0.9
    assert held_out_score(make_recipe(recipe, symmetry="mirror", **SMALL), images) < 0.8


@both
def test_colour_does_not_upset_a_model_that_saw_only_grey(recipe, images):
    model = make_recipe(recipe, **SMALL).fit(*images)
    grey = np.array([hsm_rs.read_image(path, color=True) for path in images[0]])
    tinted = (grey * [1.0, 0.97, 1.03]).clip(0, 1)
    assert np.abs(model.decision_function(tinted) - model.decision_function(grey)).mean() < 0.1


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((4000, 3000), (256, 192)),
        ((200, 150), (200, 150)),
        ((32, 32), (128, 128)),
        ((4000, 250), (724, 45)),
        ((1, 1), (8, 8)),
    ],
)
def test_the_work_for_an_image_is_bounded(size, expected):
    assert as_view(Image.new("L", size), View(False, 256, 128)).shape[::-1] == expected


@both
def test_a_placeholder_is_refused_with_its_own_size(recipe):
    with pytest.raises(ImageError, match="1 x 1 pixels"):
        make_recipe(recipe)["encoder"].check_image(np.ones((1, 1)))


@both
def test_options_reach_the_parts(recipe):
    changed = parts(recipe, n_words=7, layout="2x2", n_components=30, color__n_words=3)
    color = changed.pop("color")
    if recipe == "fast":
        assert changed.pop("backdrop").n_words == 7
    assert {(p.n_words, p.layout, p.n_components) for p in changed.values()} == {(7, "2x2", 30)}
    assert (color.n_words, color.layout, color.n_components) == (3, "2x2", "auto")

    usual = parts(recipe)
    half = parts(recipe, max_size=usual["fine"].max_size // 2)
    for name, part in usual.items():
        assert (2 * half[name].max_size, 2 * half[name].min_size) == (part.max_size, part.min_size)
    assert parts(recipe, descriptor="color-sift")["coarse"].descriptor.color
    assert not parts(recipe)["coarse"].descriptor.color
    assert list(parts(recipe, descriptor=HOG(5))) == ["shape", *list(usual)[3:]]
    with pytest.raises(ValueError, match="no option alpha"):
        make_recipe(recipe, alpha=1)


def test_without_pixels_or_with_given_words_there_is_one_encoder():
    random = np.random.default_rng(0)
    pairs = [(random.random((30, 2)), random.normal(3 * c, 1, (30, 5))) for c in LABELS]
    assert held_out_score(make_recipe(descriptor="precomputed", **SMALL), pairs) == 1
    encoder = make_recipe(codebook=np.eye(128))["encoder"]
    assert encoder.fit_transform([picture(40, 40)]).shape == (1, 31, 128)


@pytest.mark.parametrize(
    "flags",
    [
        "--layout 1x1+2x2 --descriptor hog8",
        "--descriptor color --assignment hard",
        "--kernel hi --solver ga --coordinates 0.3",
        "--kernel linear --max-size 100",
        "--symmetry any --cv 2",
        "--hsf",
    ],
)
def test_flags_apply_to_the_default(flags, digits, hsm):
    text, messages = hsm("evaluate", digits, "--rounds", 1, "--json", "--words", 32, *flags.split())
    assert list(json.loads(text)["methods"].values())[-1]["mean"] > 45
    assert "ignoring" not in messages


def test_recipes_are_compared_on_the_same_splits(digits, hsm, tmp_path):
    flags = ["--rounds", 2, "--words", 8, "--train-per-class", 2]
    methods = json.loads(hsm("evaluate", "--recipe", "fast", "vlad", digits, "--json", *flags)[0])
    assert list(methods["methods"]) == ["fast", "vlad"]
    for name, method in methods["methods"].items():
        alone = json.loads(hsm("evaluate", "--recipe", name, digits, "--json", *flags)[0])
        assert method["scores"] == alone["methods"]["HSM"]["scores"]
        assert method["seconds"].keys() == alone["seconds"].keys() | {"fit", "predict"}
    report = tmp_path / "report.html"
    text = hsm("evaluate", digits, "--recipe", "bow", "vlad", "--report", report, *flags)[0]
    assert "vlad - bow = " in text
    assert "for an image (ms)" in report.read_text()
