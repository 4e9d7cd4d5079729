"""The Rust core. Arrays are C-contiguous; `p` is the power mean's exponent, or None for linear."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

from numpy import ndarray

from hsm_rs._regions import Regions
from hsm_rs.io._libsvm_text import Rows

__version__: str
MAX_REGIONS: int

_Normalisation: TypeAlias = tuple[float, str | None]
_Projection: TypeAlias = tuple[int, tuple[ndarray, ndarray] | None, float]
_Stream: TypeAlias = tuple[Regions, int, Map, Map, ndarray]
_Reports: TypeAlias = list[tuple[int, float, bool, bool]]

@final
class Job:
    def __new__(cls, threads: int, report: Callable[[int, int], None] | None = None) -> Job: ...

@final
class Map:
    def __new__(
        cls, kind: str, table: ndarray | None, scale: float, lowest: int, bits: int
    ) -> Map: ...

@final
class Descriptor:
    @staticmethod
    def sift(
        step: int, sizes: Sequence[int], smoothing: float, contrast: float, root: bool
    ) -> Descriptor: ...
    @staticmethod
    def hog(cell: int, block: int, orientations: int) -> Descriptor: ...
    def shape(self, planes: ndarray) -> tuple[int, int]: ...
    def extract(
        self, job: Job | None, planes: ndarray, positions: ndarray, out: ndarray
    ) -> None: ...

@final
class Encoder:
    def __new__(
        cls,
        job: Job,
        projection: _Projection,
        code: dict[str, Any],
        boxes: ndarray,
        how: _Normalisation,
        finish: tuple[bool, float],
    ) -> Encoder: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def encode_image(self, descriptor: Descriptor, planes: ndarray, out: ndarray) -> None: ...
    def encode_descriptors(
        self, positions: ndarray, descriptors: ndarray, out: ndarray
    ) -> None: ...

@final
class LibsvmPlan:
    lines: int
    rows: int
    labels: int
    entries: int
    def __new__(cls, job: Job, text: ndarray) -> LibsvmPlan: ...
    def parse(self, job: Job, text: ndarray, first_line: int, out: Rows) -> None: ...

def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def summarise(job: Job, x: Regions) -> tuple[float, float, int, bool, bool]: ...
def value_histogram(job: Job, x: Regions, weights: ndarray, scale: float, bits: int) -> ndarray: ...
def exact_gram(
    job: Job, p: float | None, r: ndarray, x: Regions, y: Regions | None, out: ndarray
) -> None: ...
def expanded_gram(job: Job, u: Map, v: Map, r: ndarray, x: Regions, out: ndarray) -> None: ...
def region_kernels(
    job: Job, p: float | None, x: Regions, y: Regions | None, pairs: ndarray, out: ndarray
) -> None: ...
def feature_map(job: Job, x: Regions, map: Map, mixing: ndarray, out: ndarray) -> None: ...
def group_sums(
    job: Job,
    x: Regions,
    map: Map,
    members: tuple[ndarray, ndarray],
    words: tuple[int, int],
    out: ndarray,
) -> None: ...
def intersection_affinity(
    job: Job, x: Regions, weights: ndarray, pair_weights: Sequence[tuple[ndarray, ndarray]]
) -> ndarray: ...
def descend_gram(job: Job, gram: ndarray, problems: Any, out: ndarray) -> _Reports: ...
def descend_stream(job: Job, stream: _Stream, problems: Any, out: ndarray) -> _Reports: ...
def stream_diagonal(job: Job, stream: _Stream) -> ndarray: ...
def scores(job: Job, x: Regions, u: Map, weights: ndarray, out: ndarray) -> None: ...
def weighted_sums(job: Job, x: Regions, v: Map, coefficients: ndarray, out: ndarray) -> None: ...
def kmeans(
    job: Job, points: ndarray, words: ndarray, stop: tuple[int, float]
) -> tuple[ndarray, float]: ...
def nearest_words(job: Job, points: ndarray, words: ndarray, k: int) -> ndarray: ...
def fit_mixture(
    job: Job,
    points: ndarray,
    mixture: tuple[ndarray, ndarray, ndarray],
    floors: ndarray,
    stop: tuple[int, float],
) -> float: ...
def learn_dictionary(
    job: Job, points: ndarray, atoms: ndarray, alpha: float, schedule: tuple[int, int]
) -> None: ...
def lasso_codes(job: Job, points: ndarray, atoms: ndarray, alpha: float, out: ndarray) -> None: ...
def project(
    projection: _Projection, positions: ndarray, descriptors: ndarray, out: ndarray
) -> None: ...
def normalise(job: Job, how: _Normalisation, values: ndarray, ends: ndarray) -> None: ...
