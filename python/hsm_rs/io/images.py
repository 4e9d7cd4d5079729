"""Files, PIL images and arrays to upright float32 pixels."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, UnidentifiedImageError

from hsm_rs._images.checks import MAX_PIXELS, ImageError, Size, check_bands, check_size
from hsm_rs._images.formats import Opened, exif_orientation, open_content, open_pil
from hsm_rs._images.pixels import (
    Raster,
    from_array,
    from_pil,
    from_raster,
    open_array,
    pil_transform,
)

__all__ = [
    "MAX_PIXELS",
    "ImageError",
    "ImageLike",
    "as_image",
    "decode_image",
    "original_size",
    "read_image",
]

type ImageLike = str | os.PathLike[str] | Image.Image | ArrayLike

#: Beyond this an enlarged picture is only blur, and a placeholder of one pixel would pass for one.
_LARGEST_ZOOM = 8
#: For the same reason, no shorter side is stretched to a square.
_SHORTEST_SIDE = 8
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


class View(NamedTuple):
    """One way to read an image: the arguments of `read_image`."""

    color: bool
    max_size: int | None
    #: The shorter side is brought up to this, within half the area of a square of `max_size`.
    min_size: int | None = None
    #: Stretch it to a square of `max_size` instead.
    square: bool = False


def read_image(
    path: str | os.PathLike[str], *, color: bool = False, max_size: int | None = 640
) -> np.ndarray:
    """Read the picture that a viewer shows: upright, with transparency on white.

    A picture that uses little of its type's range, such as 12 bits in a 16-bit file, is scaled up.
    Colours are sRGB.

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
        If the file is damaged, is not an image, or has over four bands or `MAX_PIXELS` pixels.
    """
    name = os.fspath(path)
    return decode_image(read_bytes(name), name, color=color, max_size=max_size)


def decode_image(content: bytes, name: str, *, color: bool, max_size: int | None) -> np.ndarray:
    """Return what `read_image` would, from the bytes of a file.

    Parameters
    ----------
    content : bytes
        The whole file.
    name : str
        What errors call the file.
    color : bool
        Return RGB rather than grey.
    max_size : int or None
        A longer side than this is scaled down to it. None keeps the size.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, 3)
        C-contiguous float32 in [0, 1].
    """
    view = View(color, max_size)
    return open_views(content, name, [view]).pixels(view)


class Views(NamedTuple):
    pixels: Callable[[View], np.ndarray]
    #: As `original_size` gives it.
    size: Size


def open_views(content: bytes, name: str, views: Sequence[View]) -> Views:
    """Return a function that gives what `decode_image` would for any of `views`, from one decoding.

    A large JPEG is decoded at the scale that the largest view needs, so the others may differ a
    little from their own.
    """
    _check_views(views)
    with _errors_naming(name):
        image = open_content(content)
        original = _upright_size(image)
        sizes = {view: target_size(image.size, view) for view in views}
        largest = (max(w for w, _ in sizes.values()), max(h for _, h in sizes.values()))
        if isinstance(image, Image.Image) and 2 * max(largest) <= max(image.size):
            _draft(image, any(view.color for view in views), largest)

    def pixels(view: View) -> np.ndarray:
        with _errors_naming(name):
            return _upright_pixels(image, view.color, sizes[view])

    return Views(pixels, original)


def as_image(image: ImageLike, *, color: bool = False, max_size: int | None = 640) -> np.ndarray:
    """Return what `read_image` would, from a path, a PIL image or an array.

    Parameters
    ----------
    image : path, PIL image, or array of shape (H, W) or (H, W, 1 | 3 | 4)
        Arrays hold grey, RGB or RGBA as bool, uint8, uint16, other integers in [0, 255] or
        floats in [0, 1]. NaN and masked pixels are white. The object is left as it is.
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
    return as_view(image, View(color, max_size))


def as_view(image: Image.Image | ArrayLike, view: View) -> np.ndarray:
    """Return what `as_image` would, from a picture that is in memory."""
    _check_views([view])
    if isinstance(image, Image.Image):
        with _errors_naming(_name_of(image)):
            opened = open_pil(image)
            return _upright_pixels(opened, view.color, target_size(opened.size, view))
    array = _as_array(image)
    size = target_size((array.shape[1], array.shape[0]), view)
    return np.ascontiguousarray(from_array(array, view.color, size))


def original_size(image: ImageLike) -> tuple[int, int]:
    """Return the width and height of the upright picture, before any scaling.

    Parameters
    ----------
    image : path, PIL image or array
        Anything that `as_image` takes. TIFF and other files of over 8 bits are decoded in full.

    Examples
    --------
    >>> original_size(np.zeros((2, 5, 3)))
    (5, 2)
    """
    if not isinstance(image, str | os.PathLike | Image.Image):
        height, width = _as_array(image).shape[:2]
        return width, height
    with opening(image) as opened:
        return _upright_size(opened)


@contextmanager
def opening(image: ImageLike) -> Iterator[Opened]:
    """Yield the picture as it is stored. An error in decoding it names its file."""
    if isinstance(image, str | os.PathLike):
        name = os.fspath(image)
        content = read_bytes(name)
        with _errors_naming(name):
            opened = open_content(content)
            del content  # it may be as large as the picture
            yield opened
    elif isinstance(image, Image.Image):
        with _errors_naming(_name_of(image)):
            yield open_pil(image)
    else:
        array = _as_array(image)
        check_size((array.shape[1], array.shape[0]))
        yield open_array(array)


def read_bytes(name: str) -> bytes:
    """Return the whole file."""
    with open(name, "rb", buffering=0) as file:
        return file.readall()


def _as_array(image: ArrayLike) -> np.ndarray:
    array = np.asanyarray(image)  # keeps a mask
    if array.dtype.kind not in "buif":
        raise ValueError(
            "An image must be a path, a PIL image or an array of real numbers, got "
            f"{type(image).__name__} of dtype {array.dtype}."
        )
    if array.ndim == 3 and array.shape[2] < min(array.shape[:2]):
        check_bands(array.shape[2])
    if array.ndim < 2 or array.shape[2:] not in [(), (1,), (3,), (4,)]:
        raise ValueError(
            f"An image must have shape (H, W) or (H, W, 1, 3 or 4), got {array.shape}. "
            "Give one image at a time, with its channels last; of more bands, pick one or three."
        )
    return array


def _draft(image: Image.Image, color: bool, size: Size) -> None:
    """Have a JPEG decode at 1/2 to 1/8 scale, and straight to grey unless its profile matters."""
    if pil_transform(image) is None:
        image.info.pop("icc_profile", None)  # an unfit profile might fit the new mode
        image.draft("RGB" if color else "L", size)
    else:
        image.draft(None, size)


def _upright_pixels(image: Opened, color: bool, size: Size) -> np.ndarray:
    if isinstance(image, Raster):
        pixels = from_raster(image, color, size)
    else:
        image.load()
        pixels = from_pil(image, color, size)
    if turn := _UPRIGHT.get(orientation_of(image)):
        transpose, down, across = turn
        pixels = (pixels.swapaxes(0, 1) if transpose else pixels)[::down, ::across]
    return np.ascontiguousarray(pixels)


def _upright_size(image: Opened) -> Size:
    width, height = image.size
    transpose, _, _ = _UPRIGHT.get(orientation_of(image), (False, 1, 1))
    return (height, width) if transpose else (width, height)


def orientation_of(image: Opened) -> int:
    return image.orientation if isinstance(image, Raster) else exif_orientation(image)


def _check_views(views: Sequence[View]) -> None:
    for view in views:
        for name, limit in (("max_size", view.max_size), ("min_size", view.min_size)):
            if limit is not None and (not isinstance(limit, Integral) or int(limit) < 1):
                raise ValueError(f"{name} must be a positive integer or None, got {limit!r}.")


def target_size(size: Size, view: View) -> Size:
    """Return the size at which `view` reads a picture of `size`."""
    check_size(size)
    width, height = size
    if view.square and view.max_size:
        if min(size) < _SHORTEST_SIDE:
            raise ImageError(
                f"The image is {width} x {height} pixels, and needs {_SHORTEST_SIDE} each way. "
                "Replace it or leave it out."
            )
        return view.max_size, view.max_size
    limit = view.max_size or math.inf
    scale = min(limit / max(size), 1)
    if view.min_size:
        within_area = limit / math.sqrt(2 * width * height)
        scale = max(scale, min(view.min_size / min(size), within_area, _LARGEST_ZOOM))
    return max(round(width * scale), 1), max(round(height * scale), 1)


def _name_of(image: Image.Image) -> str:
    return getattr(image, "filename", "") or "the PIL image"


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError, ImportError:  # neither is the file's fault
        raise
    except Exception as error:  # decoders raise many types
        raise _image_error(name, error) from error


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
