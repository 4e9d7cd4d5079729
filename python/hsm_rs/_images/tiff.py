"""TIFF files, decoded by tifffile. Pillow misreads many of them without an error."""

import logging
from io import BytesIO

import imagecodecs
import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from hsm_rs._images.checks import ImageError, check_bands, check_size
from hsm_rs._images.pixels import Raster

# tifffile would print a line for each odd tag; what matters is raised.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_GREY = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MASK, PHOTOMETRIC.CFA)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_LIBTIFF_COLORS = (PHOTOMETRIC.LOGL, PHOTOMETRIC.LOGLUV)
_LIBTIFF_COMPRESSIONS = (2, 3, 4, 6)  # the three of fax machines, and old-style JPEG
_MAX_BANDS_AS_COLUMNS = 32


def read_tiff(content: bytes, frame: int) -> Raster:
    """Decode a page. Frame 0 is the first that is not a thumbnail."""
    with TiffFile(BytesIO(content)) as tiff:
        if not tiff.pages:
            raise OSError("the file holds no image")
        if frame == 0:
            pages = enumerate(tiff.pages)
            frame = next((i for i, page in pages if not page.aspage().is_reduced), 0)
        page = tiff.pages[frame].aspage()
        check_size((page.imagewidth, page.imagelength))
        # Some programs overstate the length of one plain block, which tifffile checks by itself.
        if _needs_libtiff(page) or not page.is_contiguous:
            _check_complete(page, len(content))
        if shape := _shape_if_bands_are_columns(tiff):
            check_size((shape[1], shape[0]))
            check_bands(shape[2])
            raster = _raster(page, tiff.asarray(maxworkers=1))
        elif _needs_libtiff(page):
            raster = Raster(_rendered(content, frame, page), 255)
        elif page.photometric == PHOTOMETRIC.CIELAB:
            raster = Raster(_lab_to_rgb(_bands(page)), 255)
        else:
            raster = _raster(page, _bands(page))
        raster.profile = page.tags.valueof("InterColorProfile")
        raster.orientation = _orientation(page)
        return raster


def _check_complete(page: TiffPage, file_size: int) -> None:
    """Refuse a truncated page, for decoders that would make up the rest."""
    if np.add(page.dataoffsets, page.databytecounts).max() > file_size:
        raise OSError("the file is truncated")


def _shape_if_bands_are_columns(tiff: TiffFile) -> tuple[int, ...] | None:
    """Recognise `imwrite` of an (H, W, bands) array, which by default stores H pages."""
    page = tiff.pages.first
    if not page.is_shaped or page.samplesperpixel > 1 or page.imagewidth > _MAX_BANDS_AS_COLUMNS:
        return None
    shape = tiff.series[0].shape
    return shape if len(shape) == 3 and shape[2] < min(shape[:2]) else None


def _orientation(page: TiffPage) -> int:
    orientation = page.tags.valueof("Orientation")
    return int(orientation) if isinstance(orientation, int) else 1


def _needs_libtiff(page: TiffPage) -> bool:
    """Whether the page needs a colour conversion, or an old compression, that tifffile lacks."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression != COMPRESSION.JPEG or page.planarconfig != 1
    return page.photometric in _LIBTIFF_COLORS or page.compression in _LIBTIFF_COMPRESSIONS


def _rendered(content: bytes, frame: int, page: TiffPage) -> np.ndarray:
    """Return 8-bit RGB in the stored order."""
    if page.photometric == PHOTOMETRIC.YCBCR and page.bitspersample != 8:
        raise _unsupported(f"YCbCr of {page.bitspersample} bits")
    rgb = imagecodecs.tiff_decode(content, index=frame, asrgb=True)[..., :3]
    # libtiff mirrors for the orientation but never transposes, so undo that.
    orientation = _orientation(page)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return rgb[::down, ::across]


def _bands(page: TiffPage) -> np.ndarray:
    """Return the samples as (H, W, bands); of a volume, the first slice."""
    is_cmyk_with_alpha = page.photometric == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 5
    if not is_cmyk_with_alpha:
        check_bands(page.samplesperpixel)
    if page.compression not in TIFF.DECOMPRESSORS:
        raise _unsupported(f"compression {getattr(page.compression, 'name', page.compression)}")
    if page.dtype is None:
        raise _unsupported(f"sample format {page.sampleformat} of {page.bitspersample} bits")
    try:
        stored = page.asarray(squeeze=False, maxworkers=1)  # (planes, depth, H, W, samples)
    except (NotImplementedError, ImportError) as error:
        raise _unsupported(f"encoding ({error})") from error
    if len(stored) == 1:
        return stored[0, 0]
    return np.moveaxis(stored[:, 0, :, :, 0], 0, 2)


def _lab_to_rgb(bands: np.ndarray) -> np.ndarray:
    if bands.dtype.kind == "f" or bands.shape[2] < 3:
        raise _unsupported("kind of L*a*b*")
    height, width, _ = bands.shape
    top_bytes = (bands[..., :3] >> 8 * (bands.itemsize - 1)).astype(np.uint8)
    return np.asarray(Image.frombytes("LAB", (width, height), top_bytes.tobytes()).convert("RGB"))


def _raster(page: TiffPage, bands: np.ndarray) -> Raster:
    if bands.dtype.kind == "b":
        bands = bands.astype(np.uint8)
    elif bands.dtype.kind == "c":
        bands = np.abs(bands)
    n_colors = _count_colors(page, bands.shape[2])
    raster = Raster(bands[..., :n_colors], _full_scale(page, bands))
    raster.missing = _no_data(page, raster.values)
    # tifffile reports an absent tag as "zero is white".
    raster.zero_is_white = page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE

    # A last band may be declared as something else, such as infrared. OpenCV declares nothing.
    if bands.shape[2] > n_colors:
        undeclared = EXTRASAMPLE.UNASSALPHA if n_colors == 3 else EXTRASAMPLE.UNSPECIFIED
        kind = page.extrasamples[-1] if page.extrasamples else undeclared
        if kind in _ALPHA:
            raster.alpha = bands[..., -1]
            raster.is_premultiplied = kind == EXTRASAMPLE.ASSOCALPHA
    if page.photometric == PHOTOMETRIC.PALETTE:
        _apply_palette(raster, page)
    return raster


def _count_colors(page: TiffPage, n_bands: int) -> int:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return 1
    if page.photometric == PHOTOMETRIC.SEPARATED and n_bands >= 4:
        return 4
    if page.photometric in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.LINEAR_RAW):
        return 3 if n_bands >= 3 else 1  # GDAL labels most stacks of bands as grey
    raise _unsupported(f"colour space {getattr(page.photometric, 'name', page.photometric)}")


def _full_scale(page: TiffPage, bands: np.ndarray) -> int | None:
    if isinstance(page.bitspersample, tuple):  # such as 5-6-5, which tifffile expands
        return np.iinfo(bands.dtype).max
    if bands.dtype.kind != "u" or page.bitspersample > 16:
        return None
    return 2**page.bitspersample - 1


def _no_data(page: TiffPage, values: np.ndarray) -> np.ndarray | None:
    try:
        declared = float(page.tags.valueof("GDAL_NODATA", "").replace(",", "."))
    except ValueError:
        return None
    if values.dtype.kind == "f":
        # The tag is text, often with fewer digits than the type's extremes need.
        tolerance = 2e-6 if abs(declared) > 1e30 else 0
        matches = np.isclose(values, np.float64(declared), rtol=tolerance, atol=0)
        with np.errstate(over="ignore"):
            matches |= values == values.dtype.type(declared)
    else:
        matches = values == declared
    # In an unsigned type the value, often 0, is also one band of a true colour.
    is_missing = matches.all(axis=2) if values.dtype.kind == "u" else matches.any(axis=2)
    return np.asarray(is_missing)


def _apply_palette(raster: Raster, page: TiffPage) -> None:
    if page.colormap is None:
        raise OSError("the palette is missing")
    shift = 8 if page.colormap.max() > 255 else 0  # the standard says 16 bits; some write 8
    palette = (page.colormap.T >> shift).astype(np.uint8)
    raster.values = palette[raster.values[..., 0]]
    if raster.alpha is not None and raster.full_scale:
        raster.alpha = np.rint(raster.alpha * (255 / raster.full_scale)).astype(np.uint8)
    raster.full_scale = 255


def _unsupported(what: str) -> ImageError:
    return ImageError(f"Its {what} is not supported. Convert it to PNG or to an RGB or grey TIFF.")
