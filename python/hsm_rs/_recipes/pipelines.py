"""Ready pipelines from images to a classifier."""

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from hsm_rs._checks import Seed, check_choice, check_count
from hsm_rs._encoding.joined import JoinedEncoder
from hsm_rs._encoding.layout import Layout
from hsm_rs._encoding.names import SYMMETRIES
from hsm_rs._encoding.union import EncoderUnion
from hsm_rs._errors import InputError, Option
from hsm_rs._kernel.self_similarity import Selection, SelfSimilarity
from hsm_rs._recipes.encoders import recipe_encoder
from hsm_rs._recipes.names import POOLINGS, RECIPES
from hsm_rs._svm.classifier import HSMClassifier

#: The classifier that suits each recipe's features. The papers' recipes use Eq. 7.
_CLASSIFIERS = {
    "fast": HSMClassifier("chi2", relationship="weighted"),
    "best": HSMClassifier("linear", relationship="weighted"),
    # Its features hold each layer's R, have a variance of 1, and need a wider margin than most.
    "deep": HSMClassifier("linear", relationship="identity", C=1.0),
    "bow": HSMClassifier("chi2"),
    "sparse-ssh": HSMClassifier("linear"),
    "fisher": HSMClassifier("linear"),
    "vlad": HSMClassifier("linear"),
}


def configure[Model: BaseEstimator](model: Model, **values: object) -> Model:
    """Set each of `values` in every part of `model` that has an argument of that name."""
    names = model.get_params()
    found = {name: values[key] for name in names if (key := name.rpartition("__")[2]) in values}
    if isinstance(model, Pipeline):
        found.pop("verbose", None)  # its own prints to stdout
    return model.set_params(**found)


def suit_kernel(pipeline: Pipeline) -> Pipeline:
    """Tell an unfitted union at the start if the kernel at the end is linear: its scales differ."""
    union = pipeline[0]
    is_unfitted = isinstance(union, EncoderUnion) and not hasattr(union, "scales_")
    if is_unfitted and pipeline[-1].kernel == "linear":
        union.set_params(kernel="linear")
    return pipeline


def ssh_step(n_kept: int, grid: Selection) -> SelfSimilarity:
    """Keep the first `n_kept` regions, and append the SSH of the regions `grid`."""
    # Beside one bag, SSH is all that says where things are, so it weighs more.
    weight = 1.0 if n_kept == 1 else 0.3
    return SelfSimilarity(
        keep=slice(n_kept), compare=grid, diagonal=True, normalize=True, weight=weight
    )


def make_recipe(
    name: str = "fast",
    *,
    symmetry: str | None = None,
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
    name : {"fast", "best", "deep", "bow", "sparse-ssh", "fisher", "vlad"}, default="fast"
        "fast" and "best" see shape and colour, as histograms and as Fisher vectors. "deep" is a
        pretrained network's regions, and needs the extra `deep`. The others are the papers'
        methods, in grey.
    symmetry : {"none", "mirror", "any"}, optional
        Which images count as the same: none, mirror images, or all flips and quarter turns, for
        pictures taken from above. By default "fast" and "best" tell left from right in coarse
        shapes only, and the others everywhere.
    random_state : int, RandomState or None, default=None
        Seeds the random draws; None gives new ones each time.
    n_jobs : int, default=-1
        Threads; -1 is every allowed core.
    verbose : bool, default=False
        Show progress bars on a terminal.
    hsf : bool, default=False
        Append hyper-spatial features and use a linear SVM, in place of HSM. Not for "sparse-ssh".
    pooling : {"spm+ssh", "spm", "bof+ssh", "bof"}, default="spm+ssh"
        For "sparse-ssh": a pyramid or one bag, with or without SSH.
    ssh_grid : int, default=8
        For "sparse-ssh": the side of the grid whose cells SSH compares.
    **encoder_options
        Arguments of the encoder, such as `n_words`, `layout` or `descriptor`. "fast" and "best" are
        unions, whose parts all take them; ``color__n_words`` reaches one part. There `descriptor`
        replaces the parts for shape, and `max_size` scales that of colour in proportion. For
        "deep", `network` is the encoder's `model`, and `max_size` its `size`.

    Examples
    --------
    >>> make_recipe("fisher", n_words=64)["encoder"]
    FisherVector(n_words=64)
    """
    check_choice("name", name, RECIPES)
    check_choice("pooling", pooling, POOLINGS)
    if symmetry is not None:
        check_choice("symmetry", symmetry, SYMMETRIES)
        encoder_options["symmetry"] = symmetry
    encoder = recipe_encoder(name, encoder_options)
    similarity = SelfSimilarity() if hsf else None
    if similarity and isinstance(encoder, JoinedEncoder):  # its regions are not of unit length
        similarity.set_params(normalize=True, weight=0.3)
        configure(encoder, relate=False)  # HSF takes the place of a network's HSM too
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

    classifier = HSMClassifier("linear") if hsf else clone(_CLASSIFIERS[name])
    steps = {
        "encoder": encoder,
        "self_similarity": similarity,
        "classifier": classifier.set_params(probability=True),
    }
    pipeline = Pipeline([(label, step) for label, step in steps.items() if step is not None])
    suit_kernel(pipeline)
    return configure(pipeline, random_state=random_state, n_jobs=n_jobs, verbose=verbose)
