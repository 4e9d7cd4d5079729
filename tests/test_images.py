import struct
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from hsm_rs.io.images import ImageError, as_image, decode_image, original_size, read_image

RGB = np.random.default_rng(0).integers(0, 256, (24, 36, 3), dtype=np.uint8)
DEEP = np.array([[0, 256, 32768, 65535]], dtype=np.uint16)


def saved(image, path, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize("max_size", [None, 20])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp"])
def test_path_pil_image_and_array_agree(tmp_path, suffix, color, max_size):
    path = saved(RGB, tmp_path / f"a.{suffix}")
    pixels = read_image(path, color=color, max_size=max_size)
    assert pixels.dtype == np.float32 and pixels.flags.c_contiguous
    assert pixels.shape == ((13, 20) if max_size else (24, 36)) + (3,) * color
    with Image.open(path) as image:
        for source in (str(path), image, np.asarray(image)):
            assert_array_equal(as_image(source, color=color, max_size=max_size), pixels)
        assert (image.size, image.mode) == ((36, 24), "RGB")


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey(tmp_path, suffix):
    path = saved(DEEP, tmp_path / f"a.{suffix}")
    assert_allclose(read_image(path), DEEP / 65535, atol=1e-7)
    assert_allclose(read_image(path, color=True), np.dstack([DEEP / 65535] * 3), atol=1e-7)


def test_pgm_is_scaled_by_its_own_white_level(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 1000\n" + struct.pack(">2H", 100, 500))
    assert_allclose(read_image(tmp_path / "a.pgm"), [[0.1, 0.5]], atol=1e-4)


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (np.float32([[0.25, 0.5]]), [[0.25, 0.5]]),
        (np.float32([[-10, 0, 30]]), [[0, 0.25, 1]]),
        (np.int32([[0, 50_000, 100_000]]), [[0, 0.5, 1]]),
    ],
)
def test_float_and_32_bit_tiff(tmp_path, stored, shown):
    assert_allclose(read_image(saved(stored, tmp_path / "a.tif")), shown)


@pytest.mark.parametrize(
    ("mode", "value", "suffix", "shown"),
    [
        ("1", 1, "png", (1, 1, 1)),
        ("CMYK", (0, 255, 255, 0), "jpg", (1, 0, 0)),
        ("CMYK", (0, 0, 0, 255), "tif", (0, 0, 0)),
        ("P", (0, 0, 255), "gif", (0, 0, 1)),
        ("RGBA", (0, 0, 0, 0), "png", (1, 1, 1)),
        ("RGBA", (255, 0, 0, 51), "png", (1, 0.8, 0.8)),
        ("LA", (0, 51), "png", (0.8, 0.8, 0.8)),
    ],
)
def test_modes_look_as_in_a_viewer(tmp_path, mode, value, suffix, shown):
    path = saved(Image.new(mode, (8, 8), value), tmp_path / f"a.{suffix}")
    assert_allclose(read_image(path, color=True)[0, 0], shown, atol=0.01)
    assert_allclose(read_image(path), np.dot(shown, [0.299, 0.587, 0.114]), atol=0.01)


@pytest.mark.parametrize("mode", ["P", "L", "I;16"])
def test_a_transparent_colour_is_white(tmp_path, mode):
    path = saved(Image.new(mode, (4, 4), 0), tmp_path / "a.png", transparency=0)
    assert_array_equal(read_image(path), 1)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(RGB, tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as image:
        upright = np.asarray(ImageOps.exif_transpose(image)) / 255
        assert_allclose(as_image(image, color=True), upright, atol=1e-7)
    assert_allclose(read_image(path, color=True), upright, atol=1e-7)
    assert read_image(path, max_size=18).shape == ((12, 18) if orientation < 5 else (18, 12))


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_original_size_is_upright_and_unscaled(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(np.zeros((3, 2000), np.uint8), tmp_path / f"a.{suffix}", exif=exif)
    with Image.open(path) as image:
        assert original_size(path) == original_size(image) == (3, 2000)
    assert original_size(RGB) == (36, 24)


def test_bytes_decode_as_their_file(tmp_path):
    path = saved(RGB, tmp_path / "a.jpg")
    pixels = decode_image(path.read_bytes(), "a.jpg", color=True, max_size=10)
    assert_array_equal(pixels, read_image(path, color=True, max_size=10))


def test_content_decides_the_format(tmp_path):
    path = saved(RGB, tmp_path / "a.jpg", format="PNG")
    assert_allclose(read_image(path, color=True), RGB / 255, atol=1e-7)


def test_a_large_jpeg_is_scaled_down(tmp_path):
    ramp = np.tile(np.linspace(0, 255, 3000).astype(np.uint8), (2000, 1))
    pixels = read_image(saved(np.dstack([ramp] * 3), tmp_path / "a.jpg"))
    assert_allclose(pixels, np.tile(np.linspace(0, 1, 640), (427, 1)), atol=0.015)


def test_200_megapixels_pass_without_a_warning(tmp_path):
    data = bytearray(saved(Image.new("L", (8, 8), 128), tmp_path / "a.jpg").read_bytes())
    # The decoder fills the missing blocks with mid grey, so a small file will do.
    struct.pack_into(">2H", data, data.index(b"\xff\xc0") + 5, 12240, 16320)
    (tmp_path / "a.jpg").write_bytes(data)
    limit = Image.MAX_IMAGE_PIXELS
    with warnings.catch_warnings(action="error"):
        assert read_image(tmp_path / "a.jpg").shape == (480, 640)
    assert limit == Image.MAX_IMAGE_PIXELS


def test_pixel_limit(tmp_path):
    data = bytearray(saved(RGB, tmp_path / "huge.png").read_bytes())
    struct.pack_into(">2I", data, 16, 20_000, 20_000)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(ImageError, match=r"huge\.png.*20000 x 20000.*300,000,000"):
        read_image(tmp_path / "huge.png")


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "gif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.8])
def test_a_truncated_file_is_named(tmp_path, suffix, share):
    path = saved(RGB, tmp_path / f"cut.{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ImageError, match=f"cut.{suffix}.*damaged"):
        read_image(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        read_image(tmp_path / "gone.png")


def test_threads_read_the_same_pixels(tmp_path):
    path = saved(RGB, tmp_path / "a.jpg")
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(read_image, [path] * 32)), [read_image(path)] * 32)


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize("channels", [0, [0], [0, 1, 2], [0, 1, 2, 0]])
@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a / 255,
        lambda a: (a / 255).astype(np.float16),
        lambda a: np.asfortranarray(a / np.float32(255)),
        lambda a: (a.astype(np.uint16) * 257).astype(">u2"),
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.tolist(),
    ],
)
def test_arrays_of_any_type_and_layout(convert, channels, color):
    array = convert(RGB[..., channels])
    before = np.copy(array)
    pixels = as_image(array, color=color)
    assert pixels.dtype == np.float32 and pixels.flags.c_contiguous and pixels.flags.writeable
    assert_allclose(pixels, as_image(RGB[..., channels], color=color), atol=0.005)
    assert_array_equal(array, before)


def test_masks_rounding_and_overshoot():
    assert_array_equal(as_image(np.array([[True, False]])), [[1, 0]])
    assert_array_equal(as_image(np.array([[-1e-6, 1 + 1e-6]])), [[0, 1]])
    edge = as_image(np.repeat([[0.0, 1.0]], 50, axis=1), max_size=30)
    assert (edge.shape, edge.min(), edge.max()) == ((1, 30), 0, 1)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((4, 4), np.nan), "NaN"),
        (RGB.astype(float), "Divide"),
        (np.array([[0, 300]]), "ambiguous"),
        (np.array([[0, 1]]), "ambiguous"),
        (np.zeros((3, 8, 8)), "channels last"),
        (np.zeros((16, 16, 13)), "13 bands.*Pick"),
        (np.zeros(8), "shape"),
        (np.zeros((0, 8)), "empty"),
        (None, "NoneType"),
    ],
)
def test_bad_arrays(image, message):
    with pytest.raises(ValueError, match=message):
        as_image(image)


def test_bad_max_size():
    with pytest.raises(ValueError, match="max_size"):
        as_image(RGB, max_size=0)
