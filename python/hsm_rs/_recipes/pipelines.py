"""Ready pipelines from images to a classifier."""

from typing import TypeVar

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from hsm_rs._checks import Seed, check_choice, check_count
from hsm_rs._encoding.descriptors import DenseSIFT
from hsm_rs._encoding.encoders import VLAD, BagOfWords, FisherVector, SparseCoding
from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._encoding.layout import Layout
from hsm_rs._errors import InputError, Option
from hsm_rs._kernel.self_similarity import Selection, SelfSimilarity
from hsm_rs._recipes.names import POOLINGS, RECIPES
from hsm_rs._svm.classifier import HSMClassifier

Model = TypeVar("Model", bound=BaseEstimator)

_BEST = FisherVector(
    160,
    descriptor=DenseSIFT(sizes=(2, 3, 4, 6, 8, 12, 16)),
    n_components=78,
    coordinates=0.5,
    normalize_words=True,
    mirror=0.3,
    max_samples=320_000,
    max_size=400,
)
#: Each recipe's encoder, and the kernel that suits it.
_RECIPES: dict[str, tuple[ImageEncoder, str]] = {
    "bow": (BagOfWords(sparse_output=True), "chi2"),
    "sparse-ssh": (SparseCoding(max_size=300, norm=None), "linear"),
    "fisher": (FisherVector(), "linear"),
    "vlad": (VLAD(normalize_words=True), "linear"),
    "best": (_BEST, "linear"),
}


def configure(model: Model, **values: object) -> Model:
    """Set each of `values` in every part of `model` that has an argument of that name."""
    names = model.get_params()
    found = {name: values[key] for name in names if (key := name.rpartition("__")[2]) in values}
    if isinstance(model, Pipeline):
        found.pop("verbose", None)  # its own prints to stdout
    return model.set_params(**found)


def ssh_step(n_kept: int, grid: Selection) -> SelfSimilarity:
    """Keep the first `n_kept` regions, and append the SSH of the regions `grid`."""
    # Beside one bag, SSH is all that says where things are, so it weighs more.
    weight = 1.0 if n_kept == 1 else 0.3
    return SelfSimilarity(
        keep=slice(n_kept), compare=grid, diagonal=True, normalize=True, weight=weight
    )


def make_recipe(
    name: str = "bow",
    *,
    random_state: Seed = None,
    hsf: bool = False,
    pooling: str = "spm+ssh",
    ssh_grid: int = 8,
    n_jobs: int | None = -1,
    verbose: int = False,
    **encoder_options: object,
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
    check_choice("name", name, RECIPES)
    check_choice("pooling", pooling, POOLINGS)
    template, kernel = _RECIPES[name]
    encoder = clone(template)
    similarity = SelfSimilarity() if hsf else None
    if unknown := encoder_options.keys() - encoder.get_params().keys():
        raise InputError(f'The recipe "{name}" has no option ', Option(min(unknown)), ".")
    encoder.set_params(**encoder_options)
    if name == "sparse-ssh":
        if hsf:
            raise InputError(
                Option("hsf"), ' does not apply to "sparse-ssh". Use ', Option("pooling"), "."
            )
        pyramid = Layout(encoder.layout if "spm" in pooling else "1x1")
        similarity = ssh_step(len(pyramid), slice(len(pyramid), None) if "ssh" in pooling else [])
        encoder.layout = pyramid.spec
        if "ssh" in pooling:  # each image is coded once, for both the pyramid and the grid
            side = check_count("ssh_grid", ssh_grid)
            encoder.layout = (pyramid + Layout(f"{side}x{side}")).spec
    elif (pooling, ssh_grid) != ("spm+ssh", 8):
        raise InputError(
            Option("pooling"), " and ", Option("ssh_grid"), ' need the recipe "sparse-ssh".'
        )

    steps = {
        "encoder": encoder,
        "self_similarity": similarity,
        "classifier": HSMClassifier("linear" if hsf else kernel),
    }
    pipeline = Pipeline([(label, step) for label, step in steps.items() if step is not None])
    return configure(pipeline, random_state=random_state, n_jobs=n_jobs, verbose=verbose)
