"""The published experiments: their protocols, their methods in our terms, and their figures.

Tables II to X are from Zhang, Wu, Cai and Lin, "Flexible Image Similarity Computation Using
Hyper-Spatial Matching" (IEEE TIP, 2014). The others are from the Self-Similarity Hypercube poster.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hsm_rs._encoding.codebook_encoder import CodebookEncoder
from hsm_rs._encoding.descriptors import HOG, DenseSIFT, Descriptor
from hsm_rs._encoding.encoders import VLAD, BagOfWords, FisherVector, SparseCoding
from hsm_rs._kernel.self_similarity import SelfSimilarity
from hsm_rs._recipes.names import POOLINGS
from hsm_rs._recipes.pipelines import make_recipe, ssh_step
from hsm_rs._region_features import RegionFeatures
from hsm_rs._svm.classifier import HSMClassifier


@dataclass(frozen=True)
class Row:
    """One figure of a table. `published` is None where the source prints no number."""

    table: str
    name: str
    published: float | None
    method: Pipeline


@dataclass(frozen=True)
class Experiment:
    """Rows that share their features. `protocol` holds arguments of `Protocol`."""

    encoder: CodebookEncoder
    rows: list[Row]
    protocol: dict[str, int] = field(default_factory=dict)


def _svm(name: str, **options: object) -> HSMClassifier:
    """Return the classifier that the HSM paper calls `name`, such as HSM-ga-chi2 or SPM-linear."""
    family, *solver, kernel = name.split("-")
    relationship = {"HSM": "shared", "HSMind": "per_class", "SPM": "identity"}[family]
    return HSMClassifier(
        kernel.lower(), relationship=relationship, solver=[*solver, "auto"][0]
    ).set_params(**options)


_METHODS = [
    *("HSM-ga-chi2", "HSM-ga-HI", "HSM-sl-chi2", "HSM-sl-HI", "HSMind-ga-chi2", "HSMind-ga-HI"),
    *("HSM-linear", "HSM-exact-chi2"),
    *("SPM-ga-chi2", "SPM-ga-HI", "SPM-sl-chi2", "SPM-sl-HI", "SPM-linear"),
]
_FAST = ["HSM-ga-chi2", "HSM-ga-HI", "HSM-linear", "SPM-ga-chi2", "SPM-ga-HI", "SPM-linear"]


def _rows(table: str, names: list[str], figures: str) -> list[Row]:
    pairs = zip(names, map(float, figures.split()), strict=True)
    return [Row(table, name, figure, make_pipeline(_svm(name))) for name, figure in pairs]


def _hsf_rows(table: str, name: str, plain: float, appended: float) -> list[Row]:
    return [
        Row(table, f"{name}+SPM", plain, make_pipeline(_svm("SPM-linear"))),
        Row(
            table, f"{name}+SPM+HSF", appended, make_pipeline(SelfSimilarity(), _svm("SPM-linear"))
        ),
    ]


def _histograms(n_words: int, layout: str = "hsm31") -> BagOfWords:
    return BagOfWords(n_words, assignment="hard", layout=layout, sparse_output=True)


def _augmented(table: str, n_words: int, figure: float) -> tuple[FisherVector, list[Row]]:
    row = Row(table, "FV with AUG", figure, make_pipeline(_svm("SPM-linear")))
    return FisherVector(n_words, layout="1x1", coordinates=0.5), [row]


def _scenes(n_words: int, rows: list[Row], vi_and_vii: str, **protocol: int) -> list[Experiment]:
    figures = list(map(float, vi_and_vii.split()))
    return [
        Experiment(_histograms(n_words), rows + _hsf_rows("VI", "BOV", *figures[:2]), protocol),
        Experiment(FisherVector(), _hsf_rows("VI", "FV", *figures[2:4]), protocol),
        Experiment(VLAD(), _hsf_rows("VI", "VLAD", *figures[4:6]), protocol),
        Experiment(*_augmented("VII", 100, figures[6]), protocol),
    ]


def _some_regions(X: RegionFeatures, first: int, last: int) -> RegionFeatures:
    return RegionFeatures(X.matrix[:, first * X.shape[2] : last * X.shape[2]], last - first)


def _scene15() -> list[Experiment]:
    figures = "85.51 85.60 85.21 85.22 85.23 85.36 83.58 85.35 83.59 83.62 83.31 83.34 82.42"
    literal = _svm("HSM-ga-chi2", gamma=0.2, C=0.01, loss="hinge", fit_intercept=False)
    rows = [
        *_rows("II", _METHODS, figures),
        Row("II", "HSM-ga-chi2, gamma=0.2, C=0.01", 85.51, make_pipeline(literal)),
    ]
    for name, first, last, figure in [
        ("level 0", 0, 1, 81.61),
        ("level 1", 1, 6, 84.09),
        ("levels 0-1", 0, 6, 84.49),
        ("level 2", 6, 31, 84.72),
        ("levels 0-2", 0, 31, 85.51),
    ]:
        select = FunctionTransformer(_some_regions, kw_args={"first": first, "last": last})
        rows.append(Row("III", name, figure, make_pipeline(select, _svm("HSM-ga-chi2"))))
    return _scenes(1000, rows, "82.42 82.71 87.86 88.21 87.58 87.93 87.23", train_per_class=100)


def _indoor67() -> list[Experiment]:
    figures = "53.98 54.44 53.14 53.47 53.52 53.93 50.25 53.43 52.56 52.89 52.37 52.56 48.58"
    others = "48.58 48.81 58.85 59.35 54.38 55.16 54.11"
    return _scenes(
        4000, _rows("IV", _METHODS, figures), others, train_per_class=80, test_per_class=20
    )


def _sun397() -> list[Experiment]:
    rows = _rows("V", _FAST, "35.89 35.88 32.10 33.98 34.18 30.53")
    others = "30.53 30.91 38.57 38.82 34.77 35.46 37.05"
    return _scenes(4000, rows, others, train_per_class=50, test_per_class=50)


def _voc2007() -> list[Experiment]:
    return [
        Experiment(_histograms(2000), _rows("VIII", _FAST, "54.40 54.69 49.63 53.15 53.39 48.56")),
        Experiment(
            _histograms(2000, "1x1+2x2+3x1"),
            _rows("IX", _FAST, "54.84 54.87 46.24 54.58 54.69 46.15"),
        ),
        Experiment(FisherVector(256), _hsf_rows("X", "FV", 61.42, 61.65)),
        Experiment(*_augmented("X", 256, 62.0)),
    ]


#: The single scale of 16-pixel patches that sparse coding was published with.
_SIFT = DenseSIFT(6, (4,), root=False)


def _sparse(n_words: int = 2048, descriptor: Descriptor = _SIFT) -> SparseCoding:
    return make_recipe("sparse-ssh", n_words=n_words, descriptor=descriptor, sparse_output=True)[
        "encoder"
    ]


def _ssh_row(
    table: str, name: str, figure: float | None, pooling: str, grid: slice = slice(21, None)
) -> Row:
    step = ssh_step(21 if "spm" in pooling else 1, grid if "ssh" in pooling else [])
    return Row(table, name, figure, make_pipeline(step, _svm("SPM-linear")))


def _comparison(per_class: int, figure: float) -> Experiment:
    row = _ssh_row("comparison", f"SPM+SSH, {per_class} a class", figure, "spm+ssh")
    return Experiment(_sparse(), [row], {"train_per_class": per_class})


def _caltech101() -> list[Experiment]:
    protocol = {"train_per_class": 30}
    experiments = []
    for name, descriptor, figures in [
        ("SIFT", _SIFT, (51.5, 64.4, 73.3, 74.7)),
        ("HOG 8", HOG(8), (48.9, 59.4, 68.4, 69.4)),
        ("HOG 6", HOG(6), (39.5, 54.2, 64.3, 66.3)),
        ("HOG 4", HOG(4), (29.0, 47.8, 56.9, 58.7)),
    ]:
        pairs = zip(POOLINGS, figures, strict=True)
        rows = [
            _ssh_row("descriptors", f"{name}, {kind.upper()}", figure, kind)
            for kind, figure in pairs
        ]
        experiments.append(Experiment(_sparse(descriptor=descriptor), rows, protocol))
    experiments.append(_comparison(15, 68.2))

    for n_words in (256, 512, 1024, 2048):
        rows = [_ssh_row("K", f"K={n_words}, {kind.upper()}", None, kind) for kind in POOLINGS]
        experiments.append(Experiment(_sparse(n_words), rows, protocol))
    sides = (2, 4, 6, 8, 10)
    first = 1
    rows = [_ssh_row("D", "D=0, BOF", None, "bof")]
    for side in sides:
        rows.append(
            _ssh_row(
                "D", f"D={side}, BOF+SSH", None, "bof+ssh", slice(first, first := first + side**2)
            )
        )
    layout = "+".join(f"{side}x{side}" for side in (1, *sides))
    return [*experiments, Experiment(_sparse(1024).set_params(layout=layout), rows, protocol)]


EXPERIMENTS: dict[str, Callable[[], list[Experiment]]] = {
    "scene15": _scene15,
    "indoor67": _indoor67,
    "sun397": _sun397,
    "voc2007": _voc2007,
    "caltech101": _caltech101,
    "caltech256": lambda: [_comparison(15, 33.0), _comparison(30, 39.7)],
}
