"""Where windows lie, and which of those that overlap are kept."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs._checks import check_count, check_number, real_array
from hsm_rs._errors import InputError, Option
from hsm_rs._images.checks import Size

#: A side, or a list of sides and of (width, height) pairs.
type WindowSizes = int | Sequence[int | tuple[int, int]]
#: The default stride is the window's shorter side over this.
_STEPS_A_WINDOW = 8


def window_sizes(window: WindowSizes) -> list[Size]:
    sizes = []
    for size in window if isinstance(window, Iterable) else [window]:
        pair = (size, size) if isinstance(size, Integral) else size
        if np.shape(pair) != (2,):
            kinds = "a side in pixels, or a list of sides and (width, height) pairs"
            raise InputError(Option("window"), f" must be {kinds}; got {window!r}.")
        width, height = (check_count("window", side) for side in np.asarray(pair).tolist())
        sizes.append((width, height))
    if not sizes:
        raise InputError(Option("window"), " is empty. Give at least one size.")
    return list(dict.fromkeys(sizes))


class WindowGrid(NamedTuple):
    """Windows of one size, at each of the left sides `xs` and the top sides `ys`."""

    size: Size
    xs: np.ndarray
    ys: np.ndarray

    @classmethod
    def over(cls, image: Size, size: Size, stride: int | None) -> WindowGrid:
        """The last window each way is moved back to the edge, so that no pixel is left out."""
        if size[0] > image[0] or size[1] > image[1]:
            sizes = f" of {size[0]} x {size[1]} does not fit in {image[0]} x {image[1]} pixels."
            raise InputError(Option("window"), sizes, " Choose a smaller one.")
        step = max(min(size) // _STEPS_A_WINDOW, 1) if stride is None else stride
        lasts = np.subtract(image, size)
        return cls(size, *(np.r_[: last : check_count("stride", step), last] for last in lasts))

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.xs) * len(self.ys)

    @property
    def bounds(self) -> tuple[int, int, int, int]:
        right, bottom = self.xs[-1] + self.size[0], self.ys[-1] + self.size[1]
        return int(self.xs[0]), int(self.ys[0]), int(right), int(bottom)

    def boxes(self) -> np.ndarray:
        """Return (x0, y0, x1, y1) for each window, by rows."""
        corners = np.stack(np.meshgrid(self.xs, self.ys), axis=-1).reshape(-1, 2)
        return np.hstack([corners, corners + self.size])


def suppress_overlaps(boxes: ArrayLike, values: ArrayLike, overlap: float = 0.1) -> np.ndarray:
    """Keep the best box, drop those that overlap it, and go on with the rest.

    Parameters
    ----------
    boxes : array of shape (m, 4)
        (x0, y0, x1, y1), as from `locate`.
    values : array of shape (m,)
        Higher is better: one class's scores, say, or each box's highest.
    overlap : float from 0 to 1, default=0.1
        The largest intersection over union that two kept boxes may have.

    Returns
    -------
    ndarray
        The rows that are kept, the best first.

    Examples
    --------
    >>> suppress_overlaps([[0, 0, 4, 4], [1, 0, 5, 4], [5, 0, 9, 4]], [0.5, 0.9, 0.7])
    array([1, 2])
    """
    boxes, values = real_array("boxes", boxes), real_array("values", values)
    if values.ndim != 1 or boxes.shape != (len(values), 4):
        raise ValueError(
            f"boxes and values must have shapes (m, 4) and (m,), got {boxes.shape} and "
            f"{values.shape}."
        )
    limit = check_number("overlap", overlap, zero=True, most=1)
    # In order of their tops, a box's neighbours lie in one run.
    downwards = np.argsort(boxes[:, 1], kind="stable")
    left, top, right, bottom = boxes[downwards].T.copy()
    areas = (right - left) * (bottom - top)
    tallest = (bottom - top).max(initial=0)
    is_free = np.ones(len(boxes), bool)
    kept = []
    for i in np.argsort(-values[downwards], kind="stable").tolist():
        if is_free[i]:
            kept.append(i)
            near = slice(*np.searchsorted(top, [top[i] - tallest, bottom[i]]))
            across = np.minimum(right[near], right[i]) - np.maximum(left[near], left[i])
            down = np.minimum(bottom[near], bottom[i]) - np.maximum(top[near], top[i])
            common = across.clip(0) * down.clip(0)
            is_free[near] &= common <= limit * (areas[near] + areas[i] - common)
    return downwards[kept]
