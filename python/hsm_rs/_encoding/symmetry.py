"""Flips and quarter turns of whole images, which are arrays of shape (H, W) or (H, W, C)."""

import numpy as np


def turns(pixels: np.ndarray, symmetry: str) -> list[np.ndarray]:
    """Return the one, two or eight images that `symmetry` takes to be alike."""
    if symmetry == "none":
        return [pixels]
    mirrored = [pixels, pixels[:, ::-1]]
    if symmetry == "mirror":
        return mirrored
    return [np.rot90(side, quarters) for side in mirrored for quarters in range(4)]


def _leaning(profile: np.ndarray) -> float:
    """Return how far values lean towards their end: the opposite, exactly, if they are reversed."""
    half = len(profile) // 2
    excess = profile[: -half - 1 : -1] - profile[:half]
    return float(np.dot(excess, np.linspace(1, 0, half, endpoint=False)))


def standard_turn(planes: np.ndarray, symmetry: str) -> np.ndarray:
    """Turn (C, H, W) planes so that the first is brighter to the right, and then to the bottom.

    A grid of patches starts at a corner, so it is only then the same for all turns of an image.
    """
    if symmetry == "none":
        return planes
    across = _leaning(planes[0].sum(axis=0, dtype=np.float64))
    if across < 0:
        planes = planes[:, :, ::-1]
    if symmetry == "any":
        down = _leaning(planes[0].sum(axis=1, dtype=np.float64))
        if down < 0:
            planes = planes[:, ::-1]
        height, width = planes.shape[1:]
        if (width, abs(across)) < (height, abs(down)):
            planes = planes.swapaxes(1, 2)
    return np.ascontiguousarray(planes)
