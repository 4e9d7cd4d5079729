"""Ready pipelines from images to a classifier."""

from typing import Any

from sklearn.pipeline import Pipeline

from hsm_rs._checks import check_choice, check_count
from hsm_rs.encoding.encoders import VLAD, BagOfWords, FisherVector, SparseCoding
from hsm_rs.encoding.layout import Layout
from hsm_rs.kernel.self_similarity import SelfSimilarity
from hsm_rs.svm.classifier import HSMClassifier

RECIPES = ("bow", "sparse-ssh", "fisher", "vlad", "best")
POOLINGS = ("bof", "bof+ssh", "spm", "spm+ssh")


def _sparse_ssh(pooling: str, grid: int, options: dict[str, Any]) -> list[Any]:
    pyramid = Layout(options.pop("layout", "1x1+2x2+4x4") if "spm" in pooling else "1x1")
    # Each image is coded once, for both the pyramid and the grid.
    boxes = [*pyramid.boxes, *(Layout(f"{grid}x{grid}").boxes if "ssh" in pooling else [])]
    encoder = SparseCoding(**{"max_size": 300, "norm": None, **options, "layout": Layout(boxes)})
    similarity = SelfSimilarity(
        keep=slice(len(pyramid)),
        compare=slice(len(pyramid), None),
        diagonal=True,
        normalize=True,
        weight=0.3,
    )
    return [encoder, similarity, HSMClassifier("linear")]


def make_recipe(
    name: str = "bow",
    *,
    random_state: Any = None,
    hsf: bool = False,
    pooling: str = "spm+ssh",
    ssh_grid: int = 8,
    n_jobs: int | None = -1,
    verbose: bool | int = False,
    **encoder_options: Any,
) -> Pipeline:
    """Build a pipeline from images to a classifier whose kernel suits the encoder.

    The steps are "encoder", then "self_similarity" if there is one, then "classifier".

    Parameters
    ----------
    name : {"bow", "sparse-ssh", "fisher", "vlad", "best"}
    random_state, n_jobs, verbose
        Given to every step that takes them.
    hsf : bool
        Append hyper-spatial features and use a linear SVM, in place of HSM. Not for "sparse-ssh".
    pooling : {"spm+ssh", "spm", "bof+ssh", "bof"}
    ssh_grid : int
        For "sparse-ssh": a pyramid or one bag, with or without SSH on a D x D grid.
    **encoder_options
        Arguments of the encoder, such as `n_words`, `layout` or `descriptor`.

    Examples
    --------
    >>> make_recipe("fisher", n_words=64)["encoder"]
    FisherVector(n_words=64)
    """
    check_choice("The recipe", name, RECIPES)
    check_choice("pooling", pooling, POOLINGS)
    if name == "sparse-ssh" and hsf:
        raise ValueError('hsf does not apply to "sparse-ssh", whose `pooling` chooses SSH.')
    if name != "sparse-ssh" and (pooling, ssh_grid) != ("spm+ssh", 8):
        raise ValueError(f'pooling and ssh_grid apply to "sparse-ssh", not to "{name}".')

    if name == "sparse-ssh":
        steps = _sparse_ssh(pooling, check_count("ssh_grid", ssh_grid), encoder_options)
    else:
        kind, defaults, kernel = {
            "bow": (BagOfWords, {"sparse_output": True}, "chi2"),
            "fisher": (FisherVector, {}, "linear"),
            "vlad": (VLAD, {}, "linear"),
            "best": (FisherVector, {}, "linear"),
        }[name]
        similarity = SelfSimilarity() if hsf else None
        steps = [
            kind(**defaults | encoder_options),
            similarity,
            HSMClassifier("linear" if hsf else kernel),
        ]

    shared = {"random_state": random_state, "n_jobs": n_jobs, "verbose": verbose}
    named = zip(("encoder", "self_similarity", "classifier"), steps, strict=True)
    return Pipeline(
        [
            (
                label,
                step.set_params(
                    **{key: shared[key] for key in shared.keys() & step.get_params().keys()}
                ),
            )
            for label, step in named
            if step is not None
        ]
    )
