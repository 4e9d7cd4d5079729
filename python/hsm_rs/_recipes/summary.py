"""What a model, an index or a feature file holds, as JSON values."""

import os
from pathlib import Path
from typing import cast

from sklearn.base import BaseEstimator

from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._encoding.network_encoder import NetworkEncoder
from hsm_rs._encoding.union import EncoderUnion
from hsm_rs._errors import InputError, Option
from hsm_rs._files.archives import Json
from hsm_rs._files.feature_folder import FeatureFolder
from hsm_rs._index.index import HSMIndex
from hsm_rs._metrics import metric_name
from hsm_rs._recipes.training import as_pipeline, seen_marks
from hsm_rs._stored.features import as_features
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs.io.datasets import Dataset, holds_features
from hsm_rs.io.feature_files import read_features
from hsm_rs.io.model_file import is_model_file, load, read_metadata

Facts = dict[str, Json]


def _step(step: BaseEstimator) -> str:
    name = type(step).__name__
    if isinstance(step, EncoderUnion) and hasattr(step, "weights_"):
        parts = zip(step.encoders_, step.weights_, strict=True)
        listed = (f"{title} {type(part).__name__} {weight:.0%}" for (title, part), weight in parts)
        return f"{name}({', '.join(listed)})"
    if isinstance(step, NetworkEncoder) and hasattr(step, "network_"):
        network = step.network_
        return f"{name}({network.architecture}, layers {network.layers}, {network.size} pixels)"
    wanted = ("n_words", "kernel", "relationship")
    values = ((key, getattr(step, key, None)) for key in wanted)
    listed = (f"{key}={value!r}" for key, value in values if isinstance(value, str | int))
    return f"{name}({', '.join(listed)})"


def _classifier_facts(classifier: BaseHSMClassifier) -> Facts:
    facts: Facts = {
        "multilabel": classifier.multilabel_,
        "classes": cast(list[Json], classifier.names),
        "probabilities": classifier.calibration_ is not None,
    }
    if classifier.held_out_ is not None:
        facts["metric"] = metric_name(classifier.multilabel_)
        facts["held_out_score"] = round(100 * classifier.held_out_.score, 2)
        facts["held_out_images"] = len(classifier.held_out_.rows)
    return facts


def _model_facts(path: Path) -> Facts:
    model = load(path)
    if not isinstance(model, BaseEstimator):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model.")
    steps = [step for step in as_pipeline(model) if isinstance(step, BaseEstimator)]
    first, last = steps[0], steps[-1]
    reads_images = isinstance(first, ImageEncoder)
    training = getattr(last, "training_", None)
    regions, values = getattr(first, "region_shape_", (None, None))
    size = reads_images and hasattr(first, "training_") and first.training_.image_size
    facts: Facts = {
        "kind": "index" if isinstance(last, HSMIndex) else "model",
        "steps": list(map(_step, steps)),
        "reads": "images" if reads_images else "features",
        "regions": regions,
        "values_a_region": values,
        "trained": training is not None,
        "images": training and training.n_images,
        "image_size": list(size) if size else None,
        "source": training and training.source,
        "knows_its_images": training and seen_marks(model) is not None,
        "version": training and training.version,
    }
    if isinstance(last, BaseHSMClassifier) and training:
        facts |= _classifier_facts(last)
    if isinstance(last, HSMIndex) and training:
        facts["search"] = "exact" if last.codes_ is None else "compact"
        facts["components"] = None if last.codes_ is None else last.codes_.shape[1]
    return facts | {"metadata": read_metadata(path) or None}


def _read_any_features(path: Path) -> tuple[Dataset, bool]:
    """Return the features, and whether they are flat rows, which do not say their regions."""
    try:
        return read_features(path), False
    except InputError as error:
        if Option("n_regions") not in error.args:
            raise
    return read_features(path, n_regions=1), True


def _feature_facts(path: Path) -> Facts:
    data, is_flat = _read_any_features(path)
    assert data.X is not None
    images, regions, values = data.X.shape
    facts: Facts = {
        "kind": "features",
        "steps": data.pipeline and list(map(_step, data.pipeline)),
        "images": images,
        "regions": None if is_flat else regions,
        "values_an_image" if is_flat else "values_a_region": values,
        "sparse": as_features(data.X).pattern is not None,
        "type": as_features(data.X).values.dtype.name,
        "has_paths": data.paths is not None,
        "test_images": None if data.is_train is None else int((~data.is_train).sum()),
        "seen_by_codebook": None if data.seen is None else int(data.seen.sum()),
    }
    if data.labels is not None:
        facts |= {"multilabel": data.y.ndim == 2, "classes": data.classes}
    return facts


def describe_file(path: str | os.PathLike[str]) -> Facts:
    """Return the facts of a file. What is not known, or does not apply, is None or absent."""
    path = Path(path)
    size = FeatureFolder(path).size() if path.is_dir() else path.stat().st_size
    if is_model_file(path):
        return _model_facts(path) | {"bytes": size}
    if not holds_features(path):
        raise InputError(f"{path} is not a model, an index or a feature file.")
    return _feature_facts(path) | {"bytes": size}
