"""The path that all encoders share: sample, learn a codebook, code, pool, combine, normalise."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from hsm_rs import _core
from hsm_rs._checks import check_choice, check_count, check_number, is_auto, real_array
from hsm_rs._cluster import map_shards, shards
from hsm_rs._estimator import Estimator
from hsm_rs._runtime import job, progress_bar, reporting_job, require_memory, thread_count, zeros
from hsm_rs.encoding import codebooks
from hsm_rs.encoding.descriptors import HOG, DenseSIFT, Descriptor
from hsm_rs.encoding.inputs import check_pair, check_sequence, for_each_image, portable
from hsm_rs.encoding.layout import Layout
from hsm_rs.encoding.sampling import sample_descriptors
from hsm_rs.features import RegionFeatures
from hsm_rs.kernel.normalizer import check_normalisation

#: Images in a task for a cluster: what a lost worker loses.
_SHARD = 256


@dataclass(eq=False, repr=False)
class Encoder(TransformerMixin, Estimator):
    """Subclasses differ only in the codebook that they learn and the code that they give."""

    n_words: int = 1000
    _: KW_ONLY
    descriptor: Any = "sift"
    layout: Any = "hsm31"
    n_components: int | str | None = "auto"
    whiten: float = 0.0
    coordinates: float = 0.0
    mirror: float = 0.0
    codebook: Any = None
    power: float = 0.5
    norm: str | None = "l2"
    max_samples: int = 200_000
    max_iter: int = 25
    max_size: int | None = 640
    sparse_output: bool = False
    random_state: Any = None
    n_jobs: int | None = -1
    verbose: bool | int = False

    #: What descriptor="sift" means, and n_components="auto" for SIFT.
    _SIFT: ClassVar[dict[str, Any]] = {}
    _COMPONENTS: ClassVar[int | None] = 64

    def _learn(self, run: _core.Job, points: np.ndarray, random: np.random.Generator) -> None:
        """Set `codebook_`, and whatever else the code needs, from shuffled descriptors."""
        raise NotImplementedError

    def _adopt(self, codebook: Any) -> None:
        """Take the user's codebook."""
        self.codebook_ = real_array("codebook", codebook, np.float32).copy()
        if self.codebook_.ndim != 2 or not self.codebook_.size:
            raise ValueError(
                f"codebook must have shape (words, length), got {self.codebook_.shape}."
            )

    def _code(self) -> dict[str, Any]:
        """Describe the code to the core."""
        raise NotImplementedError

    def _descriptor(self) -> Descriptor | None:
        if isinstance(self.descriptor, Descriptor):
            return self.descriptor
        named = {
            "sift": DenseSIFT(**self._SIFT),
            "color-sift": DenseSIFT(**self._SIFT, color=True),
            "hog": HOG(),
            **{f"hog{size}": HOG(size) for size in (8, 6, 4)},
            "precomputed": None,
        }
        check_choice("descriptor, if not a DenseSIFT or HOG,", self.descriptor, named)
        return named[self.descriptor]

    def _describe(self, image: Any) -> tuple[np.ndarray, np.ndarray]:
        if (descriptor := self._descriptor()) is None:
            return check_pair(image, None)
        return descriptor._extract(None, descriptor._planes(image, self.max_size))

    def _component_count(self, length: int) -> int | None:
        if is_auto(self.n_components):
            return self._COMPONENTS if isinstance(self._descriptor(), DenseSIFT) else None
        if self.n_components is None:
            return None
        return check_count("n_components", self.n_components, most=length)

    def _projection(self) -> tuple[Any, ...]:
        pca = None if self.components_ is None else (self.mean_, self.components_)
        coordinates = check_number("coordinates", self.coordinates, zero=True)
        return self.n_descriptor_values_, pca, coordinates

    def fit(self, images: Any, y: Any = None) -> Self:
        """Learn the projection and the codebook from a sample of the descriptors of `images`."""
        check_normalisation(self.power, self.norm)
        self._descriptor()
        with self._all_or_nothing():
            self.layout_ = Layout(self.layout)
            self.mean_: np.ndarray | None = None
            self.components_: np.ndarray | None = None
            if self.codebook is None:
                self._fit_sample(check_sequence(images))
            elif self.n_components is None or is_auto(self.n_components):
                self._adopt(self.codebook)
                self.n_descriptor_values_ = self.codebook_.shape[1] - 2 * bool(self.coordinates)
            else:
                raise ValueError(
                    "A given codebook has the descriptors' own length: drop n_components."
                )
            self._encoder()
        return self

    def _fit_sample(self, images: Sequence[Any]) -> None:
        n_words, wanted, _ = (
            check_count(name, getattr(self, name))
            for name in ("n_words", "max_samples", "max_iter")
        )
        seed = int(check_random_state(self.random_state).randint(2**31))
        positions, values = sample_descriptors(
            images, self._describe, wanted, seed, self.n_jobs, self.verbose
        )
        if len(values) < n_words:
            raise ValueError(
                f"The images and max_samples give {len(values)} descriptors, but n_words={n_words} "
                f"needs at least {n_words}. Lower n_words, or add images."
            )
        self.n_descriptor_values_ = values.shape[1]
        if (count := self._component_count(values.shape[1])) is not None:
            whiten = check_number("whiten", self.whiten, zero=True)
            self.mean_, self.components_ = codebooks.pca(values, count, min(whiten, 1))
        length = (count or values.shape[1]) + 2 * bool(self.coordinates)
        points = np.empty((len(values), length), np.float32)
        _core.project(self._projection(), positions, values, points)
        with reporting_job(self.n_jobs, "Codebook", self.verbose) as run:
            self._learn(run, points, np.random.default_rng([seed, len(images)]))

    def _encoder(self) -> _core.Encoder:
        boxes = self.layout_.boxes.astype(np.float32)
        how = check_normalisation(self.power, self.norm)
        mirror = check_number("mirror", self.mirror, zero=True)
        if mirror > 1 or (mirror and self._descriptor() is None):
            raise ValueError("mirror must be at most 1, and 0 for precomputed descriptors.")
        finish = bool(getattr(self, "normalize_words", False)), mirror
        # Each thread pools into its own cells, of which there can be more than regions.
        cells = min(len(np.unique(boxes[:, ::2])) * len(np.unique(boxes[:, 1::2])), 2 ** len(boxes))
        size = 8 * self._width() * cells * thread_count(self.n_jobs)
        require_memory(size, "Pooling", "Use fewer regions or words.")
        return _core.Encoder(job(self.n_jobs), self._projection(), self._code(), boxes, how, finish)

    def _width(self) -> int:
        """Return d."""
        return len(self.codebook_)

    def _rows(self, images: Sequence[Any], first: int, out: np.ndarray | None) -> Iterator[Any]:
        """Encode each image into its row of `out`, or else yield it as (columns, values)."""
        encoder, descriptor = self._encoder(), self._descriptor()
        core = None if descriptor is None else descriptor._compiled()

        def encode(image: Any, index: int) -> Any:
            row = np.empty(encoder.shape, np.float32) if out is None else out[index]
            if descriptor is None or core is None:
                encoder.encode_descriptors(*check_pair(image, self.n_descriptor_values_), row)
            else:
                encoder.encode_image(core, descriptor._planes(image, self.max_size), row)
            if out is None:
                columns = np.flatnonzero(row != 0)
                return columns.astype(np.int32), row.ravel()[columns]

        return for_each_image(encode, images, range(len(images)), self.n_jobs, first)

    def _transform_shard(self, images: Sequence[Any], first: int, verbose: bool | int) -> Any:
        shape = (len(images), len(self.layout_), self._width())
        out = None if self.sparse_output else _dense_output(shape)
        work = self._rows(images, first, out)
        rows = list(progress_bar("Encoding", verbose, iterable=work, total=len(images)))
        return _stack_sparse(rows, shape[1] * shape[2]) if out is None else out

    def transform(self, images: Any) -> np.ndarray | RegionFeatures:
        """Return float32 features of shape (n, N, d), as RegionFeatures if `sparse_output`."""
        check_is_fitted(self, "codebook_")
        images = check_sequence(images)
        parts = shards(len(images), _SHARD)
        if len(parts) == 1:
            out = self._transform_shard(images, 0, self.verbose)
        else:
            tasks = [
                ([portable(images[i]) for i in range(rows.start, rows.stop)], rows.start, False)
                for rows in parts
            ]
            results = map_shards(type(self)._transform_shard, tasks, self)
            bar = progress_bar("Encoding", self.verbose, iterable=results, total=len(tasks))
            if self.sparse_output:
                out = sparse.vstack(list(bar), format="csr")
            else:
                out = _dense_output((len(images), len(self.layout_), self._width()))
                for rows, result in zip(parts, bar, strict=True):
                    out[rows] = result
        return RegionFeatures(out, len(self.layout_)) if self.sparse_output else out


def _dense_output(shape: tuple[int, int, int]) -> np.ndarray:
    remedy = "Transform fewer images at a time, or use sparse_output=True."
    return zeros(shape, np.float32, "The features", remedy)


def _stack_sparse(rows: list[tuple[np.ndarray, np.ndarray]], width: int) -> sparse.csr_array:
    """Build a CSR matrix from (columns, values), freeing each row as it is copied."""
    starts = np.cumsum([0, *(len(columns) for columns, _ in rows)])
    index = np.int32 if starts[-1] < 2**31 else np.int64
    values, columns = np.empty(starts[-1], np.float32), np.empty(starts[-1], index)
    while rows:
        span = slice(starts[len(rows) - 1], starts[len(rows)])
        columns[span], values[span] = rows.pop()
    return sparse.csr_array((values, columns, starts.astype(index)), (len(starts) - 1, width))
