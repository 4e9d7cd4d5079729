"""Sliding a classifier over a large picture.

Overlapping windows share their patches: a tile of the picture is described and coded once, and each
window only pools the votes inside it. An encoder that cannot do so is given crops.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator

from hsm_rs._encoding.image_encoder import ImageEncoder, SharedPart
from hsm_rs._encoding.pictures import Picture
from hsm_rs._errors import InputError, Option
from hsm_rs._images.checks import ImageError, Size
from hsm_rs._places.canvas import Canvas
from hsm_rs._places.image_model import ImageModel
from hsm_rs._places.windows import WindowGrid, WindowSizes, window_sizes
from hsm_rs._region_features import RegionArray
from hsm_rs._runtime import batches, job, map_in_threads, progress_bar, thread_count, zeros
from hsm_rs._svm.scores import class_scores
from hsm_rs.io.images import ImageLike, View, target_size

#: A tile's side, as the encoder sees it. Its coded patches then take a few hundred MB at most.
_TILE = 1536
#: The features that are scored at a time.
_BATCH_BYTES = 1 << 26
#: A window within this factor of the training images' size is not rescaled.
_SAME_SIZE = 1.25

#: The numbers of some windows, and their features.
Batch = tuple[np.ndarray, RegionArray]


def _shown_size(window: Size, encoder: ImageEncoder) -> Size:
    """Return the size at which the encoder is shown a window: that of its training images."""
    usual = encoder.training_.image_size
    zoom = 1.0 if usual is None else math.sqrt(math.prod(usual) / math.prod(window))
    if 1 / _SAME_SIZE <= zoom <= _SAME_SIZE:
        zoom = 1.0
    size = (max(round(zoom * window[0]), 1), max(round(zoom * window[1]), 1))
    # There is no need to pass through a size that the encoder would scale down again.
    needed = max((target_size(size, view) for view in encoder._views()), key=math.prod)
    return min(size, needed, key=math.prod)


@dataclass(frozen=True)
class _Crops(Sequence[Image.Image]):
    """Windows as images, cut by the thread that encodes each."""

    canvas: Canvas
    boxes: np.ndarray
    size: Size

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: int) -> Image.Image:  # type: ignore[override]
        return self.canvas.cut(tuple(self.boxes[index].tolist()), self.size)


def _cropped(encoder: ImageEncoder, canvas: Canvas, grid: WindowGrid) -> Iterator[Batch]:
    boxes = grid.boxes()
    shown = _shown_size(grid.size, encoder)
    for rows in batches(len(boxes), 4 * math.prod(encoder.region_shape_), _BATCH_BYTES):
        yield np.r_[rows], encoder.transform(_Crops(canvas, boxes[rows], shown))


def _runs(starts: np.ndarray, reach: float) -> list[np.ndarray]:
    """Cut the numbers of windows into even runs, whose `starts` lie within `reach` of the first."""
    most = max(int(np.searchsorted(starts, reach, side="right")), 1)
    return np.array_split(np.arange(len(starts)), -(-len(starts) // most))


def _tile(
    canvas: Canvas, tile: WindowGrid, scales: dict[View, np.ndarray], threads: int
) -> Picture:
    """Return the part of the picture that the windows `tile` cover, at the scale of each view."""
    left, top, right, bottom = tile.bounds

    def pixels(view: View) -> np.ndarray:
        width, height = np.rint(scales[view] * (right - left, bottom - top)).astype(int).tolist()
        return canvas.pixels(canvas.cut(tile.bounds, (width, height)), view.color)

    picture = Picture(canvas.image)
    picture.decoded = dict(zip(scales, map_in_threads(pixels, scales, threads), strict=True))
    return picture


def _pooled(
    encoder: ImageEncoder, parts: list[SharedPart], picture: Picture, tile: WindowGrid
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield runs of the windows `tile` with their features, which the next run overwrites."""
    threads = thread_count(encoder.n_jobs)
    coded = list(map_in_threads(lambda part: part.code(picture), parts, threads))
    corner, far_corner = np.reshape(tile.bounds, (2, 2))
    windows = (tile.boxes() - np.tile(corner, 2)) / np.tile(far_corner - corner, 2)
    runs = batches(len(windows), 4 * math.prod(encoder.region_shape_), _BATCH_BYTES)
    X = np.zeros((runs[0].stop, *encoder.region_shape_), np.float32)
    for rows in runs:
        some = windows[rows].astype(np.float32)
        for part, patches in zip(parts, coded, strict=True):
            patches.pool(job(threads), some, part.scales, part.first, X[: len(some)])
        yield rows, X[: len(some)]


def _shared(
    encoder: ImageEncoder, parts: list[SharedPart], canvas: Canvas, grid: WindowGrid
) -> Iterator[Batch]:
    shown = _shown_size(grid.size, encoder)
    scales = {view: np.divide(target_size(shown, view), grid.size) for view in encoder._views()}
    across, down = _TILE / np.max(list(scales.values()), axis=0) - grid.size
    for rows, columns in product(_runs(grid.ys, down), _runs(grid.xs, across)):
        tile = WindowGrid(grid.size, grid.xs[columns], grid.ys[rows])
        numbers = (rows[:, None] * len(grid.xs) + columns).ravel()
        picture = _tile(canvas, tile, scales, thread_count(encoder.n_jobs))
        for run, X in _pooled(encoder, parts, picture, tile):
            yield numbers[run], X


def _features(encoder: ImageEncoder, canvas: Canvas, grid: WindowGrid) -> Iterator[Batch]:
    try:
        encoder._inspect(Picture(Image.new("RGB", _shown_size(grid.size, encoder), "white")))
    except ImageError:
        small = f" of {grid.size[0]} x {grid.size[1]} is too small or too narrow for this model."
        raise InputError(Option("window"), small, " Choose a larger one.") from None
    _, _, width, height = grid.bounds
    overlaps = grid.count * math.prod(grid.size) > width * height
    parts = encoder._shared_parts() if overlaps else None
    return (
        _cropped(encoder, canvas, grid) if parts is None else _shared(encoder, parts, canvas, grid)
    )


def _default_window(encoder: ImageEncoder, image: Size) -> Size:
    usual = encoder.training_.image_size
    if usual is None:
        unknown = "The model does not know the size of its training images. Give "
        raise InputError(unknown, Option("window"), ".")
    return min(usual[0], image[0]), min(usual[1], image[1])


def scan(
    model: ImageModel,
    canvas: Canvas,
    window: WindowSizes | None,
    stride: int | None,
    verbose: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return what `locate` does, for a picture that has been read."""
    sizes = (
        [_default_window(model.encoder, canvas.size)] if window is None else window_sizes(window)
    )
    grids = [WindowGrid.over(canvas.size, size, stride) for size in sizes]
    work = [_features(model.encoder, canvas, grid) for grid in grids]
    firsts = np.cumsum([0, *(grid.count for grid in grids)]).tolist()
    shape = (firsts[-1], len(model.classifier.classes_))
    scores = zeros(shape, np.float64, "The scores", "Raise ", Option("stride"), ".")
    with progress_bar("Windows", verbose, total=len(scores)) as bar:
        for first, features in zip(firsts, work, strict=False):
            for rows, X in features:
                scores[first + rows] = class_scores(model.tail.decision_function(X))
                bar.update(len(rows))
    return np.vstack([grid.boxes() for grid in grids]), scores


def locate(
    model: BaseEstimator,
    image: ImageLike,
    *,
    window: WindowSizes | None = None,
    stride: int | None = None,
    verbose: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Score every window of a large image, such as an aerial mosaic or a slide.

    A window is scaled to the size of the training images, so what fills it is seen as they showed
    it. Windows that overlap share their patches, and score nearly as their crops would.

    Parameters
    ----------
    model : Pipeline
        Trained, from an encoder to a classifier, as all recipes are.
    image : path, PIL image or array
        The picture to look at.
    window : int or list, optional
        The side of a square, in pixels; or several sizes, each a side or a (width, height) pair. By
        default the size of the typical training image.
    stride : int, optional
        Pixels between windows; by default an eighth of each one's shorter side. The last window
        each way ends at the edge.
    verbose : bool, default=False
        Show a progress bar on a terminal.

    Returns
    -------
    boxes : int ndarray of shape (m, 4)
        (x0, y0, x1, y1) in the upright image, size after size, by rows.
    scores : ndarray of shape (m, C)
        As from `decision_function`, but two classes have a column each. The classifier's `decide`
        and `calibrate` turn them into labels and probabilities.
    """
    parts = ImageModel.of(model)
    return scan(parts, Canvas.read(image), window, stride, verbose)
