"""Maps over images."""

from typing import cast

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from scipy import ndimage

from hsm_rs._checks import check_count, real_array
from hsm_rs._encoding.layout import Layout, LayoutSpec, region_shares, resampled
from hsm_rs._images.checks import Size
from hsm_rs._kernel.exact import check_square
from hsm_rs._places.canvas import Canvas
from hsm_rs.io.images import ImageLike, View, target_size
from hsm_rs.plot._figures import (
    SIGNED,
    as_text,
    axes_or_new,
    boxes_of,
    new_axes,
    outline,
    signed_scale,
    write_cells,
)
from hsm_rs.plot._quality import Names

#: The longer side of a picture as it is drawn, and of a map over it.
_PICTURE, _MAP = 1024, 256
#: The values shown as black and as white. Lifting black to a grey lets colours over it be read.
_PALE = (-0.35, 1)
_ZONES = [f"{y} {x}" for y in ("top", "middle", "bottom") for x in ("left", "centre", "right")]
#: tab20's strong colours, then its pale ones. Rarer classes share black.
_CLASS_COLOURS = np.r_[colormaps["tab20"](np.r_[0:20:2, 1:20:2]), [[0, 0, 0, 1]]]


def _canvas(image: ImageLike | Canvas) -> Canvas:
    return image if isinstance(image, Canvas) else Canvas.read(image)


def _figure_size(size: Size, panels: int, beside: float) -> tuple[float, float]:
    width, height = 5 * np.divide(size, max(size))
    return panels * max(width, 2) + beside, max(height, 2.4) + 0.9


def _show(ax: Axes, canvas: Canvas, *, pale: bool = False) -> None:
    """Draw the picture on axes in pixels, in colour or in pale grey."""
    width, height = canvas.size
    pixels = canvas.overview(_PICTURE, color=not pale)
    ax.imshow(pixels, "gray", Normalize(*_PALE), extent=(0, width, height, 0))
    ax.set(xlabel="x (pixels)", ylabel="y (pixels)")


def _overlay(ax: Axes, canvas: Canvas, colours: np.ndarray, smooth: bool = True) -> None:
    _show(ax, canvas, pale=True)
    width, height = canvas.size
    ax.imshow(colours, extent=(0, width, height, 0), interpolation="bilinear" if smooth else "none")


def _heat_colours(values: np.ndarray, scale: Normalize) -> np.ndarray:
    """Return RGBA, the more opaque the further from zero."""
    colours = SIGNED(scale(values))
    colours[..., 3] = 0.25 + 0.5 * np.abs(2 * scale(values) - 1).clip(0, 1)
    return colours


def _density(heat: np.ndarray, grid: tuple[int, int]) -> tuple[np.ndarray, Normalize]:
    """Return the score that the image would get if it were all like each place, and a scale."""
    density = resampled(heat, grid) * np.prod(grid)
    return density, signed_scale(np.quantile(np.abs(density), 0.995))


def painted(canvas: Canvas, heat: np.ndarray, size: int) -> np.ndarray:
    """Return the map of `evidence` as RGB pixels, which is far quicker than drawing axes."""
    grey = Normalize(*_PALE)(canvas.overview(size, color=False))
    colours = _heat_colours(*_density(heat, grey.shape))
    opacity = colours[..., 3:]
    return np.asarray(opacity * colours[..., :3] + (1 - opacity) * grey[..., None])


def evidence(
    image: ImageLike | Canvas, heat: ArrayLike, label: object = None, *, ax: Axes | None = None
) -> Figure:
    """Draw a map from `hsm_rs.evidence` over its image: red for the class, blue against.

    The scale is the score that the image would get if all of it were like that place. Without
    `ax`, the image itself is shown beside the map.

    Parameters
    ----------
    image : path, PIL image or array
    heat : array of shape (H, W)
    label : optional
        The class, for the title.
    """
    heat = real_array("heat", heat, np.float32)
    if heat.ndim != 2 or not heat.size:
        raise ValueError(f"heat must have shape (H, W), got {heat.shape}.")
    canvas = _canvas(image)
    if ax is None:
        _, (plain, ax) = new_axes(2, _figure_size(canvas.size, 2, 2.2))
        _show(plain, canvas)
    density, scale = _density(heat, target_size(heat.shape[::-1], View(False, _MAP))[::-1])
    _overlay(ax, canvas, _heat_colours(density, scale))
    ax.figure.colorbar(ScalarMappable(scale, SIGNED), ax=ax, shrink=0.8, label="Evidence")
    name = "Score" if label is None else f"{as_text(label)}: score"
    ax.set_title(f"{name} {density.mean():+.2f}")
    return cast(Figure, ax.figure)


def _class_at(boxes: np.ndarray, scores: np.ndarray, size: Size) -> np.ndarray:
    """Return the best class at each place of a map, or -1 where no window lies."""
    shape = target_size(size, View(False, _MAP))[::-1]
    scaled = boxes * np.tile(np.divide(shape[::-1], size), 2)
    candidates = np.unique(scores.argmax(axis=1))
    sums = np.zeros((*shape, len(candidates)))
    is_covered = np.zeros(shape, bool)
    corners = np.c_[np.floor(scaled[:, :2]), np.ceil(scaled[:, 2:])].astype(int).clip(0)
    for (left, top, right, bottom), values in zip(corners, scores[:, candidates], strict=True):
        part = sums[top:bottom, left:right]
        # A window says most about its middle.
        down, across = (np.hanning(length + 2)[1:-1] ** 2 for length in part.shape[:2])
        part += np.outer(down, across)[..., None] * values
        is_covered[top:bottom, left:right] = True
    return np.where(is_covered, candidates[sums.argmax(axis=2)], -1)


def class_map(
    image: ImageLike | Canvas,
    boxes: ArrayLike,
    scores: ArrayLike,
    names: Names | None = None,
    *,
    outlined: ArrayLike = (),
    ax: Axes | None = None,
) -> Figure:
    """Colour each place of an image by the class that the windows over it score highest.

    Parameters
    ----------
    image : path, PIL image or array
    boxes, scores : arrays of shapes (m, 4) and (m, C)
        From `locate`.
    names : sequence, optional
        What the columns stand for: the classifier's `names`.
    outlined : array of shape (k, 4), optional
        Boxes to draw.
    """
    boxes, scores = real_array("boxes", boxes), real_array("scores", scores)
    if scores.ndim != 2 or not scores.size or boxes.shape != (len(scores), 4):
        raise ValueError(f"Give (m, 4) boxes and (m, C) scores, not {boxes.shape}, {scores.shape}.")
    names = range(scores.shape[1]) if names is None else names
    canvas = _canvas(image)
    best = _class_at(boxes, scores, canvas.size)
    areas = np.bincount(best[best >= 0], minlength=scores.shape[1])
    shown = np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)]
    colour_of = np.full(scores.shape[1], len(_CLASS_COLOURS) - 1)
    named = shown[: len(_CLASS_COLOURS) - 1]
    colour_of[named] = np.arange(len(named))
    colours = _CLASS_COLOURS[colour_of[best]]
    colours[..., 3] = 0.55 * (best >= 0)

    width, height = _figure_size(canvas.size, 1, 0)
    ax = axes_or_new(ax, (1.6 * width + 2.6, max(1.5 * height, 5)))
    _overlay(ax, canvas, colours, smooth=False)
    for box in np.reshape(outlined, (-1, 4)):
        outline(ax, box, fill=False, edgecolor="black", linewidth=1)
    labels = [f"{as_text(names[c])}: {100 * areas[c] / best.size:.1f}%" for c in named.tolist()]
    labels += ["others"] * (len(named) < len(shown))
    keys = [Patch(color=colour, alpha=0.7) for colour in _CLASS_COLOURS[: len(labels)]]
    ax.legend(keys, labels, title="Area", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return cast(Figure, ax.figure)


def _relative_match(layout: Layout, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return by how many percent each place's regions match better than their weights predict."""
    expected = layout.spread(weights * shares.sum() / weights.sum())
    ratios = np.divide(layout.spread(shares), expected, np.ones_like(expected), where=expected != 0)
    return ndimage.gaussian_filter(100 * (ratios - 1), 2)


def match(
    first: ImageLike,
    second: ImageLike,
    shares: ArrayLike,
    layout: LayoutSpec,
    *,
    R: ArrayLike | None = None,
    n_pairs: int = 3,
) -> Figure:
    """Show where the similarity of two images comes from. Each panel accounts for all of it.

    Two maps give each place's part, relative to the average place. A table gives the percentage
    between each ninth of one image and each ninth of the other.

    Parameters
    ----------
    first, second : path, PIL image or array
    shares : array of shape (N, N)
        From `explain_match`.
    layout : Layout, or what it takes
    R : array of shape (N, N), optional
        The R of `shares`. The maps then allow for the regions that it favours in any two images.
    n_pairs : int, default=3
        The strongest pairs of regions that do not overlap, which only HSM compares. Each is marked
        by one letter on both images.
    """
    shares = check_square(shares, "shares")
    boxes = boxes_of(layout, len(shares))
    regions = Layout(layout)
    total = shares.sum() or 1.0
    canvases = [_canvas(image) for image in (first, second)]
    figure, (*pictures, table) = new_axes(3, (14.5, 5.2))
    figure.set_layout_engine("constrained")  # compressing panels of unequal shapes overlaps them

    weights = np.ones_like(shares) if R is None else np.abs(check_square(R))
    maps = [_relative_match(regions, shares.sum(axis), weights.sum(axis)) for axis in (1, 0)]
    scale = signed_scale(np.array(maps))
    for ax, canvas, heat, title in zip(pictures, canvases, maps, ("First", "Second"), strict=True):
        _overlay(ax, canvas, _heat_colours(heat, scale))
        ax.set_title(f"{title} image")
    label = "% above the average place"
    figure.colorbar(
        ScalarMappable(scale, SIGNED), ax=pictures, shrink=0.5, label=label, location="bottom"
    )

    apart = np.where(regions.overlap() < 1e-9, shares, 0)
    for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: check_count("n_pairs", n_pairs, least=0)]:
        pair = np.unravel_index(apart.argmax(), apart.shape)
        if apart[pair] > 0:
            for ax, canvas, box in zip(pictures, canvases, boxes[list(pair)], strict=True):
                x, y = (box[:2] + box[2:]) / 2 * canvas.size
                badge = {"boxstyle": "circle", "facecolor": "white"}
                ax.text(x, y, letter, ha="center", va="center", weight="bold", bbox=badge)
        apart[pair[0]] = apart[:, pair[1]] = 0  # each region gets one letter

    zones = region_shares(layout, 3, 3)
    percent = 100 * zones.T @ shares @ zones / total
    limits = signed_scale(percent)
    figure.colorbar(table.imshow(percent, SIGNED, limits), ax=table, shrink=0.7, label="% of K")
    write_cells(table, percent, np.abs(percent) > 0.6 * np.abs(percent).max(), 9)
    table.set_xticks(range(9), _ZONES, rotation=45, ha="right")
    table.set_yticks(range(9), _ZONES)
    table.set(xlabel="Second image", ylabel="First image")
    across = 100 * (shares.sum() - shares.trace()) / total
    figure.suptitle(f"K = {shares.sum():.4g}, of which {across:.0f}% is between different regions")
    return figure
