"""Which library decodes which file.

Pillow takes what it reads exactly, which is every ordinary photograph. The other libraries are
imported when a file needs them.
"""

import os
import re
import struct
import threading
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from hsm_rs._images.checks import MAX_PIXELS, ImageError, Size, check_bands, check_size
from hsm_rs._images.pixels import Raster
from hsm_rs._images.profiles import profile_of_primaries

Opened = Image.Image | Raster

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_ORIENTATION_MARKERS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_JPEG = b"\xff\xd8\xff"
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
#: Pillow's default limit is a little higher.
_USUAL_PIXELS = 80_000_000
_CHANGING_LIMIT = threading.Lock()
_CODESTREAM = b"\xff\x4f\xff\x51"
_JPEG_2000 = (_CODESTREAM, b"\0\0\0\x0cjP  ")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_WIDE_PRIMARIES = (9, 11, 12)  # BT.2020 and the two P3s, as ITU-T H.273 numbers them
# The kind, then the width, height and white level, each after spaces or comments.
_NETPBM = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*[\r\n])+(\d{1,10})" * 3 + rb"\s")
# Formats that are mistaken for readable ones, by offset and signature.
_UNSUPPORTED = {
    (0, b"\xff\x0a"): "JPEG XL",
    (4, b"JXL "): "JPEG XL",
    (128, b"DICM"): "DICOM",
    (0, b"v/1\x01"): "OpenEXR",
    (0, b"PF\n"): "colour PFM",
    (0, b"%PDF"): "PDF",
}


def open_content(content: bytes) -> Opened:
    """Return a PIL image that may be yet to load, or the decoded samples."""
    if raster := _read_without_pillow(content):
        return raster
    if content.startswith(_JPEG):
        return _open_jpeg(content)
    if content.startswith(_PNG):  # Image.open would apply Pillow's pixel limit in place of ours
        return PngImageFile(BytesIO(content))
    if content[4:8] == b"ftyp" and content[8:12] in _HEIF_BRANDS and b"avif" not in content[:40]:
        return _open_heif(content)
    return _open_other(content)


def open_pil(image: Image.Image) -> Opened:
    """Return `image`, or the samples of its file if that is one which Pillow may misread."""
    if not isinstance(image, ImageFile.ImageFile):
        return image
    if image.format == "HEIF":
        return _with_profile(image)
    if image.format not in ("TIFF", "PNG", "PPM", "JPEG2000"):
        return image
    content = _content_of(image)
    if image.tile:  # not loaded yet
        return _read_without_pillow(content, image.tell()) or image
    # Since it was loaded, the image may have been drawn on, or its file replaced by anything.
    with suppress(Exception):
        raster = _read_without_pillow(content, image.tell())
        if raster and _is_unchanged(image, content):
            return raster
    return image


def exif_orientation(image: Image.Image) -> int:
    """Return the orientation that is yet to be applied to a PIL image."""
    if image.format == "JPEG" and "exif" not in image.info and "xmp" not in image.info:
        return 1  # sooner than Pillow would say so
    with suppress(Exception):  # viewers show a picture with broken EXIF as it is stored
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _open_other(content: bytes) -> Image.Image:
    try:
        image = Image.open(BytesIO(content))
    except UnidentifiedImageError:
        for (offset, signature), name in _UNSUPPORTED.items():
            if content.startswith(signature, offset):
                raise ImageError(f"{name} is not supported. Convert it to PNG or TIFF.") from None
        raise
    if image.format == "EPS":  # decoding would run the file as a PostScript program
        raise UnidentifiedImageError
    return image


def _content_of(image: ImageFile.ImageFile) -> bytes:
    """Return the bytes of the image's file, or none if it is gone."""
    with suppress(OSError, ValueError):
        if image.fp is None:
            return Path(os.fsdecode(image.filename)).read_bytes() if image.filename else b""
        position = image.fp.tell()
        image.fp.seek(0)
        content = image.fp.read()
        image.fp.seek(position)
        return content
    return b""


def _is_unchanged(image: ImageFile.ImageFile, content: bytes) -> bool:
    # By name where there is one, since Pillow then maps the file, and may give other pixels.
    with Image.open(image.filename or BytesIO(content)) as fresh:
        fresh.seek(image.tell())
        return fresh.tobytes() == image.tobytes() and fresh.size == image.size


def _read_without_pillow(content: bytes, frame: int = 0) -> Raster | None:
    if content.startswith(_TIFF):
        from hsm_rs._images.tiff import read_tiff

        return read_tiff(content, frame)
    if frame:
        return None
    if content.startswith(_PNG):
        return _read_png(content)
    if content.startswith(_JPEG_2000):
        return _read_jpeg_2000(content)
    if header := _NETPBM.match(content):
        return _read_netpbm(content, header)
    return None


def _read_png(content: bytes) -> Raster | None:
    """Decode what Pillow cuts to 8 bits, and grey of under 8 bits, whose colour key it misses."""
    bits, color_type = struct.unpack_from("BB", content, 24)
    is_grey = color_type == 0
    if not (bits < 8 if is_grey else bits == 16):
        return None
    header = PngImageFile(BytesIO(content))
    if is_grey and "transparency" not in header.info:
        return None
    check_size(header.size)
    import imagecodecs

    bands = imagecodecs.png_decode(content)
    raster = Raster.from_bands(bands, np.iinfo(bands.dtype).max)
    raster.profile = header.info.get("icc_profile")
    # EXIF may follow the pixels, so Pillow would decode them again to look for it.
    around_pixels = content[: content.find(b"IDAT")] + content[content.rfind(b"IDAT") :]
    if any(marker in around_pixels for marker in _PNG_ORIENTATION_MARKERS):
        raster.orientation = exif_orientation(header)
    return raster


def _read_jpeg_2000(content: bytes) -> Raster | None:
    """Decode what Pillow cuts to 8 bits."""
    start = content.find(_CODESTREAM)
    if start < 0:
        raise OSError("the file holds no image")
    right, bottom, left, top, n_bands, depth = struct.unpack_from(">4I16xHB", content, start + 8)
    check_bands(n_bands)
    bits = (depth & 0x7F) + 1
    if bits <= 8:
        return None
    check_size((right - left, bottom - top))
    import imagecodecs

    bands = imagecodecs.jpeg2k_decode(content)
    return Raster.from_bands(bands, 2**bits - 1 if bands.dtype == np.uint16 else None)


def _read_netpbm(content: bytes, header: re.Match[bytes]) -> Raster | None:
    """Decode a PGM or PPM of over 8 bits."""
    kind, width, height, white = map(int, header.groups())
    if not 255 < white <= 65535:
        return None
    check_size((width, height))
    count = width * height * (3 if kind in (3, 6) else 1)
    if kind in (5, 6):
        samples = np.frombuffer(content, ">u2", count, header.end())
    else:
        text = re.sub(rb"#[^\r\n]*", b"", content[header.end() :])
        samples = np.array(text.split()[:count]).astype(np.uint16)
        if len(samples) < count:
            raise OSError("the file is truncated")
    return Raster(samples.astype(np.uint16).reshape(height, width, -1), white)


def _jpeg_frame(content: bytes) -> tuple[int, int, Size]:
    """Return where the frame starts, its bits and its size; zeros if the header is irregular."""
    start = 2
    with suppress(IndexError, struct.error):
        while content[start] == 0xFF:
            if content[start + 1] in _JPEG_FRAMES:
                bits, height, width = struct.unpack_from(">BHH", content, start + 4)
                return start, bits, (width, height)
            start += 2 + int.from_bytes(content[start + 2 : start + 4])
    return 0, 0, (0, 0)


def _open_large_jpeg(content: bytes) -> Image.Image:
    """Phones' photographs exceed Pillow's process-wide limit, so ours stands in for the header."""
    with _CHANGING_LIMIT:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            return JpegImageFile(BytesIO(content))
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _open_jpeg(content: bytes) -> Opened:
    start, bits, size = _jpeg_frame(content)
    if not start:
        return JpegImageFile(BytesIO(content))
    check_size(size)
    if bits == 8:  # Pillow takes no others
        is_large = size[0] * size[1] > _USUAL_PIXELS
        return _open_large_jpeg(content) if is_large else JpegImageFile(BytesIO(content))
    if b"\xff\xd9" not in content[start:]:  # the decoder would make up the rest
        raise OSError("the file is truncated")
    import imagecodecs

    return Raster(np.atleast_3d(imagecodecs.jpeg8_decode(content)), 2**bits - 1)


def _open_heif(content: bytes) -> Image.Image:
    # The class is used directly, since registering it would change Pillow for the whole process.
    from pi_heif import HeifImageFile

    return _with_profile(HeifImageFile(BytesIO(content)))


def _with_profile(image: Image.Image) -> Image.Image:
    """Return a HEIF image with an ICC profile, if it names wide primaries in place of one."""
    named = image.info.get("nclx_profile") or {}
    if image.info.get("icc_profile") or named.get("color_primaries") not in _WIDE_PRIMARIES:
        return image
    check_size(image.size)
    colors = ("red", "green", "blue", "white")
    points = [named[f"color_primary_{color}_{axis}"] for color in colors for axis in "xy"]
    tagged = image.copy()
    tagged.info["icc_profile"] = profile_of_primaries(points[:6], points[6:])
    return tagged
