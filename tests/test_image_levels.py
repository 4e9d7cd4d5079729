"""Pictures that use little of their type's range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

from hsm_rs import DenseSIFT, make_recipe
from hsm_rs.io.images import as_image, read_image


def picture(grain=(3, 3), seed=0, side=64):
    smooth = gaussian_filter(np.random.default_rng(seed).random((side, side)), grain)
    return np.rint(255 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint16)


PICTURE = picture()
NOISE = np.random.default_rng(0).normal(size=(64, 64))


@pytest.mark.parametrize("gain", [1, 4, 8, 16, 32, 64, 257])
@pytest.mark.parametrize("brightest", [255, 200])
def test_a_change_of_depth_is_undone(gain, brightest):
    shown = PICTURE * brightest // 255
    for stored in (shown * gain, np.dstack([shown * gain] * 3), Image.fromarray(shown * gain)):
        assert_allclose(as_image(stored), shown / 255, atol=0.004)


@pytest.mark.parametrize("divisor", [3, 4, 7, 16])
def test_a_very_dim_picture_is_brightened(tmp_path, divisor):
    dim = (PICTURE // divisor).astype(np.uint8)
    Image.fromarray(dim).save(tmp_path / "a.png")
    assert_allclose(read_image(tmp_path / "a.png"), dim / dim.max(), atol=1e-6)
    assert_allclose(as_image(PICTURE / 255 / 2**divisor), PICTURE / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("offset", "gain"), [(30000, 1), (30000, 16), (30000, 64), (3000, 2), (2000, 4)]
)
def test_an_offset_is_removed(offset, gain):
    assert_allclose(as_image(offset + gain * PICTURE), PICTURE / 255, atol=1e-6)


@pytest.mark.parametrize("offset", [0, 30000])
@pytest.mark.parametrize("defect", [np.s_[::13, ::11], np.s_[9:12, 20:23], np.s_[:, 17], np.s_[2]])
def test_hot_and_dead_pixels_do_not_count(defect, offset):
    for value in (0, 65535):
        stored = offset + 16 * PICTURE
        stored[defect] = value
        shown = PICTURE / 255
        shown[defect] = value / 65535
        assert_allclose(as_image(stored), shown, atol=0.03)


def test_a_hot_pixel_in_a_file_without_a_white_level(tmp_path):
    stored = np.float32(PICTURE) - 100
    stored[5, 5] = 3e38
    Image.fromarray(stored).save(tmp_path / "a.tif")
    assert_allclose(read_image(tmp_path / "a.tif")[6:], PICTURE[6:] / 255, atol=1e-6)


@pytest.mark.parametrize(
    "frame",
    [
        np.zeros((64, 64), np.uint16),
        np.full((64, 64), 1000, np.uint16),
        np.full((64, 64), 20, np.uint8),
        np.uint16(100 + 10 * NOISE),
        np.uint16(100 + 5 * NOISE + 5 * NOISE[0]),
        np.uint16(30000 + 200 * NOISE),
        np.uint8(6 + NOISE),
        np.float32(0.02 + 0.002 * NOISE),
        np.uint16(30000 + PICTURE // 128),
    ],
)
def test_a_blank_or_dark_frame_stays_so(frame):
    full_scale = 1 if frame.dtype.kind == "f" else np.iinfo(frame.dtype).max
    assert_allclose(as_image(frame), frame / full_scale, atol=1e-6)
    assert DenseSIFT().extract(frame)[1].any(axis=1).mean() < 0.01


def test_ordinary_pictures_are_only_divided():
    moon = PICTURE // 32
    moon[30:36, 30:36] = 250
    for shown in (PICTURE, PICTURE // 2, moon):
        assert_array_equal(as_image(np.uint8(shown)), np.float32(shown) / 255)
        assert_array_equal(as_image(shown * 257), np.float32(shown * 257) / 65535)
    fog = np.uint8(120 + PICTURE // 16)
    assert_array_equal(as_image(fog), np.float32(fog) / 255)


def test_points_of_light_keep_their_depth():
    stars = np.zeros((64, 64), np.uint16)
    stars[::9, ::7] = 4095
    assert_array_equal(as_image(stars), stars / 4095)


def test_reading_twice_changes_nothing():
    for stored in (16 * PICTURE, 30000 + PICTURE, np.uint8(PICTURE // 20)):
        pixels = as_image(stored)
        assert_array_equal(as_image(pixels), pixels)


def test_nan_and_masked_pixels_are_white():
    holes = np.zeros(PICTURE.shape, bool)
    holes[:8, :8] = True
    shown = np.where(holes, 1, PICTURE / 255)
    assert_allclose(as_image(np.where(holes, np.nan, PICTURE / 4080)), shown, atol=1e-6)
    for stored in (np.uint8(PICTURE), 16 * PICTURE, PICTURE / 255):
        assert_allclose(as_image(np.ma.array(stored, mask=holes)), shown, atol=0.004)


def test_a_model_of_one_depth_predicts_the_others():
    labels = [0, 1] * 8
    pictures = [picture([(4, 2), (2, 4)][label], seed, 48) for seed, label in enumerate(labels)]
    model = make_recipe("bow", n_words=20, random_state=0, n_jobs=1)
    model.fit([16 * shown for shown in pictures[:8]], labels[:8])
    for convert in (np.uint8, lambda a: 4 * a, lambda a: 30000 + a, lambda a: np.uint8(a // 8)):
        assert list(model.predict([convert(shown) for shown in pictures[8:]])) == labels[8:]
