"""Embedded colour profiles to sRGB."""

from functools import lru_cache
from io import BytesIO
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# A profile that moves no colour by more of the 255 levels counts as sRGB. Many makers write sRGB
# with a plain gamma of 2.2, which moves the shadows by 9.
_TOLERANCE = 10


@lru_cache(maxsize=32)
def transform_to_srgb(profile: bytes, mode: str) -> ImageCmsTransform | None:
    """Return the transform from `mode` ("L", "RGB" or "CMYK") to RGB, or None if none is needed."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None  # viewers ignore a profile that is broken, or meant for another mode
    if mode != "CMYK" and _largest_change(transform, mode) <= _TOLERANCE:
        return None
    return transform


def profile_of_primaries(primaries: list[float], white: list[float]) -> bytes:
    """Return an ICC profile with sRGB's tone curve, given (x, y) of red, green, blue and white."""
    import imagecodecs

    coded = np.linspace(0, 1, 1024, dtype=np.float32)
    linear = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    profile = imagecodecs.cms_profile(
        "rgb", whitepoint=white, primaries=primaries, transferfunction=linear
    )
    # Without its date of creation, the profile is found in the cache the next time.
    return profile[:24] + bytes(12) + profile[36:]


def _largest_change(transform: ImageCmsTransform, mode: str) -> int:
    colors = list(product(range(0, 256, 15), repeat=3))
    probe = Image.fromarray(np.array([colors], dtype=np.uint8)).convert(mode)
    before = np.asarray(probe.convert("RGB"), dtype=int)
    after = np.asarray(transform.apply(probe), dtype=int)
    return int(np.abs(after - before).max())
