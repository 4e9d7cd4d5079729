"""Files that Pillow alone misreads or refuses, and colour profiles."""

import base64
import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps
from scipy.ndimage import gaussian_filter

from hsm_rs.io.images import ImageError, as_image, decode_image, original_size, read_image

# Written with pillow-heif, since pi-heif cannot encode: 64 x 32 pixels, RED on the left and GREEN
# on the right, to be shown turned clockwise.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAAB7AABAAAAAAAAAGcAAgAAAAACUwABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADm"
    "aXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAq"
    "QgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQAN"
    "AAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AAAAACAAAAEHBp"
    "eGkAAAAAAwgICAAAAAlpcm90AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEA"
    "AQAAAJNtZGF0AAAAYygBrwT4cWTTt/5kf///WiPsv4/7fe77ultS+uQv//M2L9py152UxLIznan3TItIw1Bp+lNZxcfD"
    "12uVDCyCIBQ4vR/W0TseZ+FxEKg9yxRlUpDDxLIjmIANdI9Ej8s90f8VwAAAAAZFeGlmAABNTQAqAAAACAABARIAAwAA"
    "AAEABgAAAAAAAA=="
)
RED, GREEN = (200, 80, 60), (60, 160, 90)
RED_IN_P3 = (216, 69, 50)  # RED read as Display P3, in sRGB, by the standards' matrices


def texture(seed):
    smooth = gaussian_filter(np.random.default_rng(seed).random((48, 64)), 3)
    return np.rint(255 * (smooth - smooth.min()) / np.ptp(smooth)).astype(np.uint8)


GREY = texture(0)
RGB = np.dstack([texture(seed) for seed in range(3)])


def deep(picture, bits=16):
    return np.rint(picture / 255 * (2**bits - 1)).astype(np.uint16)


def tiff(array, **options):
    if array.shape[-1] == 3:
        options.setdefault("photometric", "rgb")
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def by_pillow(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def png(rows, width, bits, color_type, **chunks):
    header = struct.pack(">2I5B", width, len(rows), bits, color_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    content = b"\x89PNG\r\n\x1a\n"
    for name, data in {"IHDR": header, **chunks, "IDAT": pixels, "IEND": b""}.items():
        chunk = name.encode() + data
        content += struct.pack(">I", len(data)) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content


def netpbm(array, white=65535, plain=False):
    kind = (2 if array.ndim == 2 else 3) + (0 if plain else 3)
    header = f"P{kind}\n# a comment\n{array.shape[1]} {array.shape[0]}\n{white}\n".encode()
    text = " ".join(map(str, array.ravel())).encode()
    return header + (text if plain else array.astype(">u2").tobytes())


def decoded(content, color=True, max_size=None):
    return decode_image(content, "a.img", color=color, max_size=max_size)


def assert_shows(content, picture, levels=1.01):
    assert_allclose(255 * decoded(content, color=picture.ndim == 3), picture, atol=levels)


DEEP_WRITERS = {
    "png": imagecodecs.png_encode,
    "tiff": tiff,
    "netpbm": netpbm,
    "plain netpbm": lambda array: netpbm(array, plain=True),
    "jp2": lambda array: imagecodecs.jpeg2k_encode(array, reversible=True),
    "j2k": lambda array: imagecodecs.jpeg2k_encode(array, reversible=True, codecformat="j2k"),
}


@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("writer", DEEP_WRITERS)
def test_any_depth_in_a_16_bit_file(tmp_path, writer, bits, picture):
    content = DEEP_WRITERS[writer](deep(picture, bits))
    assert_shows(content, picture)
    (tmp_path / "a").write_bytes(content)
    with Image.open(tmp_path / "a") as image:
        assert_array_equal(as_image(image, color=True), decoded(content))
        image.load()
        assert_array_equal(as_image(image, color=True), decoded(content))


@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "colour"])
def test_a_declared_depth(picture):
    values = deep(picture, 12)
    assert_shows(netpbm(values, 4095), picture)
    assert_shows(imagecodecs.jpeg2k_encode(values, reversible=True, bitspersample=12), picture)
    jpeg = imagecodecs.jpeg8_encode(values, level=100, bitspersample=12, subsampling="444")
    assert_shows(jpeg, picture)


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_packed_tiff(bits):
    values = deep(GREY, bits)
    unpacked = np.unpackbits(values.astype(">u2").view(np.uint8)).reshape(-1, 16)
    packed = np.packbits(unpacked[:, -bits:]).reshape(len(GREY), -1)
    file = io.BytesIO(tiff(packed, metadata=None))
    with tifffile.TiffFile(file) as opened:
        opened.pages[0].tags["ImageWidth"].overwrite(GREY.shape[1])
        opened.pages[0].tags["BitsPerSample"].overwrite(bits)
    assert_shows(file.getvalue(), 255.0 * values / (2**bits - 1), 0.001)


SAMPLES = {
    "u1": lambda a: a,
    "u2": lambda a: a * 257,
    "u4": lambda a: a * 1000 + 4e9,
    "u8": lambda a: a * 1e6,
    "i1": lambda a: a - 128,
    "i2": lambda a: a * 8 - 1000,
    "i4": lambda a: a - 2e9,
    "i8": lambda a: a * 1e9,
    "f2": lambda a: a / 255,
    "f4": lambda a: a * 0.3 - 20,
    "f8": lambda a: a / 255,
    "c8": lambda a: a * 1j,
}


@pytest.mark.parametrize("layout", ["grey", "interleaved", "planar", "tiled"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("dtype", SAMPLES)
def test_tiff_samples_and_layouts(dtype, byteorder, layout):
    picture = GREY if layout == "grey" else RGB
    values = SAMPLES[dtype](picture.astype(float)).astype(dtype)
    options = {"byteorder": byteorder, "compression": "zlib"}
    if layout == "planar":
        values = np.moveaxis(values, 2, 0)
        options |= {"planarconfig": "separate", "photometric": "rgb"}
    elif layout == "tiled":
        options |= {"tile": (32, 48), "bigtiff": True}
    assert_shows(tiff(values, **options), picture, 0.1)


@pytest.mark.parametrize(
    "compression", [None, "lzw", "packbits", "zstd", "lzma", "lerc", "png", "jpeg2000", "webp"]
)
def test_tiff_compressions(compression):
    assert_shows(tiff(RGB, compression=compression), RGB)


def test_tiff_predictors_and_jpeg():
    assert_shows(tiff(deep(RGB), compression="lzw", predictor=True, byteorder=">"), RGB)
    assert_shows(tiff(RGB / np.float32(255), compression="zlib", predictor=True), RGB)
    assert np.abs(255 * decoded(tiff(RGB, compression="jpeg")) - RGB).mean() < 4


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *[("1", name) for name in ("raw", "tiff_ccitt", "group3", "group4", "packbits")],
        *[(mode, "raw") for mode in ("L", "LA", "P", "PA", "RGBA", "CMYK", "YCbCr", "LAB")],
        *[(mode, "jpeg") for mode in ("L", "RGB", "CMYK", "YCbCr")],
        ("YCbCr", "tiff_lzw"),
    ],
)
def test_tiff_colour_spaces(mode, compression):
    image = Image.fromarray(RGB).convert(mode)
    options = {"quality": 100} if compression == "jpeg" else {}
    pixels = decoded(by_pillow(image, "TIFF", compression=compression, **options))
    tolerance = 1 if options or mode == "YCbCr" else 0.001
    assert np.abs(255 * pixels - image.convert("RGB")).mean() < tolerance


@pytest.mark.parametrize("stored", [255 - GREY, deep(255 - GREY, 12), 1 - GREY / 255])
def test_tiff_where_zero_is_white(stored):
    assert_shows(tiff(stored, photometric="miniswhite"), GREY)


def test_tiff_extra_bands():
    alpha = np.full_like(GREY, 102)
    on_white = 0.4 * RGB + 153
    bands = np.dstack([RGB, alpha])
    for stored in (bands, deep(bands), deep(bands, 12), bands / 255):
        assert_shows(tiff(stored, photometric="rgb", extrasamples=["unassalpha"]), on_white)
        assert_shows(tiff(stored, photometric="rgb", extrasamples=["unspecified"]), RGB)
        assert_shows(tiff(stored, photometric="minisblack", planarconfig="contig"), RGB)
    premultiplied = deep(np.dstack([0.4 * RGB, alpha]))
    assert_shows(tiff(premultiplied, photometric="rgb", extrasamples=["assocalpha"]), on_white)
    inks = deep(np.dstack([255 - RGB, 0 * alpha, alpha]))
    options = {"photometric": "separated", "planarconfig": "contig", "extrasamples": ["unassalpha"]}
    assert_shows(tiff(inks, **options), on_white)


def test_tiff_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GREY[::4, ::4], subfiletype=1)
        writer.write(GREY)
        writer.write(255 - GREY)
    assert_shows((tmp_path / "a.tif").read_bytes(), GREY)
    with Image.open(tmp_path / "a.tif") as image:
        assert_allclose(255 * as_image(image), GREY, atol=0.001)
        image.seek(2)
        assert_allclose(255 * as_image(image), 255 - GREY, atol=0.001)
    assert_shows(tiff(np.stack([GREY] + 6 * [255 - GREY])), GREY)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("mode", "compression"), [("L", "raw"), ("I;16", "raw"), ("RGB", "tiff_lzw"), ("1", "group4")]
)
def test_tiff_orientation_by_path_and_pil_image(tmp_path, mode, compression, orientation):
    stored = Image.fromarray(deep(GREY)) if mode == "I;16" else Image.fromarray(GREY).convert(mode)
    path = tmp_path / "a.tif"
    stored.save(path, compression=compression, tiffinfo={274: orientation})
    shown = Image.fromarray(GREY) if mode == "I;16" else stored.convert("L")
    shown.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(shown)
    assert_shows(path.read_bytes(), np.asarray(upright), 0.001)
    with Image.open(path) as image:
        assert original_size(path) == original_size(image) == upright.size
        assert_array_equal(as_image(image, max_size=32), read_image(path, max_size=32))
        image.load()
        assert_array_equal(as_image(image, max_size=32), read_image(path, max_size=32))


def test_orientation_of_a_48_bit_png():
    exif = Image.Exif()
    exif[274] = 8
    content = png(deep(RGB, 12).astype(">u2"), 64, 16, 2, eXIf=exif.tobytes()[6:])
    assert_shows(content, np.rot90(RGB))


def test_a_pil_image_that_differs_from_its_file(tmp_path):
    path = tmp_path / "a.tif"
    path.write_bytes(tiff(GREY, compression="zlib"))
    with Image.open(path) as image:
        image.paste(255, (0, 0, 64, 48))
    assert_array_equal(as_image(image), 1)
    path.write_bytes(b"II*\0")
    assert_array_equal(as_image(image), 1)
    path.unlink()
    assert_array_equal(as_image(image), 1)


@pytest.mark.parametrize(
    ("stored", "value", "declared"),
    [
        (np.float32(GREY / 255), -9999, "-9999"),
        (np.float32(GREY / 255), -9999.9, "-9999.9"),
        (np.float32(GREY) + 500, np.finfo(np.float32).min, "-3.40282e+38"),
        (np.float64(GREY) + 500, np.finfo(np.float64).min, "-1.7976931348623157e+308"),
        (np.float32(GREY) + 500, np.nan, "nan"),
        (np.float32(RGB / 255), np.nan, None),
        (np.float32(GREY), np.inf, None),
        (np.int16(RGB) * 8, -32768, "-32768"),
        (deep(GREY, 12), 65535, "65535"),
        (deep(RGB, 12) + 30000, 0, "0"),
        (RGB, 0, "0"),
    ],
)
def test_no_data_is_white_and_outside_the_range(stored, value, declared):
    holed = np.concatenate([stored, np.full_like(stored, value)])
    tags = [(42113, "s", 0, declared)] if declared else []
    picture = GREY if stored.ndim == 2 else RGB
    shown = np.concatenate([picture, np.full_like(picture, 255)])
    assert_shows(tiff(holed, extratags=tags), shown)
    assert_array_equal(decoded(tiff(holed[48:], extratags=tags)), 1)


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_a_grey_colour_key(bits):
    values = np.arange(16)[None] % 2**bits
    key = 0 if bits == 1 else 1
    unpacked = np.unpackbits(values.astype(">u2").view(np.uint8)).reshape(-1, 16)
    content = png([np.packbits(unpacked[:, -bits:])], 16, bits, 0, tRNS=struct.pack(">H", key))
    shown = np.where(values == key, 1, values / (2**bits - 1))
    assert_allclose(decoded(content, color=False), shown, atol=1e-6)
    assert_allclose(as_image(Image.open(io.BytesIO(content))), shown, atol=1e-6)


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_an_rgb_colour_key(bits):
    values = RGB.copy() if bits == 8 else deep(RGB, bits).astype(">u2")
    key = values[0, 0].copy()
    values[:8] = key
    content = png(values, 64, 8 * values.itemsize, 2, tRNS=key.astype(">u2").tobytes())
    assert_shows(content, np.where((values == key).all(axis=2, keepdims=True), 255, RGB))


@pytest.mark.parametrize(
    "content",
    [
        tiff(deep(np.dstack([GREY] * 13)), planarconfig="contig"),
        tiff(deep(np.stack([GREY] * 13)), planarconfig="separate"),
        tiff(deep(np.dstack([GREY] * 13))),
        imagecodecs.jpeg2k_encode(np.dstack([GREY] * 13)),
    ],
    ids=["interleaved", "planar", "pages", "jp2"],
)
def test_more_than_four_bands(content):
    with pytest.raises(ImageError, match=r"a\.img: The image has 13 bands.*Pick one or three"):
        decoded(content)


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [
        ("Compression", 32766, "compression NEXT is not supported"),
        ("PhotometricInterpretation", 10, "colour space ITULAB is not supported"),
        ("ImageWidth", 10**8, "over the limit"),
    ],
)
def test_a_tiff_that_cannot_be_read_is_not_called_damaged(tag, value, message):
    file = io.BytesIO(tiff(RGB))
    with tifffile.TiffFile(file) as opened:
        opened.pages[0].tags[tag].overwrite(value)
    with pytest.raises(ImageError, match=message):
        decoded(file.getvalue())


def test_an_unsupported_format_is_named():
    with pytest.raises(ImageError, match="JPEG XL is not supported"):
        decoded(imagecodecs.jpegxl_encode(RGB))


@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
@pytest.mark.parametrize(
    "write",
    [
        *DEEP_WRITERS.values(),
        lambda array: tiff(array, compression="lzw"),
        lambda array: tiff(array, compression="zlib", tile=(16, 16)),
        lambda array: tiff(RGB, compression="jpeg"),
        lambda array: imagecodecs.jpeg8_encode(array, bitspersample=12),
        lambda array: HEIC,
    ],
)
def test_a_truncated_file_is_damaged(write, share):
    content = write(deep(RGB, 12))
    with pytest.raises(ImageError, match=r"a\.img.*damaged"):
        decoded(content[: int(share * len(content))])


def test_heic_is_upright(tmp_path):
    (tmp_path / "a.heic").write_bytes(HEIC)
    pixels = 255 * read_image(tmp_path / "a.heic", color=True)
    assert pixels.shape == (64, 32, 3)
    assert original_size(tmp_path / "a.heic") == (32, 64)
    assert_allclose(pixels[[8, 56], 16], [RED, GREEN], atol=3)
    assert decoded(HEIC, color=False, max_size=16).shape == (16, 8)


def test_heic_that_names_its_primaries():
    content = HEIC.replace(b"nclx\0\x01", b"nclx\0\x0c")
    assert_allclose(255 * decoded(content)[8, 16], RED_IN_P3, atol=4)


def test_avif():
    content = by_pillow(Image.fromarray(RGB), "AVIF", quality=100, subsampling="4:4:4")
    assert_shows(content, RGB, 4)


def display_p3():
    primaries = [0.68, 0.32, 0.265, 0.69, 0.15, 0.06]
    return imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329], primaries=primaries, gamma=2.2
    )


@pytest.mark.parametrize("max_size", [None, 8])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "P", "RGBA", 12, 16])
def test_a_wide_gamut_profile_is_converted(kind, max_size):
    image = Image.new("RGB", (64, 64), RED)
    if kind in (12, 16):
        content = tiff(deep(np.asarray(image), kind), iccprofile=display_p3())
    elif kind in ("P", "RGBA"):
        image = image.quantize() if kind == "P" else image.convert("RGBA")
        content = by_pillow(image, "PNG", icc_profile=display_p3())
    else:
        content = by_pillow(image, kind, icc_profile=display_p3())
    pixels = decoded(content, max_size=max_size)
    assert_allclose(255 * pixels[4, 4], RED_IN_P3, atol=6)
    grey = decoded(content, color=False, max_size=max_size)
    assert_allclose(grey, pixels @ [0.299, 0.587, 0.114], atol=0.003)
    opened = Image.open(io.BytesIO(content))
    assert_allclose(as_image(opened, color=True, max_size=max_size), pixels, atol=0.01)


def test_a_linear_grey_profile_is_converted():
    profile = imagecodecs.cms_profile("gray", whitepoint=[0.3127, 0.329], gamma=1.0)
    content = by_pillow(Image.new("L", (8, 8), 55), "PNG", icc_profile=profile)
    assert_shows(content, np.full((8, 8), 128))


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize(
    "profile",
    [
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        imagecodecs.cms_profile("gray", whitepoint=[0.3127, 0.329], gamma=1.0),
        b"broken",
    ],
    ids=["sRGB", "of another mode", "broken"],
)
def test_profiles_that_change_nothing(profile, color):
    image = Image.fromarray(RGB)
    tagged = decoded(by_pillow(image, "JPEG", icc_profile=profile), color, 16)
    assert_array_equal(tagged, decoded(by_pillow(image, "JPEG"), color, 16))


def test_photographs_import_no_other_decoder(tmp_path):
    for name in ("a.jpg", "a.png"):
        Image.fromarray(RGB).save(tmp_path / name)
    program = (
        "import sys; from hsm_rs.io.images import read_image; "
        "[read_image(path) for path in sys.argv[1:]]; "
        "assert not {'tifffile', 'imagecodecs', 'pi_heif', 'PIL.ImageCms'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, *tmp_path.iterdir()], check=True)
