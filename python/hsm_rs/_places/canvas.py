"""A picture of any size, held once in eight bits, from which parts are cut at any scale."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hsm_rs._images.checks import Size, check_size
from hsm_rs._images.formats import Opened
from hsm_rs._images.levels import find_levels
from hsm_rs._images.pixels import Raster, deep_grey, from_pil, from_raster, resized, shown_bytes
from hsm_rs._runtime import batches, require_memory
from hsm_rs.io.images import ImageLike, View, opening, orientation_of, target_size

#: Pixels that are converted at a time, and about the most that levels are judged from.
_STRIP = 1 << 21

Box = tuple[int, int, int, int]


def _in_strips(image: Opened) -> Image.Image:
    """Convert to RGB with little memory. All strips get the levels of the whole."""
    width, height = image.size
    if isinstance(image, Image.Image) and image.mode[0] in "IF":
        image = deep_grey(image)
    if isinstance(image, Raster) and image.levels is None:
        every = slice(None, None, int(np.sqrt(width * height / _STRIP)) + 1)
        image = replace(image, levels=image[every, every].find_levels())
    out = Image.new("RGB", image.size)
    for rows in batches(height, width, _STRIP):
        size = (width, rows.stop - rows.start)
        if isinstance(image, Raster):
            strip = np.rint(255 * from_raster(image[rows, :], True, size)).astype(np.uint8)
        else:
            strip = shown_bytes(image.crop((0, rows.start, width, rows.stop)), True, size)
        out.paste(Image.fromarray(strip), (0, rows.start))
    return out


@dataclass(frozen=True)
class Canvas:
    #: Upright, in RGB.
    image: Image.Image
    #: The value that stands for white, which is under 255 if the whole picture is dim.
    white: float

    @classmethod
    def read(cls, source: ImageLike) -> Canvas:
        with opening(source) as opened:
            check_size(opened.size)
            pixels = opened.size[0] * opened.size[1]
            require_memory(8 * pixels, "The picture", "Cut it into several.")
            image = _in_strips(opened)
            image.getexif()[ExifTags.Base.Orientation] = orientation_of(opened)
        del opened
        ImageOps.exif_transpose(image, in_place=True)
        sample = np.asarray(image.reduce(int(np.sqrt(pixels / _STRIP)) + 1))
        return cls(image, find_levels(sample, 255, stretch_faint=False)[1])

    @property
    def size(self) -> Size:
        return self.image.size

    def cut(self, box: Box, size: Size) -> Image.Image:
        return resized(self.image, size, box)

    def pixels(self, cut: Image.Image, color: bool) -> np.ndarray:
        """Return a cut as `read_image` would, but at the brightness of the whole picture."""
        return from_pil(cut, color, cut.size, self.white)

    def overview(self, max_size: int, color: bool) -> np.ndarray:
        """Return the pixels of the whole picture, scaled down to a longer side of `max_size`."""
        size = target_size(self.size, View(color, max_size))
        return self.pixels(self.cut((0, 0, *self.size), size), color)
