import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reference
from hsm_rs import HOG, BagOfWords, ColorStats, DenseSIFT, FisherVector, make_recipe, read_image
from hsm_rs._encoding.symmetry import turns


def coloured(height, width, seed=0):
    return np.dstack([reference.picture(height, width, 3 * seed + c) for c in range(3)])


def sift_and_direction(image):
    positions, values = reference.sift(image, 4, 4, True)
    angles = np.arange(128) % 8 * np.pi / 4
    return positions, values, values @ np.cos(angles), values @ np.sin(angles)


def colour_and_direction(image):
    positions = ColorStats(4, [4]).extract(image)[0]
    values = reference.color_stats(image, 4, 4)
    return positions, values, values[:, 0:8:2] @ [-1, 1, -1, 1], values[:, 0:8:2] @ [-1, -1, 1, 1]


@pytest.mark.parametrize("symmetry", ["mirror", "any"])
@pytest.mark.parametrize(
    ("descriptor", "naive", "image"),
    [  # the patches fill these images exactly, so each turn has the same ones
        (DenseSIFT(4, [4]), sift_and_direction, reference.picture(45, 205)),
        (ColorStats(4, [4]), colour_and_direction, coloured(44, 204)),
    ],
)
def test_each_patch_is_described_in_the_turn_that_points_it_right(
    descriptor, naive, image, symmetry
):
    expected = []
    for turned in turns(image, symmetry):
        positions, values, across, down = naive(turned)
        is_standard = across > 0 if symmetry == "mirror" else (across > down) & (down > 0)
        expected.append(np.c_[positions, values][is_standard])
    expected = np.vstack(expected)
    actual = np.hstack(descriptor._describe(image.astype(np.float32), symmetry))
    assert actual.shape == expected.shape
    distances = np.abs(actual[:, None] - expected).max(axis=2)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 2e-3


@pytest.mark.parametrize("symmetry", ["mirror", "any"])
@pytest.mark.parametrize("descriptor", ["sift", "color-sift", "color", HOG(6)])
@pytest.mark.parametrize("kind", [BagOfWords, FisherVector])
def test_turned_images_have_the_same_features(kind, descriptor, symmetry):
    image = coloured(50, 67)
    image[:20, :30] = 0.5  # flat patches have no direction
    encoder = kind(6, descriptor=descriptor, symmetry=symmetry, max_iter=3, random_state=0)
    encoder.fit([coloured(50, 60, seed) for seed in (1, 2)])
    X = encoder.transform([*turns(image, symmetry), image[::-1]])
    assert_allclose(X[:-1], np.broadcast_to(X[0], X[:-1].shape), atol=2e-3)
    assert np.allclose(X[-1], X[0], atol=2e-3) == (symmetry == "any")


@pytest.mark.parametrize("recipe", ["fast", "best", "bow"])
def test_a_model_for_any_turn_labels_turned_images_alike(recipe, images):
    pictures = [read_image(path) for path in images[0]]
    model = make_recipe(recipe, symmetry="any", n_words=16, max_samples=5000, random_state=0)
    model.fit(pictures, images[1])
    turned = [np.rot90(picture) for picture in pictures]
    assert_array_equal(model.predict(turned), model.predict(pictures))
    assert model.score(turned, images[1]) > 0.9


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match="symmetry must be one of"):
        make_recipe(symmetry="turn")
    with pytest.raises(ValueError, match="symmetry needs images"):
        BagOfWords(2, descriptor="precomputed", symmetry="any").fit([(np.zeros((3, 2)), np.eye(3))])
