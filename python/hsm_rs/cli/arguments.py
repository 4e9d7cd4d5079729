"""From flags to the library's objects: data sets, pipelines and outputs."""

import os
import warnings
from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sklearn.base import BaseEstimator, TransformerMixin, is_classifier
from sklearn.pipeline import Pipeline

from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._files.archives import writable_path
from hsm_rs._recipes.pipelines import configure, make_recipe, suit_kernel
from hsm_rs._recipes.training import as_pipeline, split_encoder
from hsm_rs._svm.classifier import HSMClassifier
from hsm_rs._svm.cross_validation import HSMClassifierCV
from hsm_rs.cli import flags
from hsm_rs.cli.console import say
from hsm_rs.cli.flags import given, spelled
from hsm_rs.io import datasets
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.model_file import load

#: The arguments that name a file to write.
_OUTPUTS = ["output", "report", "explain", "map", "sheet"]


def refuse(args: Namespace, names: Iterable[str], reason: str) -> None:
    """Raise if the user set any of the flags `names`, which contradict the rest."""
    if text := spelled(args, names):
        raise ValueError(f"Drop {text}: {reason}.")


def ignore(args: Namespace, names: Iterable[str], reason: str) -> None:
    """Say so if the user set any of the flags `names`, which change nothing."""
    if text := spelled(args, names):
        say(f"warning: ignoring {text}: {reason}.")


def check_outputs(args: Namespace, inputs: Iterable[str | Path | None] = ()) -> None:
    """Fail before the work, not after it, and never write over a file that the command reads."""
    outputs = [str(name) for name in given(args, _OUTPUTS).values()]
    targets = {writable_path(name): name for name in outputs}
    if len(targets) < len(outputs):
        raise ValueError(f"{outputs[0]} is given for two outputs. Choose another name for one.")
    # Links and case may give a file several names.
    existing = [(target.stat(), name) for target, name in targets.items() if target.exists()]
    for path in filter(None, inputs) if existing else ():
        with suppress(OSError):
            for status, name in existing:
                if os.path.samestat(status, os.stat(path)):
                    raise ValueError(
                        f"{name} is also an input. Choose another name for the output."
                    )


def read_data(args: Namespace, name: str, *, need_labels: bool, **defaults: object) -> Dataset:
    """Read a data set, and make sure that no output would replace a part of it."""
    check_outputs(args, [name])
    options = defaults | given(args, flags.DATA)
    if args.command == "search" and not datasets.holds_features(Path(name)):
        options.pop("n_regions", None)  # it is for the queries
    with warnings.catch_warnings(action="ignore", category=datasets.LeftOutWarning):
        data = datasets.read_dataset(name, need_labels=need_labels, n_jobs=args.jobs, **options)  # type: ignore[arg-type]
    check_outputs(args, [*data.sources, *(data.paths or [])])
    return data


def _feature_options(model: Pipeline) -> dict[str, object]:
    """Return how to read features as the model's training features were read."""
    _, tail = split_encoder(model)
    regions, words = getattr(tail[0], "region_shape_", (None, None))
    zero_based = tail[-1].training_.zero_based
    return {"n_regions": regions, "width": regions and regions * words, "zero_based": zero_based}


def read_test_data(args: Namespace, name: str, model: Pipeline) -> Dataset:
    """Read labelled data to score `model` on. One class is enough for that."""
    options = _feature_options(model) if datasets.holds_features(Path(name)) else {}
    if model[-1].multilabel_:
        options["multilabel"] = True
    data = read_data(args, name, need_labels=False, **options)
    return data if data.labels is not None else read_data(args, name, need_labels=True, **options)


def read_queries(args: Namespace, names: list[str], model: Pipeline) -> Dataset:
    """Read what `model` is applied to."""
    encoder, _ = split_encoder(model)
    options = _feature_options(model) | given(args, flags.QUERIES)
    with warnings.catch_warnings(action="ignore", category=datasets.LeftOutWarning):
        data = datasets.read_queries(names, n_jobs=args.jobs, **options)  # type: ignore[arg-type]
    check_outputs(args, [*data.sources, *(data.paths or [])])
    return usable(args, data, encoder)


def usable(args: Namespace, data: Dataset, *encoders: ImageEncoder | None) -> Dataset:
    """Return `data`, less what --skip-unreadable skips, and say what it is."""
    if data.X is not None:
        ignore(args, ["allow_missing"], "these are features")
    skips_images = args.allow_missing and data.X is None
    checking = [encoder for encoder in encoders if encoder and skips_images]
    for encoder in checking:
        data, skipped = datasets.drop_unreadable(
            data, check=encoder.check_image, n_jobs=args.jobs, verbose=not args.quiet
        )
        for _, reason in skipped:
            say(f"skipped: {reason}")
        if not len(data):
            raise ValueError("No image could be read.")
    say(f"read {data.describe()}")
    return data


def running(model: Pipeline, args: Namespace) -> Pipeline:
    return configure(model, n_jobs=args.jobs, verbose=not args.quiet)


def load_model(args: Namespace, path: str) -> Pipeline:
    check_outputs(args, [path])
    model = load(path)
    if not isinstance(model, BaseEstimator):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a model.")
    return running(as_pipeline(model), args)


def recipe(args: Namespace, data: Dataset) -> Pipeline:
    """Return the steps for `data`: all unfitted, but for the encoder that made its features."""
    if data.X is not None:
        refuse(args, flags.ENCODER, "these features are encoded already")
        return running(data.pipeline or Pipeline([("classifier", HSMClassifier())]), args)
    return running(make_recipe(**given(args, flags.ENCODER), random_state=args.seed), args)  # type: ignore[arg-type]


def ending_in(pipeline: Pipeline, name: str, last: BaseEstimator) -> Pipeline:
    """Return the transformers of `pipeline`, followed by `last`."""
    steps = [step for step in pipeline.steps if isinstance(step[1], TransformerMixin)]
    return suit_kernel(Pipeline([*steps, (name, last)]))


def classifying(args: Namespace, data: Dataset) -> Pipeline:
    """Return `recipe`, with the classifier that the flags ask for."""
    pipeline = recipe(args, data)
    # Features may have been encoded by an index, or by a bare encoder.
    classifier = pipeline[-1]
    kernel = getattr(pipeline[-1], "kernel", "chi2")
    if args.relationship is not None and data.X is None:
        configure(pipeline, relate=False)  # a network's layers would each have their own R too
    if args.cv is not None:
        refuse(args, ["gamma", "C"], "--cv chooses these")
        if args.relationship not in ("shared", "weighted"):
            refuse(args, ["relationship"], "--cv chooses gamma, for shared or weighted")
        is_weighted = str(getattr(classifier, "relationship", None)) == "weighted"
        classifier = HSMClassifierCV(kernel, relationship="weighted" if is_weighted else "shared")
    elif not is_classifier(classifier):
        classifier = HSMClassifier(kernel)
    classifier.set_params(**given(args, flags.CLASSIFIER), probability=True, random_state=args.seed)
    if classifier.kernel != "power_mean":
        ignore(args, ["p"], "it is for --kernel power_mean")
    if classifier.kernel in ("linear", "hellinger"):
        ignore(args, ["solver", "degree"], f"the {classifier.kernel} kernel is always exact")
    elif classifier.solver != "ga":
        ignore(args, ["degree"], "it is for --solver ga")
    if args.relationship in ("identity", "joint"):
        ignore(args, ["gamma"], f"--relationship {args.relationship} has none")
    return running(ending_in(pipeline, "classifier", classifier), args)
