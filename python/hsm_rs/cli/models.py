"""From flags and files to pipelines."""

from argparse import Namespace
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from hsm_rs.cli.parser import CLASSIFIER_FLAGS, RECIPE_FLAGS
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.model_file import load
from hsm_rs.io.model_state import encode
from hsm_rs.recipes import configure, make_recipe
from hsm_rs.svm.classifier import HSMClassifier
from hsm_rs.svm.cross_validation import HSMClassifierCV


def given(args: Namespace, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that the user set."""
    return {name: value for name in flags if (value := getattr(args, name, None)) is not None}


def refuse(args: Namespace, flags: Mapping[str, Any], reason: str) -> None:
    """Raise if the user set any of `flags`, which would otherwise be ignored silently."""
    if names := given(args, flags):
        raise ValueError(f"Drop {', '.join(flags[name][0] for name in names)}: {reason}.")


def running(model: Any, args: Namespace) -> Any:
    return configure(model, n_jobs=args.jobs, verbose=not args.quiet)


def recipe(args: Namespace, data: Dataset) -> Pipeline:
    """Return the steps for `data`: all unfitted, but for the encoder that made its features."""
    if data.X is None:
        pipeline = make_recipe(**given(args, RECIPE_FLAGS), random_state=args.seed)
    else:
        refuse(args, RECIPE_FLAGS, "these features are encoded already")
        pipeline = data.pipeline or Pipeline([("classifier", HSMClassifier())])
    return running(pipeline, args)


def classifying(args: Namespace, data: Dataset) -> Pipeline:
    """Return `recipe`, with the classifier that the flags ask for."""
    pipeline, options = recipe(args, data), given(args, CLASSIFIER_FLAGS)
    if not is_classifier(pipeline[-1]):  # encoded with the encoder of an index, or with a bare one
        steps = [step for step in pipeline.steps if hasattr(step[1], "transform")]
        pipeline = Pipeline(
            [*steps, ("classifier", HSMClassifier(getattr(pipeline[-1], "kernel", "chi2")))]
        )
    classifier = pipeline[-1]
    if "cv" in options:
        chosen = {name: CLASSIFIER_FLAGS[name] for name in ("relationship", "gamma", "C")}
        refuse(args, chosen, "--cv chooses these")
        classifier = HSMClassifierCV(classifier.kernel)
    classifier.set_params(**options, random_state=args.seed)
    return Pipeline([*pipeline.steps[:-1], ("classifier", running(classifier, args))])


def split_encoder(pipeline: Pipeline) -> tuple[Any, Pipeline]:
    """Return the step that reads images, or None, and the steps that read features."""
    if hasattr(pipeline[0], "max_size"):
        return pipeline[0], pipeline[1:]
    return None, pipeline


def load_pipeline(args: Namespace, path: str) -> Pipeline:
    model = load(path)
    if not hasattr(model, "fit"):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a model.")
    return running(model if isinstance(model, Pipeline) else Pipeline([("model", model)]), args)


def _fingerprint(encoder: Any) -> tuple[Any, list[bytes]]:
    arrays: dict[str, Any] = {}
    state = encode(configure(deepcopy(encoder), n_jobs=-1, verbose=False), arrays)
    return state, [array.tobytes() for array in arrays.values()]


def check_same_encoder(encoder: Any, data: Dataset, name: str) -> None:
    """Features from another codebook have the right shape and no meaning, so refuse them."""
    if encoder is None or data.pipeline is None:
        return
    if _fingerprint(encoder) != _fingerprint(data.pipeline[0]):
        raise ValueError(
            f"{name} was encoded with another codebook than this model's. Give the images, or "
            "encode them with `hsm encode --model`."
        )
