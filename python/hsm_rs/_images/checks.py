"""The error and the limits that the image decoders share."""

Size = tuple[int, int]  # (width, height), as in Pillow

MAX_PIXELS = 300_000_000


class ImageError(ValueError):
    """An image that is damaged, too large, has too many bands or is in an unknown format."""


def check_size(size: Size) -> None:
    """Refuse an empty or enormous image. Decoders call this before they allocate."""
    width, height = size
    if not width or not height:
        raise ImageError(f"The image is empty ({width} x {height} pixels). Leave it out.")
    if width * height > MAX_PIXELS:
        raise ImageError(
            f"The image has {width} x {height} pixels, over the limit of {MAX_PIXELS:,}. "
            "Scale it down first."
        )


def check_bands(count: int) -> None:
    """Refuse an image that has more bands than a picture can show."""
    if count > 4:
        raise ImageError(
            f"The image has {count} bands, and at most four can be read. Pick one or three: save "
            "them with `gdal_translate -b 4 -b 3 -b 2 in.tif out.tif`, or pass an array such as "
            "`bands[..., [3, 2, 1]]`, with its channels last."
        )
