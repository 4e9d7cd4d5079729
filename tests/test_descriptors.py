import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hsm_rs
import reference
from hsm_rs import HOG, ColorStats, DenseSIFT, Layout, pool_regions
from reference import picture


@pytest.mark.parametrize(
    ("step", "size"), [(4, 2), (4, 3), (1, 1), (6, 4), (4, 8), (9, 6), (40, 5)]
)
@pytest.mark.parametrize("root", [False, True])
def test_sift(step, size, root):
    image = picture(53, 70)
    image[:20, :25] = 0.5
    positions, descriptors = DenseSIFT(step, [size], root=root).extract(image)
    expected = reference.sift(image, step, size, root)
    assert_allclose(positions, expected[0], atol=1e-6)
    assert_allclose(descriptors ** (1 + root), expected[1] ** (1 + root), atol=1e-4)


def test_sift_keeps_the_scales_that_fit():
    image = picture(20, 64)
    parts = [DenseSIFT(sizes=[size]).extract(image)[1] for size in (2, 3, 5)]
    assert_array_equal(DenseSIFT().extract(image)[1], np.vstack(parts))
    with pytest.raises(ValueError, match=r"64 x 6 pixels.* at least 7 x 7"):
        DenseSIFT().extract(image[:6])


def test_colour_sift_describes_opponent_channels():
    red, green, blue = (picture(30, 30, seed) for seed in range(3))
    _, descriptors = DenseSIFT(4, [4], root=False, color=True).extract(
        np.dstack([red, green, blue])
    )
    channels = [(red + green + blue) / 3, (red - green) / 2, (red + green - 2 * blue) / 4]
    assert_allclose(
        descriptors, np.hstack([reference.sift(c, 4, 4, False)[1] for c in channels]), atol=1e-4
    )
    assert not DenseSIFT(color=True).extract(red)[1][:, 128:].any()


@pytest.mark.parametrize(
    ("cell", "block", "orientations"), [(8, 2, 9), (6, 2, 9), (4, 3, 8), (5, 1, 1)]
)
def test_hog(cell, block, orientations):
    for image in (picture(45, 67), np.kron(np.eye(5), np.ones((7, 7)))):
        descriptors = HOG(cell, block_size=block, orientations=orientations).extract(image)[1]
        assert_allclose(descriptors, reference.hog(image, cell, block, orientations), atol=1e-5)


@pytest.mark.parametrize("descriptor", [DenseSIFT(contrast_threshold=0), HOG()])
def test_a_constant_image_has_zero_descriptors(descriptor):
    assert not descriptor.extract(np.full((40, 40), 0.7))[1].any()


def test_layouts():
    boxes = Layout("hsm31").boxes * 8
    assert_array_equal(
        boxes[[0, 2, 5, 6, 21, 22, 30]],
        [
            [0, 0, 8, 8],
            [4, 0, 8, 4],
            [2, 2, 6, 6],
            [0, 0, 2, 2],
            [6, 6, 8, 8],
            [1, 1, 3, 3],
            [5, 5, 7, 7],
        ],
    )
    assert_allclose(Layout("1x1+2x2+3x1").boxes[6], [0, 1 / 3, 1, 2 / 3])
    assert_allclose(
        Layout("1x1+1x2").overlap(), [[1, 0.5**0.5, 0.5**0.5], [0.5**0.5, 1, 0], [0.5**0.5, 0, 1]]
    )
    for bad in ("2x", "0x2", "100x100", [[0, 0, 2, 1]], [[0.5, 0, 0.5, 1]], []):
        with pytest.raises(ValueError, match=r"layout|box"):
            Layout(bad)


def test_pool_regions_weighs_by_area():
    maps = np.random.default_rng(0).normal(size=(2, 3, 7, 5))
    fine = maps.repeat(2, axis=2).repeat(2, axis=3).reshape(2, 3, 2, 7, 2, 5)
    for pooling, reduce in [("mean", np.mean), ("max", np.max)]:
        expected = reduce(fine, axis=(3, 5)).reshape(2, 3, 4).swapaxes(1, 2)
        assert_allclose(
            pool_regions(maps, "2x2", channel_axis=1, pooling=pooling), expected, atol=1e-6
        )
        assert_allclose(
            pool_regions(np.moveaxis(maps, 1, 3), "2x2", channel_axis=-1, pooling=pooling),
            expected,
            atol=1e-6,
        )


@given(st.integers(24, 90), st.integers(24, 150), st.integers(1, 9), st.integers(1, 12))
def test_color_stats_equal_the_reference(height, width, step, size):
    image = np.dstack([reference.picture(height, width, seed) for seed in range(3)])
    image[: height // 2, : width // 2] = (0.9, 0.7, 0.3)  # flat and bright, where sums would cancel
    positions, actual = ColorStats(step, [size, 99]).extract(image)
    assert_allclose(actual, reference.color_stats(image, step, size), atol=2e-4)
    assert_allclose(positions[0], [size / width, size / height], rtol=1e-6)


@pytest.mark.parametrize(
    ("recipe", "words"), [("bow", 8), ("sparse-ssh", 8), ("fisher", 1), ("vlad", 1)]
)
def test_every_encoder_sees_colour(recipe, words, tmp_path):
    labels = np.arange(24) % 2
    tints = np.array([(0.9, 0.5, 0.5), (0.5, 0.7, 0.5)], np.float32)  # of one brightness
    images = [
        reference.picture(48, 48, seed)[..., None] * tints[c] for seed, c in enumerate(labels)
    ]
    model = hsm_rs.make_recipe(recipe, descriptor="color", n_words=words, random_state=0)
    hsm_rs.save(model.fit(images[:12], labels[:12]), tmp_path / "model.hsm")
    assert hsm_rs.load(tmp_path / "model.hsm").score(images[12:], labels[12:]) == 1
