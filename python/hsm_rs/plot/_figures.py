"""What all plots share: figures, colours, and users' names as text."""

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hsm_rs._encoding.layout import Layout, LayoutSpec

SIGNED = colormaps["RdBu_r"]
_LONGEST_NAME = 28


def new_axes(columns: int, size: tuple[float, float]) -> tuple[Figure, np.ndarray]:
    figure, axes = pyplot.subplots(1, columns, figsize=size, layout="compressed", squeeze=False)
    pyplot.close(figure)  # the caller owns it; pyplot would keep it alive and show it twice
    return figure, axes[0]


def axes_or_new(ax: Axes | None, size: tuple[float, float]) -> Axes:
    return ax or new_axes(1, size)[1][0]


def signed_scale(values: np.ndarray) -> Normalize:
    largest = float(np.abs(values).max(initial=0)) or 1.0
    return Normalize(-largest, largest)


def as_text(name: object) -> str:
    """Return a name that matplotlib shows as it is, and not as mathematics."""
    text = "".join(letter if letter.isprintable() else "?" for letter in str(name))
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
    return text.replace("$", r"\$")


def boxes_of(layout: LayoutSpec, count: int) -> np.ndarray:
    boxes = Layout(layout).boxes
    if len(boxes) != count:
        raise ValueError(f"layout has {len(boxes)} regions, but the matrix has {count}.")
    return boxes


def outline(ax: Axes, box: np.ndarray, **style: object) -> None:
    ax.add_patch(Rectangle((box[0], box[1]), *(box[2:] - box[:2]))).update(style)


def write_cells(ax: Axes, values: np.ndarray, is_dark: np.ndarray, size: float) -> None:
    """Write each of a matrix's whole numbers but zero on its cell."""
    for row, column in np.argwhere(values.round()):
        ink = "white" if is_dark[row, column] else "black"
        text = f"{values[row, column]:.0f}"
        ax.text(float(column), float(row), text, ha="center", va="center", size=size, color=ink)
