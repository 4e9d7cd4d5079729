"""Where the regions of an image lie."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hsm_rs._checks import check_choice, real_array
from hsm_rs._core import MAX_REGIONS
from hsm_rs._runtime import batches, zeros
from hsm_rs._schema import Saved

#: Of a map of the regions. The usual grids divide it.
_MAP_SIDE = 48


def _grid(rows: int, columns: int, shifted: bool = False) -> list[tuple[float, ...]]:
    """Cells by rows; `shifted` gives those that lie half a cell further in."""
    ys, xs = (np.arange(count - shifted) + shifted / 2 for count in (rows, columns))
    return [(x / columns, y / rows, (x + 1) / columns, (y + 1) / rows) for y in ys for x in xs]


def _parse(spec: str) -> list[tuple[float, ...]]:
    boxes: list[tuple[float, ...]] = []
    for part in spec.lower().replace(" ", "").split("+"):
        if part == "hsm31":
            boxes += _grid(1, 1) + _grid(2, 2) + _grid(2, 2, True) + _grid(4, 4) + _grid(4, 4, True)
        elif match := re.fullmatch(r"([1-9]\d{0,8})x([1-9]\d{0,8})", part):
            rows, columns = map(int, match.groups())
            _check_size(len(boxes) + rows * columns)
            boxes += _grid(rows, columns)
        else:
            raise ValueError(
                f'layout must be "hsm31", grids of rows x columns like "1x1+2x2+3x1", or a list of '
                f"boxes; got {spec!r}."
            )
    return boxes


def _check_size(count: int) -> None:
    if count > MAX_REGIONS:
        raise ValueError(f"The layout has {count:,} regions; the limit is {MAX_REGIONS:,}.")


@dataclass(frozen=True)
class Layout(Saved):
    """A list of rectangular regions, which may overlap.

    Parameters
    ----------
    spec : str, Layout, or array of shape (N, 4), default="hsm31"
        Grids of rows x columns joined by "+", each listed by rows; or boxes (x0, y0, x1, y1) in
        [0, 1] from the top left. "hsm31" is the HSM paper's layout: the whole image; 2 x 2 quarters
        and a centred quarter; 4 x 4 cells and the 3 x 3 cells shifted by half a cell.

    Examples
    --------
    >>> len(Layout("hsm31")), Layout("2x1").boxes.tolist()
    (31, [[0.0, 0.0, 1.0, 0.5], [0.0, 0.5, 1.0, 1.0]])
    """

    spec: LayoutSpec = "hsm31"

    def __post_init__(self) -> None:
        spec = self.spec.spec if isinstance(self.spec, Layout) else self.spec
        if isinstance(spec, str):
            _check_size(len(_parse(spec)))
        else:
            boxes = real_array("layout", spec)
            if boxes.ndim != 2 or boxes.shape[1] != 4 or not len(boxes):
                raise ValueError(f"layout's boxes must have shape (N, 4), got {boxes.shape}.")
            if boxes.min() < 0 or boxes.max() > 1 or (boxes[:, :2] >= boxes[:, 2:]).any():
                raise ValueError("Each box (x0, y0, x1, y1) needs 0 <= x0 < x1 <= 1, and so for y.")
            _check_size(len(boxes))
            spec = tuple(map(tuple, boxes.tolist()))
        object.__setattr__(self, "spec", spec)

    @property
    def boxes(self) -> np.ndarray:
        """The (N, 4) boxes (x0, y0, x1, y1)."""
        return np.array(_parse(self.spec) if isinstance(self.spec, str) else self.spec)

    @property
    def areas(self) -> np.ndarray:
        """Each region's share of the image."""
        left, top, right, bottom = self.boxes.T
        return np.asarray((right - left) * (bottom - top))

    @property
    def n_regions(self) -> int:
        """N."""
        return len(self.boxes)

    def __len__(self) -> int:
        return self.n_regions

    def __add__(self, other: Layout) -> Layout:
        if isinstance(self.spec, str) and isinstance(other.spec, str):
            return Layout(f"{self.spec}+{other.spec}")
        return Layout([*self.boxes, *other.boxes])

    def overlap(self) -> np.ndarray:
        """Return each pair's common area over the geometric mean of their areas: a valid R."""
        low, high = self.boxes[:, :2], self.boxes[:, 2:]
        sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
        common = np.maximum(sides, 0).prod(axis=2)
        return common / np.sqrt(np.outer(common.diagonal(), common.diagonal()))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Return a square map on which each region's value lies evenly."""
        boxes = self.boxes
        down, across = (_coverage(boxes[:, axis::2], _MAP_SIDE) for axis in (1, 0))
        return (down.T * values) @ across


type LayoutSpec = ArrayLike | Layout


def _coverage(intervals: np.ndarray, count: int) -> np.ndarray:
    """Return the share of each interval that lies in each of `count` equal parts of [0, 1]."""
    low, high = intervals.T
    edges = np.arange(count + 1) / count
    lengths = np.minimum(high[:, None], edges[1:]) - np.maximum(low[:, None], edges[:-1])
    return np.maximum(lengths, 0) / (high - low)[:, None]


def resampled(heat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a map on a grid of another shape, with the same sum over any part of it."""
    cells = (np.c_[:count, 1 : count + 1] / count for count in heat.shape)
    down, across = (_coverage(*axis).astype(heat.dtype) for axis in zip(cells, shape, strict=True))
    return down.T @ heat @ across


def region_shares(layout: LayoutSpec, height: int, width: int) -> np.ndarray:
    """Return the share of each region that each place of a map has, as (N, height * width)."""
    boxes = Layout(layout).boxes
    down, across = _coverage(boxes[:, 1::2], height), _coverage(boxes[:, ::2], width)
    return (down[:, :, None] * across[:, None]).reshape(len(boxes), -1).astype(np.float32)


def pool_regions(
    feature_maps: ArrayLike, layout: LayoutSpec, *, channel_axis: int, pooling: str = "mean"
) -> np.ndarray:
    """Pool the feature maps of a CNN or vision transformer over the regions of a layout.

    Parameters
    ----------
    feature_maps : array of shape (n, d, H, W) or (n, H, W, d)
        A network's output for each image and place.
    layout : Layout, str or array of boxes
        The regions, such as "hsm31" or the grids "1x1+2x2".
    channel_axis : {1, 3, -3, -1}
        Which axis is d. There is no default, because a wrong guess would go unnoticed.
    pooling : {"mean", "max"}, default="mean"
        The mean weighs each position by its area inside the region, so H and W need not divide
        evenly. The maximum is over the positions that the region touches.

    Returns
    -------
    float32 ndarray of shape (n, N, d), not normalised

    Examples
    --------
    >>> pool_regions([[[[1, 2], [3, 4]]]], "1x1+2x1", channel_axis=1).ravel()
    array([2.5, 1.5, 3.5], dtype=float32)
    """
    check_choice("pooling", pooling, ["mean", "max"])
    maps = np.asarray(feature_maps)
    if maps.dtype.kind not in "biuf":
        raise ValueError(f"feature_maps must hold real numbers, but its type is {maps.dtype}.")
    if maps.ndim != 4 or 0 in maps.shape[1:] or channel_axis not in (1, 3, -3, -1):
        raise ValueError(
            "feature_maps must be (n, d, H, W) with channel_axis=1, or (n, H, W, d) with "
            f"channel_axis=-1; got shape {maps.shape} and channel_axis={channel_axis!r}. "
            "Reshape a transformer's patch tokens to their grid first."
        )
    n, height, width, depth = np.moveaxis(maps, channel_axis, -1).shape
    shares = region_shares(layout, height, width)
    out = zeros((n, len(shares), depth), np.float32, "The pooled features", "Pool fewer images.")
    for rows in batches(n, 4 * height * width * depth, 1 << 22):
        part = np.moveaxis(maps[rows].astype(np.float32, copy=False), channel_axis, -1)
        part = part.reshape(len(part), -1, depth)
        if pooling == "mean":
            with np.errstate(invalid="ignore"):
                np.matmul(shares, part, out=out[rows])
        else:
            for region, share in enumerate(shares):
                out[rows, region] = part[:, share > 1e-9].max(axis=1)
    if not np.isfinite(out).all():
        raise ValueError("feature_maps contains NaN, infinity or values too large for float32.")
    return out
