"""Files, PIL images and arrays to upright float32 pixels."""

import os
from contextlib import suppress
from numbers import Integral
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from hsm_rs.io._pixels import Size, from_array, from_pil

MAX_PIXELS = 300_000_000

# EXIF orientation -> (transpose, then the step along rows and along columns).
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class ImageError(ValueError):
    """An image that is damaged, too large or in an unknown format."""


def read_image(
    path: str | os.PathLike[str], *, color: bool = False, max_size: int | None = 640
) -> np.ndarray:
    """Read the picture that a viewer shows: upright, with transparency on white.

    Parameters
    ----------
    path : path
        An image file. Its content decides the format, not its extension.
    color : bool, default=False
        Return RGB rather than grey.
    max_size : int or None, default=640
        A longer side than this is scaled down to it. None keeps the size.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        C-contiguous float32 in [0, 1].

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    ImageError
        If the file is damaged, is not an image or has more than `MAX_PIXELS` pixels.
    """
    _check_max_size(max_size)
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            image = _open(file)
            size = _target_size(image.size, max_size)
            if 2 * max(size) <= max(image.size):
                image.draft("RGB" if color else "L", size)  # JPEG decodes at 1/2 to 1/8 scale
            return _decode(image, color, size)
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise many types
            raise _image_error(name, error) from error


def as_image(image: Any, *, color: bool = False, max_size: int | None = 640) -> np.ndarray:
    """Return what `read_image` would, from a path, a PIL image or an array.

    Parameters
    ----------
    image : path, PIL image, or array of shape (H, W) or (H, W, 1 | 3 | 4)
        Arrays hold grey, RGB or RGBA as bool, uint8, uint16, other integers in [0, 255] or
        floats in [0, 1]. The object is left as it is.
    color, max_size
        As for `read_image`.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        C-contiguous float32 in [0, 1].

    Examples
    --------
    >>> as_image(np.array([[0, 255]], dtype=np.uint8))
    array([[0., 1.]], dtype=float32)
    """
    if isinstance(image, str | os.PathLike):
        return read_image(image, color=color, max_size=max_size)
    _check_max_size(max_size)
    if isinstance(image, Image.Image):
        try:
            return _decode(image, color, _target_size(image.size, max_size))
        except MemoryError:
            raise
        except Exception as error:
            raise _image_error(getattr(image, "filename", "") or "the PIL image", error) from error
    array = np.asarray(image)
    if array.dtype.kind not in "buif":
        raise ValueError(
            "An image must be a path, a PIL image or an array of real numbers, got "
            f"{type(image).__name__} of dtype {array.dtype}."
        )
    if array.ndim < 2 or array.shape[2:] not in [(), (1,), (3,), (4,)]:
        raise ValueError(
            f"An image must have shape (H, W) or (H, W, 1, 3 or 4), got {array.shape}. "
            "Give one image at a time, with its channels last."
        )
    return from_array(array, color, _target_size((array.shape[1], array.shape[0]), max_size))


def _open(file: BinaryIO) -> Image.Image:
    # Image.open applies Pillow's process-wide pixel limit, which phones' photographs exceed.
    for reader in (JpegImageFile, PngImageFile):
        with suppress(SyntaxError):  # Pillow's way to say "another format"
            file.seek(0)
            return reader(file)
    image = Image.open(file)
    if image.format == "EPS":  # decoding would run the file as a PostScript program
        raise UnidentifiedImageError
    return image


def _decode(image: Image.Image, color: bool, size: Size) -> np.ndarray:
    image.load()  # first, because loading a TIFF applies its orientation and removes the tag
    pixels = from_pil(image, color, size)
    with suppress(Exception):  # viewers show a picture with broken EXIF as it is stored
        if turn := _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1)):
            transpose, down, across = turn
            pixels = (pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across]
    return np.ascontiguousarray(pixels)


def _check_max_size(max_size: Any) -> None:
    if max_size is not None and (not isinstance(max_size, Integral) or int(max_size) < 1):
        raise ValueError(f"max_size must be a positive integer or None, got {max_size!r}.")


def _target_size(size: Size, max_size: int | None) -> Size:
    width, height = size
    if not width or not height:
        raise ImageError(f"The image is empty ({width} x {height} pixels). Leave it out.")
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"The image has {width} x {height} pixels, over the limit of {MAX_PIXELS:,}. "
            "Scale it down first."
        )
    if max_size is None or max(size) <= max_size:
        return size
    scale = max_size / max(size)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def _image_error(name: str, error: Exception) -> ImageError:
    if isinstance(error, ImageError):
        cause = str(error)
    elif isinstance(error, UnidentifiedImageError):
        cause = "It is damaged or not in a known image format. Convert it to JPEG or PNG."
    elif isinstance(error, Image.DecompressionBombError):
        cause = "It is over Pillow's pixel limit. Scale it down, or convert it to JPEG or PNG."
    else:
        cause = f"It is damaged ({str(error).rstrip('.')}). Replace it or leave it out."
    return ImageError(f"Cannot read {name}: {cause}")
