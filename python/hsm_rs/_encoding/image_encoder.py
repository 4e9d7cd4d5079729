"""What every encoder of images shares: input, threads, clusters, output, and what it has seen."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import pairwise, starmap
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hsm_rs import _core
from hsm_rs._encoding.layout import Layout
from hsm_rs._encoding.pictures import Images, Picture, Source, check_images, for_each_picture
from hsm_rs._encoding.symmetry import turned_back
from hsm_rs._estimator import Estimator
from hsm_rs._features import Features, column_names
from hsm_rs._region_features import RegionArray, RegionFeatures
from hsm_rs._runtime import batches, cluster, progress_bar, require_memory, zeros
from hsm_rs._runtime.memory import SMALL_ALLOCATION
from hsm_rs._schema import Training
from hsm_rs._stored.features import AnyFeatures, as_features, in_memory
from hsm_rs._stored.rows import fits_in_memory, rows_at_a_time, spill
from hsm_rs.io.images import View

#: Images in a task for a cluster: what a lost worker loses.
_SHARD = 256
#: Writes a picture's features to an (N, d) array. Several threads call it at once.
Encode = Callable[[Picture, np.ndarray], None]


class Encoded(NamedTuple):
    features: AnyFeatures
    #: (n, 2) `Picture.marks`, or zeros if they were not asked for.
    marks: np.ndarray
    #: (n, 2) `Picture.size`.
    sizes: np.ndarray

    def typical_size(self) -> tuple[int, int] | None:
        """Return the width and height of the image of median area. Descriptors have none."""
        width, height = self.sizes[np.argsort(self.sizes.prod(axis=1))[len(self.sizes) // 2]]
        return (int(width), int(height)) if width else None


class SharedPart(NamedTuple):
    """A part of the features that windows pool from patches which are coded once for all."""

    code: Callable[[Picture], _core.Patches]
    #: Where it starts along d, and what multiplies each of its regions.
    first: int
    scales: np.ndarray


class _SparseRows:
    """A CSR matrix that grows in place, and stops while there is still memory to say so."""

    def __init__(self) -> None:
        self.values = bytearray()
        self.columns = bytearray()
        self.starts = [0]
        self.allowed = 0

    def append(self, columns: np.ndarray, values: np.ndarray) -> None:
        if len(self.values) + values.nbytes > self.allowed:
            step = max(len(self.values) // 8, values.nbytes, 1 << 20)
            # Both buffers grow by the step, and Python allocates an eighth ahead.
            size = 4 * step + SMALL_ALLOCATION
            what = f"Sparse features for more than {len(self.starts) - 1:,} images"
            require_memory(size * bool(self.allowed), what, "Transform fewer images at a time.")
            self.allowed = len(self.values) + step
        self.values += values.data
        self.columns += columns.data
        self.starts.append(self.starts[-1] + len(values))

    def features(self, regions: int, words: int) -> RegionFeatures:
        values = np.frombuffer(self.values, np.float32)
        columns = np.frombuffer(self.columns, np.int32)
        starts = np.array(self.starts, np.int32 if len(values) < 2**31 else np.int64)
        matrix = sparse.csr_array((values, columns, starts), (len(starts) - 1, regions * words))
        return RegionFeatures(matrix, regions)


class ImageEncoder(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base of all encoders from images to region features.

    `fit` and `transform` take X: a list, Series or one-column frame of paths, PIL images or arrays.
    A subclass is a dataclass that implements `_learn`, `_compile` and `_inspect`.

    Attributes
    ----------
    layout_ : Layout
    region_shape_ : (N, d)
    training_ : Training
    """

    sparse_output: bool
    n_jobs: int | None
    verbose: int
    layout_: Layout
    region_shape_: tuple[int, int]
    _STATE: ClassVar[tuple[str, ...]] = ("training_", "layout_", "region_shape_")

    def _learn(self, images: Sequence[Source]) -> np.ndarray:
        """Set `layout_`, `region_shape_` and the rest. Return the marks of the images it read."""
        raise NotImplementedError

    def _compile(self) -> Encode:
        raise NotImplementedError

    def _views(self) -> list[View]:
        """Return how it reads an image, so that a union can decode once for all its parts."""
        return []

    def _inspect(self, picture: Picture) -> None:
        """Decode `picture`, and raise if it cannot be encoded. It needs no fit."""
        raise NotImplementedError

    def _spread(self, picture: Picture, terms: np.ndarray) -> list[np.ndarray]:
        """Return maps over the picture, of any resolution, that share out (N, d) `terms`."""
        return self._spread_evenly(terms)

    def _spread_evenly(self, terms: np.ndarray) -> list[np.ndarray]:
        """As `_spread`, knowing only the regions."""
        heat = self.layout_.spread(terms.sum(axis=1))
        return turned_back([heat], getattr(self, "symmetry", "none"))

    def _shared_parts(self) -> list[SharedPart] | None:
        """Return None if each window of a picture must be encoded on its own."""
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags

    def fit(self, X: Images, y: ArrayLike | None = None) -> Self:
        """Learn from the images X. Only unions and networks use the labels y."""
        images = check_images(X)
        with self._all_or_nothing():
            marks = self._learn(images)
            self.training_ = Training(None, np.unique(marks))
            self._compile()
        return self

    def _fit_encode(self, images: Sequence[Source], y: ArrayLike | None, spill: bool) -> Encoded:
        self.fit(images, y)
        return self._spilled(images) if spill and not self._fits(images) else self.encode(images)

    def _fits(self, images: Sequence[Source]) -> bool:
        """Return whether the features of `images` would leave enough memory to train on them."""
        size = 4.0 * len(images) * math.prod(self.region_shape_)
        if self.sparse_output and not fits_in_memory(2 * size):
            some = [images[i] for i in range(0, len(images), -(-len(images) // 16))]
            size = Features.trusted(self.transform(some)).nbytes * len(images) / len(some)
        return fits_in_memory(size)

    def _spilled(self, images: Sequence[Source]) -> Encoded:
        """Return what `encode` would, with the features in a temporary file and in 16 bits."""
        quiet = copy(self)
        quiet.verbose = False
        step = rows_at_a_time(math.prod(self.region_shape_))
        marks, sizes = [], []

        def parts() -> Iterator[RegionArray]:
            for rows in progress_bar("Encoding", self.verbose, batches(len(images), 1, step)):
                part = quiet.encode([images[i] for i in range(rows.start, rows.stop)])
                marks.append(part.marks)
                sizes.append(part.sizes)
                yield in_memory(part.features)

        features = spill(parts(), np.float16)
        return Encoded(features, np.vstack(marks), np.vstack(sizes))

    def fit_encode(self, X: Images, y: ArrayLike | None = None, *, spill: bool = False) -> Encoded:
        """Fit and encode. All of X counts as seen, since the next step will learn from it.

        With `spill`, features that would not fit in memory go to a temporary file.
        """
        images = check_images(X)
        with self._all_or_nothing():
            encoded = self._fit_encode(images, y, spill)
            seen = np.unique(encoded.marks)
            mark = as_features(encoded.features).sample_mark()
            self.training_ = Training(len(images), seen, mark, image_size=encoded.typical_size())
        return encoded

    def fit_transform(self, X: Images, y: ArrayLike | None = None) -> RegionArray:
        """Return the features of `fit_encode`."""
        return in_memory(self.fit_encode(X, y).features)

    def transform(self, X: Images) -> RegionArray:
        """Return float32 features of shape (n, N, d), as RegionFeatures if `sparse_output`."""
        return in_memory(self.encode(X, marked=False).features)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return a name for each of the N * d values of an image, such as "region2_17"."""
        check_is_fitted(self, "region_shape_")
        return column_names(*self.region_shape_)

    def check_image(self, image: Source) -> None:
        """Raise `ImageError` if `image` is damaged, or too small for this encoder."""
        self.marks_of([image])

    def marks_of(self, X: Images) -> np.ndarray:
        """Return the marks that `encode` would, and raise where it would, without encoding."""

        def mark(picture: Picture) -> tuple[int, int]:
            self._inspect(picture)
            return picture.marks()

        images = check_images(X)
        marks = for_each_picture(mark, images, range(len(images)), self.n_jobs)
        return np.array(list(marks), np.uint64).reshape(-1, 2)

    def encode(self, X: Images, marked: bool = True) -> Encoded:
        """Return the features of `transform`, with each picture's size and its hashes."""
        check_is_fitted(self, "region_shape_")
        images = check_images(X)
        parts = cluster.shards(len(images), _SHARD)
        if len(parts) == 1:
            return self._encode_here(marked, self.verbose, (images, 0))
        tasks = [
            ([_portable(images[i]) for i in range(rows.start, rows.stop)], rows.start)
            for rows in parts
        ]
        results = cluster.map_shards(partial(self._encode_here, marked, False), tasks)
        dense = self._dense_output(len(images))
        rows = _SparseRows()
        marks, sizes = [], []
        for part, result in zip(
            parts, progress_bar("Encoding", self.verbose, results, len(tasks)), strict=True
        ):
            marks.append(result.marks)
            sizes.append(result.sizes)
            if dense is not None:
                dense[part] = result.features
                continue
            matrix = cast(RegionFeatures, result.features).matrix
            for span in starmap(slice, pairwise(matrix.indptr)):
                rows.append(matrix.indices[span], matrix.data[span])
        features = rows.features(*self.region_shape_) if dense is None else dense
        return Encoded(features, np.vstack(marks), np.vstack(sizes))

    def _dense_output(self, count: int) -> np.ndarray | None:
        if self.sparse_output:
            return None
        remedy = "Transform fewer images at a time, or use sparse_output=True."
        return zeros((count, *self.region_shape_), np.float32, "The features", remedy)

    def _encode_here(
        self, marked: bool, verbose: int, shard: tuple[Sequence[Source], int]
    ) -> Encoded:
        """Encode some images, given with the place of the first in the user's list."""
        images, first = shard
        encode = self._compile()
        dense = self._dense_output(len(images))
        rows = _SparseRows()
        marks = np.zeros((len(images), 2), np.uint64)
        sizes = np.zeros((len(images), 2), np.int64)

        def nonzeros(picture: Picture) -> tuple[np.ndarray, np.ndarray] | None:
            out = (
                np.empty(self.region_shape_, np.float32) if dense is None else dense[picture.index]
            )
            encode(picture, out)
            sizes[picture.index] = picture.size
            if marked:
                marks[picture.index] = picture.marks()
            if dense is not None:
                return None
            columns = np.flatnonzero(out != 0)
            return columns.astype(np.int32), out.ravel()[columns]

        results = for_each_picture(nonzeros, images, range(len(images)), self.n_jobs, first)
        for row in filter(None, progress_bar("Encoding", verbose, results, len(images))):
            rows.append(*row)
        features = rows.features(*self.region_shape_) if dense is None else dense
        return Encoded(features, marks, sizes)


def _portable(image: Source) -> Source:
    """Make a path absolute, for a worker that runs in another folder."""
    return os.path.abspath(image) if isinstance(image, str | os.PathLike) else image
