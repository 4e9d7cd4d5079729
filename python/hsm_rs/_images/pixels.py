"""Decoded pixels to float32 grey or RGB in [0, 1], at a given size."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
from PIL import Image

from hsm_rs._images.checks import Size
from hsm_rs._images.levels import Levels, find_levels, value_range
from hsm_rs._images.profiles import transform_to_srgb

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_LUMA = (0.299, 0.587, 0.114)  # what Pillow uses for 8-bit images
_ROUNDING = 1e-3


@dataclass
class Raster:
    """Samples as a file stores them, with what it says about their meaning."""

    values: np.ndarray  # (H, W, C): grey, RGB or CMYK
    full_scale: int | None  # None for floats, and for signed or wide integers
    alpha: np.ndarray | None = None  # (H, W), on the scale of the values
    missing: np.ndarray | None = None  # (H, W): no data, or a transparent colour
    is_premultiplied: bool = False
    zero_is_white: bool = False
    profile: bytes | None = None
    orientation: int = 1  # as in EXIF
    levels: Levels | None = None  # if they are settled; otherwise the values decide

    @classmethod
    def from_bands(cls, bands: np.ndarray, full_scale: int | None) -> Raster:
        """Take grey or RGB, either of which may be followed by alpha."""
        bands = np.atleast_3d(bands)
        if bands.shape[2] in (2, 4):
            return cls(bands[..., :-1], full_scale, alpha=bands[..., -1])
        return cls(bands, full_scale)

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    def __getitem__(self, part: tuple[slice, slice]) -> Raster:
        alpha, missing = (None if a is None else a[part] for a in (self.alpha, self.missing))
        return replace(self, values=self.values[part], alpha=alpha, missing=missing)

    def find_levels(self) -> Levels:
        return _levels(_filled(self)[0], self.full_scale)


def pil_transform(image: Image.Image) -> ImageCmsTransform | None:
    """Return the transform to sRGB that the image's profile asks for. It needs only the header."""
    profile = image.info.get("icc_profile")
    if not profile or not isinstance(profile, bytes):
        return None
    return transform_to_srgb(profile, _opaque_mode(image))


def shown_bytes(image: Image.Image, color: bool, size: Size) -> np.ndarray:
    """Return a PIL image of up to eight bits as sRGB or grey bytes, on white."""
    transform = pil_transform(image)
    stored_mode = _opaque_mode(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    if transform is not None:
        image = transform.apply(resized(_in_mode(image, stored_mode), size))
    elif image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return np.asarray(resized(_in_mode(image, "RGB" if color else "L"), size))


def from_pil(image: Image.Image, color: bool, size: Size, white: float | None = None) -> np.ndarray:
    """Convert a loaded PIL image of any mode. `white` is its level, if that is settled."""
    if image.mode[0] in "IF":  # Pillow's own conversions would clip these at 255
        return from_raster(deep_grey(image), color, size)
    values = shown_bytes(image, color, size)
    # Eight bits are made for display, so low contrast is meant; only a dim picture is scaled.
    white = white or find_levels(values, 255, stretch_faint=False)[1]
    pixels = values.astype(np.float32)
    pixels /= white
    return pixels if white == 255 else pixels.clip(0, 1)


def from_raster(raster: Raster, color: bool, size: Size) -> np.ndarray:
    """Convert the samples of a file."""
    values, missing = _filled(raster)
    levels = raster.levels or _levels(values, raster.full_scale)
    white = 255 if raster.levels else None
    is_nominal = levels == (0, raster.full_scale)
    n_colors = values.shape[2]
    is_plain_grey = n_colors == 1 and raster.alpha is None

    # Eight bits hold all that shows of a colour file that fills its range, and convert faster.
    fits_bytes = raster.full_scale == 255 or (raster.full_scale == 65535 and not is_plain_grey)
    if is_nominal and fits_bytes and not (raster.is_premultiplied or raster.zero_is_white):
        alpha = None if raster.alpha is None else _top_byte(raster.alpha)
        image = _pil_image(_top_byte(values), alpha, missing, raster.profile)
        return from_pil(image, color, size, white)

    shown = _scaled(values, levels)
    alpha = _opacity(raster, levels)
    if alpha is not None and raster.is_premultiplied:
        shown = (shown / np.maximum(alpha, 1e-6)[..., None]).clip(0, 1)
    if raster.zero_is_white:
        shown = 1 - shown
    has_profile = n_colors == 3 and raster.profile and transform_to_srgb(raster.profile, "RGB")
    # Pillow manages colour in eight bits only.
    if n_colors == 4 or has_profile or raster.full_scale == 255:
        alpha = None if alpha is None else _rounded(alpha)
        image = _pil_image(_rounded(shown), alpha, missing, raster.profile)
        return from_pil(image, color, size, white)
    return _from_floats(shown, alpha, missing, color, size)


def open_array(array: np.ndarray) -> Image.Image | Raster:
    """Wrap a non-empty numeric array, perhaps masked, of shape (H, W) or (H, W, 1 | 3 | 4)."""
    bands = np.atleast_3d(np.asarray(array))
    missing = None
    if np.ma.is_masked(array):
        masked = np.atleast_3d(np.ma.getmaskarray(array))
        missing = np.asarray(masked.any(axis=2))
        bands = np.where(missing[..., None], bands.dtype.type(0), bands)
    is_float = bands.dtype.kind == "f"
    if not is_float and bands.dtype.type is not np.uint16:
        return _pil_image_of_integers(bands, missing)

    raster = Raster.from_bands(bands, None if is_float else 65535)
    raster.missing = missing
    if is_float:
        _check_floats(bands)
    values, _ = _filled(raster)
    raster.levels = find_levels(values, raster.full_scale or 1, stretch_faint=not is_float)
    return raster


def from_array(array: np.ndarray, color: bool, size: Size) -> np.ndarray:
    """Convert what `open_array` takes. Floats and 16 bits never pass through eight."""
    opened = open_array(array)
    if isinstance(opened, Image.Image):
        return from_pil(opened, color, size)
    values, missing = _filled(opened)
    levels = cast(Levels, opened.levels)
    return _from_floats(_scaled(values, levels), _opacity(opened, levels), missing, color, size)


def _pil_image_of_integers(bands: np.ndarray, missing: np.ndarray | None) -> Image.Image:
    if bands.dtype.kind == "b":
        bands = np.where(bands, np.uint8(255), np.uint8(0))
    elif bands.dtype != np.uint8:
        low = bands.min()
        high = bands.max()
        if low < 0 or high > 255 or (low, high) == (0, 1):
            raise ValueError(
                f"The white level of an {bands.dtype} image with values from {low} to {high} is "
                "ambiguous. Convert it to bool, uint8, uint16 or floats in [0, 1]."
            )
    raster = Raster.from_bands(bands.astype(np.uint8, copy=False), 255)
    return _pil_image(raster.values, raster.alpha, missing, None)


def _check_floats(array: np.ndarray) -> None:
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        finite = array[np.isfinite(array)]
        if not finite.size:
            raise ValueError("The image holds only NaN or infinity. Leave it out.")
        low, high = float(finite.min()), float(finite.max())
    if not _in_unit_range(low, high):
        raise ValueError(
            f"A float image must lie in [0, 1], got {low:g} to {high:g}. "
            "Divide it by its white level (255 for 8-bit values), or clip it."
        )


def deep_grey(image: Image.Image) -> Raster:
    stored = np.asarray(image)
    # Pillow opens a deep PGM as 32-bit integers, rescaled to 16 bits.
    is_16_bit = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    raster = Raster.from_bands(stored, 65535 if is_16_bit else None)
    if "transparency" in image.info:
        raster.missing = stored == image.info["transparency"]
    return raster


def _filled(raster: Raster) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values, with a typical one wherever nothing shows, and a mask of those places."""
    values = raster.values
    masks = [] if raster.missing is None else [raster.missing]
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        masks.append(~np.isfinite(values).all(axis=2))
    if raster.alpha is not None:
        masks.append(~(raster.alpha > 0))
    if not any(mask.any() for mask in masks):
        return values, None
    missing = np.logical_or.reduce(masks)
    places = np.flatnonzero(~missing)
    if not places.size:
        return np.zeros_like(values), missing
    rows, columns = np.unravel_index(places[:: places.size // 1000 + 1], missing.shape)
    typical = np.sort(values[rows, columns], axis=0)[len(rows) // 2]
    return np.where(missing[..., None], typical, values), missing


def _levels(values: np.ndarray, full_scale: int | None) -> Levels:
    if full_scale is not None:
        if values.shape[2] == 4:  # little ink is white paper, not a dim picture
            return 0, full_scale
        return find_levels(values, full_scale, stretch_faint=full_scale > 255)
    low, high = value_range(values)
    if low == high:
        return 0, 1
    is_signed = low < -high / 100  # however small its values
    if values.dtype.kind == "f" and _in_unit_range(low, high) and not is_signed:
        return find_levels(values, 1, stretch_faint=True)
    return low, high  # no white level is stated: stretch, as scientific viewers do


def _scaled(values: np.ndarray, levels: Levels) -> np.ndarray:
    black, white = levels
    # Wide types can hold an offset that would swamp the picture in float32.
    dtype = np.float64 if values.itemsize > 2 and levels != (0, 1) else np.float32
    with np.errstate(over="ignore"):  # a wild value becomes infinite, and is clipped
        shifted = np.subtract(values, black, dtype=dtype) if black else values
        scaled = np.divide(shifted, white - black, dtype=dtype)
    if values.dtype.kind != "u" or levels != (0, np.iinfo(values.dtype).max):
        scaled.clip(0, 1, out=scaled)
    return np.asarray(scaled, dtype=np.float32)


def _opacity(raster: Raster, levels: Levels) -> np.ndarray | None:
    if raster.alpha is None:
        return None
    alpha = np.nan_to_num(raster.alpha)
    peak = float(alpha.max())
    opaque = raster.full_scale or max(peak, 1)
    is_rescaled = levels != (0, opaque)
    if raster.full_scale and is_rescaled and 255 <= peak < opaque / 4:
        # Alpha has as few bits as the colours.
        black, white = levels
        opaque = max(2 ** int(peak).bit_length() - 1, white if black == 0 else 0)
    return _scaled(alpha, (0, opaque))


def _from_floats(
    shown: np.ndarray,
    alpha: np.ndarray | None,
    missing: np.ndarray | None,
    color: bool,
    size: Size,
) -> np.ndarray:
    if missing is not None:
        shown[missing] = 1
    planes = list(np.moveaxis(shown, 2, 0))
    if alpha is not None:
        planes = [plane * alpha + (1 - alpha) for plane in planes]
    if len(planes) == 3 and not color:
        planes = [_LUMA[0] * planes[0] + _LUMA[1] * planes[1] + _LUMA[2] * planes[2]]
    if size != shown.shape[1::-1]:
        images = [Image.fromarray(np.ascontiguousarray(plane)) for plane in planes]
        planes = [np.asarray(resized(image, size)) for image in images]
    if color:
        return np.stack(planes * (3 // len(planes)), axis=2).clip(0, 1)
    return planes[0].clip(0, 1)


def _pil_image(
    values: np.ndarray, alpha: np.ndarray | None, missing: np.ndarray | None, profile: bytes | None
) -> Image.Image:
    """Wrap (H, W, 1 | 3 | 4) bytes of grey, RGB or CMYK, composited on white."""
    height, width, n_colors = values.shape
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[n_colors]
    image = Image.frombuffer(mode, (width, height), np.ascontiguousarray(values), "raw", mode, 0, 1)
    if missing is not None:
        alpha = np.where(missing, np.uint8(0), np.uint8(255) if alpha is None else alpha)
    if alpha is not None:
        paper = Image.new(mode, image.size, 0 if mode == "CMYK" else "white")
        paper.paste(image, mask=Image.fromarray(np.ascontiguousarray(alpha)))
        image = paper
    image.info["icc_profile"] = profile
    return image


def _top_byte(values: np.ndarray) -> np.ndarray:
    return values if values.itemsize == 1 else (values >> 8).astype(np.uint8)


def _rounded(shown: np.ndarray) -> np.ndarray:
    return np.rint(255 * shown).astype(np.uint8)


def _opaque_mode(image: Image.Image) -> str:
    if image.mode in ("1", "L", "LA"):
        return "L"
    return "CMYK" if image.mode == "CMYK" else "RGB"


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def resized(
    image: Image.Image, size: Size, box: tuple[int, int, int, int] | None = None
) -> Image.Image:
    """Return the image, or the part `box` of it, at `size`."""
    if size == image.size and box is None:
        return image
    return image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3)


def _in_unit_range(low: float, high: float) -> bool:
    return low >= -_ROUNDING and high <= 1 + _ROUNDING
