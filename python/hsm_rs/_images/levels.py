"""Which stored values are black and white.

Descriptors vanish below an absolute contrast, so a picture that uses little of its type's range
must be scaled up. Files seldom state their true depth: 12-bit cameras write 16-bit files.

- A *dim* picture stays within a third of full scale. White becomes the next power of two if the
  picture comes near it, which undoes a change of depth exactly, and else its brightest value.
- A *faint* picture spans little of the way to white, on top of an offset. It is stretched from its
  darkest value to its brightest.
- Hot and dead pixels do not count, and a frame of noise is not amplified.
"""

import math

import numpy as np

Levels = tuple[float, float]  # (black, white)

# Shares of white. Few photographs fall below the first two, so ordinary files are only divided.
_DIM = 1 / 3
_FAINT = 1 / 4
_FAINT_IF_DIM = 1 / 2
_NEAR = 3 / 4

_SPECK = 3  # pixels across the widest defect
_MIN_SIDE = 16  # a smaller image is too small to tell a picture from noise
_MIN_CORRELATION = 0.3  # between neighbours: near 0 in sensor noise, near 1 in photographs

# In steps of an integer type.
_ROUNDING_STEPS = 2  # a range this narrow is no picture
_NOISE_STEPS = 200  # a range wider than this is more than a dark frame's noise
_MIN_WHITE = 15
_MIN_STRETCH = 63


def find_levels(values: np.ndarray, full_scale: float, *, stretch_faint: bool) -> Levels:
    """Return the levels of finite (H, W) or (H, W, C) values, nominally from 0 to `full_scale`."""
    nominal = (0.0, full_scale)
    if _is_plainly_ordinary(values, full_scale, stretch_faint):
        return nominal
    is_integer = values.dtype.kind != "f"
    if not _shows_structure(values):
        peak = float(values.max())
        if is_integer and peak - float(values.min()) > _NOISE_STEPS:
            return 0.0, _white(peak, full_scale, is_integer)
        return nominal

    low, high = _range_without_specks(values)
    rounding = _ROUNDING_STEPS if is_integer else 1e-5 * abs(high)
    if high - low <= rounding or high <= 0:
        return nominal
    white = _white(high, full_scale, is_integer)
    width = max(high - low, _MIN_STRETCH if is_integer else 0)
    faint = _FAINT if white == full_scale else _FAINT_IF_DIM
    if stretch_faint and width < faint * white:
        black = (low + high - width) / 2
        return black, black + width
    return 0.0, white


def value_range(values: np.ndarray) -> Levels:
    """Return the darkest and brightest of finite values, hot and dead pixels aside."""
    if _shows_structure(values):
        return _range_without_specks(values)
    return float(values.min()), float(values.max())


def _white(peak: float, full_scale: float, is_integer: bool) -> float:
    if peak > _DIM * full_scale:
        return full_scale
    power = 2 ** int(peak).bit_length() - 1 if is_integer else 2.0 ** math.ceil(math.log2(peak))
    white = power if peak >= _NEAR * power else peak
    return min(max(white, _MIN_WHITE), full_scale) if is_integer else white


def _is_plainly_ordinary(values: np.ndarray, full_scale: float, stretch_faint: bool) -> bool:
    """Settle most pictures from a few hundred pixels, so that they pay next to nothing."""
    down = values.shape[0] // 16 + 1
    across = values.shape[1] // 16 + 1
    sample = values[down // 2 :: down, across // 2 :: across].flatten()
    sample.sort()
    tail = len(sample) // 12  # more than one row of the sample, which may be a defect
    high = float(sample[-1 - tail])
    is_faint = stretch_faint and high - float(sample[tail]) < _FAINT * full_scale
    return high > _DIM * full_scale and not is_faint


def _shows_structure(values: np.ndarray) -> bool:
    """Whether pixels resemble their diagonal neighbours, as noise and its banding do not."""
    if min(values.shape[:2]) < _MIN_SIDE:
        return False
    here = _despeckled(values[:-1, :-1]).astype(np.float64)
    beside = _despeckled(values[1:, 1:]).astype(np.float64)
    here -= here.mean(axis=(0, 1))
    beside -= beside.mean(axis=(0, 1))
    covariance = np.mean(here * beside)
    return bool(abs(covariance) > _MIN_CORRELATION * here.std() * beside.std())


def _range_without_specks(values: np.ndarray) -> Levels:
    smooth = _despeckled(values)
    low = float(smooth.min())
    high = float(smooth.max())
    # Fine highlights are specks too, so only those far outside the rest are left out.
    reach = high - low
    is_near = (values >= np.float64(low - reach)) & (values <= np.float64(high + reach))
    near = values[is_near]
    return float(near.min()), float(near.max())


def _despeckled(values: np.ndarray) -> np.ndarray:
    """Return medians on a grid of up to 256 x 256 places: of three down, then of three across."""
    for _ in range(2):
        step = len(values) // 256 + 1
        before = values[: -2 * _SPECK : step]
        middle = values[_SPECK:-_SPECK:step]
        after = values[2 * _SPECK :: step]
        median = np.clip(middle, np.minimum(before, after), np.maximum(before, after))
        values = median.swapaxes(0, 1)
    return values
