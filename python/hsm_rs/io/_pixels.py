"""Pixel formats to float32 grey or RGB in [0, 1], at a given size."""

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import PHOTOMETRIC_INTERPRETATION

Size = tuple[int, int]  # (width, height), as in Pillow

_LUMA = (0.299, 0.587, 0.114)  # what Pillow uses for 8-bit images
_ROUNDING = 1e-3


def from_pil(image: Image.Image, color: bool, size: Size) -> np.ndarray:
    """Convert a loaded PIL image of any mode."""
    if image.mode[0] in "IF":  # Pillow's own conversions would clip these at 255
        return _from_floats(_deep_grey(image), color, size)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    elif image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    mode = "RGB" if color else "L"
    if image.mode != mode:
        image = image.convert(mode)
    return np.divide(_resized(image, size), 255, dtype=np.float32)


def from_array(array: np.ndarray, color: bool, size: Size) -> np.ndarray:
    """Convert a non-empty numeric array of shape (H, W) or (H, W, 1 | 3 | 4)."""
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.dtype.kind == "f":
        if not _in_unit_range(*_finite_range(array)):
            raise ValueError(
                f"A float image must lie in [0, 1], got {array.min():g} to {array.max():g}. "
                "Divide it by its white level (255 for 8-bit values), or clip it."
            )
        return _from_floats(array, color, size)
    if array.dtype.kind == "b":
        array = np.where(array, np.uint8(255), np.uint8(0))
    elif array.dtype.type is np.uint16:
        return _from_floats(array / np.float32(65535), color, size)
    elif array.dtype != np.uint8:
        low, high = array.min(), array.max()
        if low < 0 or high > 255 or (low, high) == (0, 1):
            raise ValueError(
                f"The white level of an {array.dtype} image with values from {low} to {high} is "
                "ambiguous. Convert it to bool, uint8, uint16 or floats in [0, 1]."
            )
    return from_pil(Image.fromarray(np.ascontiguousarray(array, dtype=np.uint8)), color, size)


def _deep_grey(image: Image.Image) -> np.ndarray:
    """Scale a 16-bit, 32-bit or float grey image to [0, 1]."""
    stored = np.asarray(image)
    # Pillow opens a deep PGM as 32-bit integers, rescaled to 16 bits.
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        low, high = 0.0, 65535.0
    else:
        # These formats state no white level: stretch them, as scientific viewers do.
        low, high = _finite_range(stored)
        if low == high or _in_unit_range(low, high):
            low, high = 0.0, 1.0
    grey = np.subtract(stored, low, dtype=np.float32)
    grey /= high - low
    if getattr(image, "tag_v2", {}).get(PHOTOMETRIC_INTERPRETATION) == 0:  # zero is white
        grey = 1 - grey
    if "transparency" in image.info:
        grey[stored == image.info["transparency"]] = 1
    return grey


def _from_floats(array: np.ndarray, color: bool, size: Size) -> np.ndarray:
    planes = list(np.moveaxis(np.atleast_3d(array.astype(np.float32, copy=False)), 2, 0))
    if len(planes) == 4:
        alpha = planes.pop()
        planes = [plane * alpha + (1 - alpha) for plane in planes]
    if len(planes) == 3 and not color:
        planes = [_LUMA[0] * planes[0] + _LUMA[1] * planes[1] + _LUMA[2] * planes[2]]
    planes = [_resized(Image.fromarray(np.ascontiguousarray(plane)), size) for plane in planes]
    if color:
        return np.stack(planes * (3 // len(planes)), axis=2).clip(0, 1)
    return planes[0].clip(0, 1)


def _resized(image: Image.Image, size: Size) -> np.ndarray:
    if size != image.size:
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
    return np.asarray(image)


def _finite_range(array: np.ndarray) -> tuple[float, float]:
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ValueError("The image holds NaN or infinity; numpy.nan_to_num replaces them.")
    return low, high


def _in_unit_range(low: float, high: float) -> bool:
    return low >= -_ROUNDING and high <= 1 + _ROUNDING
