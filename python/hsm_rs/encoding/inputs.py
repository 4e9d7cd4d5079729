"""What encoders take: a sequence of images, or of (positions, descriptors) pairs."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hsm_rs._checks import real_array
from hsm_rs._regions import FLOAT32_RANGE
from hsm_rs._runtime import map_in_threads, thread_count


def check_sequence(images: Any) -> Sequence[Any]:
    """Return something with a length and integer indices, without loading a lazy sequence."""
    single = isinstance(images, str | bytes | os.PathLike) or hasattr(images, "getpixel")
    if single or not (hasattr(images, "__iter__") or hasattr(images, "__getitem__")):
        raise ValueError(
            f"images must be a list of images, got {images!r}. Put one image in a list."
        )
    if hasattr(images, "iloc") or not (
        hasattr(images, "__len__") and hasattr(images, "__getitem__")
    ):
        return list(images)
    return images


def for_each_image(
    work: Callable[[Any, int], Any],
    images: Sequence[Any],
    indices: Sequence[int],
    n_jobs: int | None,
    first: int = 0,
) -> Iterator[Any]:
    """Yield `work(image, index)` in order, one image a task. A ValueError names its image.

    `first` is the place of `images` in the user's list.
    """

    def named(index: int) -> Any:
        image = images[index]
        try:
            return work(image, index)
        except ValueError as error:
            is_path = isinstance(image, str | os.PathLike)
            name = os.fspath(image) if is_path else f"images[{first + index}]"
            if name in str(error):
                raise
            raise ValueError(f"{name}: {error}") from None

    threads = min(thread_count(n_jobs), len(indices))
    return map_in_threads(named, indices, threads) if threads > 1 else map(named, indices)


def check_pair(item: Any, length: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Validate one image's precomputed descriptors, of `length` values if that is known."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise ValueError('With descriptor="precomputed", an image is (positions, descriptors).')
    positions = real_array("positions", item[0], np.float32)
    descriptors = real_array("descriptors", item[1], np.float32)
    if not positions.size and not descriptors.size:
        return positions.reshape(0, 2), descriptors.reshape(0, length or 0)
    if descriptors.ndim != 2 or positions.shape != (len(descriptors), 2) or not descriptors.size:
        raise ValueError(
            "positions and descriptors must have shapes (m, 2) and (m, length), got "
            f"{positions.shape} and {descriptors.shape}."
        )
    if length is not None and descriptors.shape[1] != length:
        raise ValueError(
            f"descriptors have {descriptors.shape[1]} values, but {length} are expected."
        )
    if positions.min() < 0 or positions.max() > 1:
        raise ValueError(
            "positions must be (x, y) in [0, 1]. Divide pixels by the width and height."
        )
    if max(descriptors.max(), -descriptors.min()) > FLOAT32_RANGE[1]:
        raise ValueError(f"descriptors exceed {FLOAT32_RANGE[1]:g}. Scale them down.")
    return positions, descriptors


def portable(image: Any) -> Any:
    """Make a path absolute, for a worker that runs in another folder."""
    return os.path.abspath(image) if isinstance(image, str | os.PathLike) else image
