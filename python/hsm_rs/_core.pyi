"""The Rust core. Arrays are C-contiguous; `p` is the power mean's exponent, or None for linear."""

from collections.abc import Callable, Sequence
from typing import Self, final

from numpy import ndarray

from hsm_rs._datasets.libsvm_text import Rows
from hsm_rs._encoding.codebooks import Mixture
from hsm_rs._features import Features
from hsm_rs._kernel.affinity import PairTable
from hsm_rs._svm.descent import Descent
from hsm_rs._svm.kernels import MappedKernel
from hsm_rs._svm.margins import Margins, Pairs
from hsm_rs._svm.stores import StreamStore
from hsm_rs._targets import Targets

__version__: str
MAX_REGIONS: int
SEGMENT: int

@final
class Job:
    @property
    def threads(self) -> int: ...
    def __new__(
        cls,
        threads: int,
        reserve: Callable[[int, str, str], None],
        report: Callable[[int, int], None] | None = None,
    ) -> Self: ...

@final
class Map:
    def __new__(
        cls,
        kind: str,
        table: ndarray | None,
        scale: float,
        lowest: int,
        bits: int,
        origin: ndarray | None,
    ) -> Self: ...

@final
class Summary:
    minimum: float
    maximum: float
    nonzeros: int
    non_finite: bool
    unsorted: bool

@final
class Report:
    passes: int
    gap: float
    converged: bool
    diverged: bool

@final
class Descriptor:
    minimum_side: int
    @staticmethod
    def sift(
        step: int,
        sizes: Sequence[int],
        smoothing: float,
        contrast: float,
        root: bool,
        symmetry: str,
    ) -> Descriptor: ...
    @staticmethod
    def hog(cell: int, block: int, orientations: int) -> Descriptor: ...
    @staticmethod
    def color(step: int, sizes: Sequence[int], symmetry: str) -> Descriptor: ...
    def shape(self, planes: ndarray) -> tuple[int, int]: ...
    def extract(
        self, job: Job | None, planes: ndarray, positions: ndarray, out: ndarray
    ) -> None: ...

@final
class Projection:
    length: int
    def __new__(
        cls, length: int, mean: ndarray | None, axes: ndarray | None, coordinates: float
    ) -> Self: ...
    def apply(self, positions: ndarray, descriptors: ndarray, out: ndarray) -> None: ...

@final
class Normalisation:
    def __new__(cls, power: float, norm: str | None) -> Self: ...
    def apply(self, job: Job, values: ndarray, ends: ndarray) -> None: ...

@final
class Code:
    width: int
    @staticmethod
    def votes(words: ndarray, neighbours: int, sharpness: float) -> Code: ...
    @staticmethod
    def residuals(words: ndarray) -> Code: ...
    @staticmethod
    def fisher(weights: ndarray, means: ndarray, variances: ndarray) -> Code: ...
    @staticmethod
    def sparse(job: Job, atoms: ndarray, alpha: float) -> Code: ...

@final
class Encoder:
    def __new__(
        cls,
        job: Job,
        projection: Projection,
        code: Code,
        boxes: ndarray,
        normalisation: Normalisation,
        word_floor: float | None,
        mirror: float,
    ) -> Self: ...
    def encode_image(
        self, descriptor: Descriptor, planes: ndarray, colours: ndarray | None, out: ndarray
    ) -> None: ...
    def code_patches(
        self,
        job: Job,
        descriptor: Descriptor,
        planes: ndarray,
        colours: ndarray | None,
        least_share: float,
    ) -> Patches: ...
    def encode_descriptors(
        self, positions: ndarray, descriptors: ndarray, out: ndarray
    ) -> None: ...

@final
class Patches:
    def pool(
        self, job: Job, windows: ndarray, scales: ndarray, first: int, out: ndarray
    ) -> None: ...
    def spread(self, terms: ndarray, heat: ndarray) -> None: ...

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
def summarise(job: Job, x: Features) -> Summary: ...
def value_histogram(
    job: Job, x: Features, weights: ndarray, scale: float, bits: int
) -> ndarray: ...
def opponent_planes(pixels: ndarray, out: ndarray) -> None: ...
def region_energies(job: Job, x: Features, map: Map, weights: ndarray) -> ndarray: ...
def squared_lengths(job: Job, x: Features, map: Map) -> ndarray: ...
def exact_gram(
    job: Job, p: float | None, r: ndarray, x: Features, y: Features | None, out: ndarray
) -> None: ...
def expanded_gram(
    job: Job, kernel: MappedKernel, r: ndarray, x: Features, out: ndarray
) -> None: ...
def region_kernels(
    job: Job, p: float | None, x: Features, y: Features | None, pairs: ndarray, out: ndarray
) -> None: ...
def feature_map(job: Job, x: Features, map: Map, mixing: ndarray, out: ndarray) -> None: ...
def group_sums(
    job: Job, x: Features, map: Map, targets: Targets, words: slice, out: ndarray
) -> None: ...
def intersection_affinity(
    job: Job, x: Features, weights: ndarray, pair_weights: Sequence[PairTable]
) -> ndarray: ...
def descend_gram(job: Job, gram: ndarray, descent: Descent) -> list[Report]: ...
def descend_stream(job: Job, stream: StreamStore, descent: Descent) -> list[Report]: ...
def stream_diagonal(job: Job, stream: StreamStore) -> ndarray: ...
def scores(job: Job, x: Features, u: Map, weights: ndarray, out: ndarray) -> None: ...
def weighted_sums(job: Job, x: Features, v: Map, coefficients: ndarray, out: ndarray) -> None: ...
def choose_pairs(
    job: Job,
    scores: ndarray,
    positive: ndarray,
    costs: ndarray,
    limits: list[list[float]],
    thinning: list[int],
) -> dict[str, ndarray]: ...
def margin_duals(job: Job, margins: Margins, out: ndarray) -> list[list[float]]: ...
def margin_expansion(
    job: Job, margins: Margins, changes: tuple[ndarray, ndarray], lengths: ndarray
) -> ndarray: ...
def margin_changes(
    job: Job, margins: Margins, changes: tuple[ndarray, ndarray], lengths: ndarray, out: ndarray
) -> None: ...
def dense_products(job: Job, x: Features, map: Map, vectors: ndarray, out: ndarray) -> None: ...
def pair_products(
    job: Job, x: Features, map: Map, pairs: Pairs, vectors: ndarray, out: ndarray
) -> None: ...
def pair_sums(
    job: Job, x: Features, map: Map, pairs: Pairs, factors: ndarray, out: ndarray
) -> None: ...
def single_gram(
    job: Job, p: float | None, r: ndarray, x: Features, y: Features, out: ndarray
) -> None: ...
def most_similar(
    job: Job, codes: ndarray, queries: ndarray, cosines: ndarray, rows: ndarray
) -> None: ...
def kmeans(
    job: Job, points: ndarray, words: ndarray, max_iter: int, tol: float
) -> tuple[ndarray, float]: ...
def nearest_distances(job: Job, points: ndarray, words: ndarray) -> ndarray: ...
def nearest_words(job: Job, points: ndarray, words: ndarray, k: int) -> ndarray: ...
def fit_mixture(
    job: Job, points: ndarray, mixture: Mixture, floors: ndarray, max_iter: int, tol: float
) -> float: ...
def learn_dictionary(
    job: Job, points: ndarray, atoms: ndarray, alpha: float, steps: int, batch_size: int
) -> None: ...
def lasso_codes(job: Job, points: ndarray, atoms: ndarray, alpha: float, out: ndarray) -> None: ...
