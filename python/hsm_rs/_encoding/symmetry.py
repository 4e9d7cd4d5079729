"""Flips and quarter turns of whole images, which are arrays of shape (H, W) or (H, W, C)."""

from typing import NamedTuple

import numpy as np


def turns(pixels: np.ndarray, symmetry: str) -> list[np.ndarray]:
    """Return the one, two or eight images that `symmetry` takes to be alike."""
    if symmetry == "none":
        return [pixels]
    mirrored = [pixels, pixels[:, ::-1]]
    if symmetry == "mirror":
        return mirrored
    return [np.rot90(side, quarters) for side in mirrored for quarters in range(4)]


def turned_back(maps: list[np.ndarray], symmetry: str) -> list[np.ndarray]:
    """Undo `turns` on a map for each turn. A single map is shared evenly among them."""
    count = len(turns(maps[0], symmetry))
    maps = maps if len(maps) == count else [maps[0] / count] * count
    sides = max(count // 2, 1)
    upright = [np.rot90(heat, -(number % sides)) for number, heat in enumerate(maps)]
    return [heat[:, ::-1] if number >= sides else heat for number, heat in enumerate(upright)]


def _leaning(profile: np.ndarray) -> float:
    """Return how far values lean towards their end: the opposite, exactly, if they are reversed."""
    half = len(profile) // 2
    excess = profile[: -half - 1 : -1] - profile[:half]
    return float(np.dot(excess, np.arange(half, 0, -1))) / max(half, 1)


class Turn(NamedTuple):
    """Flips, and then a transposition."""

    flip_x: bool = False
    flip_y: bool = False
    transpose: bool = False

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        """Turn (C, H, W) planes."""
        flipped = planes[:, :: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return np.ascontiguousarray(flipped.swapaxes(1, 2) if self.transpose else flipped)

    def undone(self, plane: np.ndarray) -> np.ndarray:
        """Turn an (H, W) plane back."""
        return Turn(self.flip_x, self.flip_y)((plane.T if self.transpose else plane)[None])[0]


def standard_turn(plane: np.ndarray, symmetry: str) -> Turn:
    """Return the turn that makes an (H, W) plane brighter to the right, and then to the bottom.

    A grid of patches starts at a corner, so it is only then the same for all turns of an image.
    """
    if symmetry == "none":
        return Turn()
    across = _leaning(plane.sum(axis=0, dtype=np.float64))
    if symmetry == "mirror":
        return Turn(across < 0)
    down = _leaning(plane.sum(axis=1, dtype=np.float64))
    height, width = plane.shape
    return Turn(across < 0, down < 0, (width, abs(across)) < (height, abs(down)))
