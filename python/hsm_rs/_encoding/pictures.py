"""What encoders take: a sequence of images, or of (positions, descriptors) pairs."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from xxhash import xxh3_64_intdigest

from hsm_rs._checks import real_array
from hsm_rs._features import FLOAT32_RANGE
from hsm_rs._images.checks import Size
from hsm_rs._runtime import map_in_threads, thread_count
from hsm_rs.io.images import ImageError, ImageLike, View, Views, as_view, open_views, read_bytes

type Source = ImageLike | tuple[ArrayLike, ArrayLike | None]
type Images = Iterable[Source]

#: The decoded pixels that a union keeps while it fits: some hundreds of small images.
_KEPT_BYTES = 1 << 27


class Described(NamedTuple):
    """An image's descriptors, and their patches' centres (x, y) in [0, 1] from the top left."""

    positions: np.ndarray
    descriptors: np.ndarray


class Picture:
    """One input of an encoder. Its file is read once, and decoded once."""

    def __init__(self, source: Source, index: int = 0) -> None:
        self.source = source
        self.index = index
        self.path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        self.decoded: dict[View, np.ndarray] = {}
        #: Its width and height before any scaling, once it has been read.
        self.size: Size = (0, 0)
        self._views: Sequence[View] = ()
        self._bytes: bytes | None = None
        self._reader: Views | None = None

    def _content(self, path: str) -> bytes:
        if self._bytes is None:
            self._bytes = read_bytes(path)
        return self._bytes

    def _read(self, view: View) -> np.ndarray:
        if self.path is None:
            source = cast(ArrayLike, self.source)
            pixels = as_view(source, view)
            self.size = source.size if isinstance(source, Image.Image) else np.shape(source)[1::-1]
            return pixels
        self._reader = self._reader or open_views(self._content(self.path), self.path, self._views)
        self.size = self._reader.size
        return self._reader.pixels(view)

    def expect(self, views: Sequence[View]) -> None:
        """Name all the views that may be asked for. Only the first call counts."""
        self._views = self._views or views

    def pixels(self, view: View) -> np.ndarray:
        self.expect([view])
        if view not in self.decoded:
            self.decoded[view] = self._read(view)
        return self.decoded[view]

    def precomputed(self, length: int | None) -> Described:
        """Return the descriptors that stand for the image, of `length` values if that is known."""
        if not isinstance(self.source, tuple | list) or len(self.source) != 2:
            raise ValueError('With descriptor="precomputed", an image is (positions, descriptors).')
        return check_described(self.source[0], self.source[1], length)

    def marks(self) -> tuple[int, int]:
        """Return hashes of the file and of what was decoded, once that has been.

        The first outlasts a change of decoder; the second a change of format or of metadata.
        """
        values = self.pixels(self._views[0]) if self._views else self.precomputed(None).descriptors
        decoded = xxh3_64_intdigest(values.data)
        if self.path is None:
            return decoded, decoded
        return int(hashlib.sha256(self._content(self.path)).hexdigest()[:12], 16), decoded


class SharedImages(Sequence[Source]):
    """Images for several readers. Each is decoded for all at once, and kept while there is room."""

    def __init__(self, images: Sequence[Source], views: Sequence[View]) -> None:
        self._images = images
        self._views = views
        self._kept: dict[int, tuple[dict[View, np.ndarray], Size]] = {}
        self._room = _KEPT_BYTES if views else 0

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> Source:  # type: ignore[override]
        return self._images[index]

    def take(self, rows: Sequence[int]) -> SharedImages:
        """Return some of the images, with the pixels that are kept of them."""
        taken = SharedImages([self[row] for row in rows], self._views)
        taken._kept = {i: self._kept[row] for i, row in enumerate(rows) if row in self._kept}
        taken._room = 0
        return taken

    def prepare(self, picture: Picture) -> None:
        picture.expect(self._views)
        if picture.index in self._kept:
            picture.decoded, picture.size = self._kept[picture.index]
        elif self._room > 0:
            self._room -= sum(picture.pixels(view).nbytes for view in set(self._views))
            self._kept[picture.index] = (picture.decoded, picture.size)


def has_file_marks(marks: np.ndarray) -> bool:
    """Return whether any of `marks` is that of a file. Only those are as short as 48 bits."""
    return bool((marks < 1 << 48).any())


def among(marks: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return which pictures have either of their (n, 2) marks among the marks `known`."""
    return np.asarray(np.isin(marks, known).any(axis=1))


def check_described(positions: object, descriptors: object, length: int | None) -> Described:
    """Validate the descriptors of one image. OpenCV gives None where it finds none."""
    places = real_array("positions", [] if positions is None else positions, np.float32)
    values = real_array("descriptors", [] if descriptors is None else descriptors, np.float32)
    if not places.size and not values.size:
        return Described(places.reshape(0, 2), values.reshape(0, length or 0))
    if values.ndim != 2 or places.shape != (len(values), 2) or not values.size:
        raise ValueError(
            "positions and descriptors must have shapes (m, 2) and (m, length), got "
            f"{places.shape} and {values.shape}."
        )
    if length is not None and values.shape[1] != length:
        raise ValueError(f"descriptors have {values.shape[1]} values, but {length} are expected.")
    if places.min() < 0 or places.max() > 1:
        raise ValueError(
            "positions must be (x, y) in [0, 1]. Divide pixels by the width and height."
        )
    if max(values.max(), -values.min()) > FLOAT32_RANGE[1]:
        raise ValueError(f"descriptors exceed {FLOAT32_RANGE[1]:g}. Scale them down.")
    return Described(places, values)


def check_images(X: Images) -> Sequence[Source]:
    """Return something with a length and integer indices, without loading a lazy sequence."""
    single = isinstance(X, str | bytes | os.PathLike) or hasattr(X, "getpixel")
    if single or not (hasattr(X, "__iter__") or hasattr(X, "__getitem__")):
        raise ValueError(f"X must be a list of images, got {X!r}. Put one image in a list.")
    if hasattr(X, "columns") or (
        isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 2
    ):
        table = np.asarray(X)
        if table.shape[1] == 1:
            return list(table[:, 0])
        if hasattr(X, "columns"):
            raise ValueError(f"X has {table.shape[1]} columns. Give only the one with the images.")
    indexable = hasattr(X, "__len__") and hasattr(X, "__getitem__") and not hasattr(X, "iloc")
    return cast(Sequence[Source], X) if indexable else list(X)


def for_each_picture[Result](
    work: Callable[[Picture], Result],
    images: Sequence[Source],
    indices: Sequence[int],
    n_jobs: int | None,
    first: int = 0,
) -> Iterator[Result]:
    """Yield `work(picture)` in order, one image a task. A ValueError names its image.

    `first` is the place of `images` in the user's list.
    """

    def named(index: int) -> Result:
        picture = Picture(images[index], index)
        try:
            if isinstance(images, SharedImages):
                images.prepare(picture)
            return work(picture)
        except ValueError as error:
            name = picture.path or f"images[{first + index}]"
            if name in str(error):
                raise
            kind = ImageError if isinstance(error, ImageError) else ValueError
            raise kind(f"{name}: {error}") from None

    threads = min(thread_count(n_jobs), len(indices))
    return map_in_threads(named, indices, threads) if threads > 1 else map(named, indices)
