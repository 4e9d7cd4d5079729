"""Scoring a model that is trained already, on the images that it has not seen."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from hsm_rs._datasets.labels import as_tags, label_matrix, require_known
from hsm_rs._encoding.pictures import among, has_file_marks
from hsm_rs._errors import InputError, Option
from hsm_rs._evaluation.results import Evaluation, Outcome
from hsm_rs._recipes.training import (
    as_pipeline,
    feature_batches,
    seen_marks,
    split_encoder,
    trained_classifier,
)
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.feature_files import marks_of_rows

#: Rows of features that are scored at a time.
_ROWS = 4096


def _with_model_tags(data: Dataset, classifier: BaseHSMClassifier) -> Dataset:
    """Give `data` the model's columns, by name. A tag that it never names is on no image."""
    names = list(map(str, classifier.names))
    if classifier.label_names_ is None and data.y.shape[1:] == (len(names),):
        return data
    data = as_tags(data)
    own = data.label_names or []
    require_known(data.origin, [own[c] for c in np.flatnonzero(data.y.any(axis=0))], names)
    shared = [name for name in own if name in names]

    def reordered(matrix: np.ndarray) -> np.ndarray:
        out = label_matrix(len(data), len(names)).astype(matrix.dtype)
        out[:, list(map(names.index, shared))] = matrix[:, list(map(own.index, shared))]
        return out

    difficult = None if data.difficult is None else reordered(data.difficult)
    return replace(data, labels=reordered(data.y), label_names=names, difficult=difficult)


def _with_model_labels(data: Dataset, classifier: BaseHSMClassifier) -> Dataset:
    """Return `data` with its labels as the model has them. A folder "7" is the class 7."""
    if classifier.multilabel_:
        return _with_model_tags(data, classifier)
    if data.y.ndim == 2:
        raise InputError(f"{data.origin} has tags, but the model gives each image one class.")
    classes = classifier.classes_.tolist()
    column_of = {key: c for c, label in enumerate(classes) for key in (label, str(label))}
    labels, rows = np.unique(data.y, return_inverse=True)
    keys = [label if label in column_of else str(label) for label in labels.tolist()]
    require_known(
        data.origin, [str(key) for key in keys if key not in column_of], [*map(str, classes)]
    )
    return replace(data, labels=classifier.classes_[[column_of[key] for key in keys]][rows])


def evaluate_saved(
    model: BaseEstimator,
    data: Dataset,
    *,
    unseen: bool = False,
    eleven_point: bool = False,
    verbose: bool = False,
) -> Evaluation:
    """Score `data`, or the test images of its fixed split, less those that `model` learned from.

    `unseen` says that a model without a record of its images saw none of these.
    """
    classifier = trained_classifier(model)
    encoder, tail = split_encoder(model)
    known = seen_marks(model, of_images=data.X is None)
    own = classifier.training_.seen
    by_values = own is not None and not has_file_marks(own)
    cause = "The model has no record of the images that it saw"
    if known is not None and data.X is not None and data.marks is None and not by_values:
        known, cause = None, f"{data.origin} does not say which of its images the model saw"
    if known is None and not unseen:
        raise InputError(
            f"{cause}, and they would flatter its score. If it saw none of these, give ",
            Option("unseen"),
            ".",
        )
    n_train = 0
    if data.is_train is not None and not data.is_train.all():
        n_train = int(data.is_train.sum())
        data = data.take(~data.is_train)
    data = _with_model_labels(data, classifier)

    outcome = Outcome()
    parts, is_seen = [], np.zeros(len(data), bool)
    with outcome.watch.timing("predict"):
        for rows, X, marks in feature_batches(encoder, data, _ROWS, verbose, marked=True):
            parts.append(tail.decision_function(X))
            if known is not None:
                is_seen[rows] = among(marks, known)
            if known is not None and by_values:  # it was trained on features without marks
                is_seen[rows] |= among(marks_of_rows(X), known)
    if encoder is not None and data.seen is not None and known is not None:
        is_seen |= data.seen  # by the codebook, which is this model's
    if is_seen.all():
        raise InputError(
            f"The model learned from all {len(data)} of these images, or from copies of them, so a "
            "score would mean nothing. Test on other pictures."
        )
    values = np.concatenate(parts)
    seen, test = np.flatnonzero(is_seen), np.flatnonzero(~is_seen)
    result = Evaluation(
        data,
        {"model": outcome},
        splits=[(seen, test)],
        copies=[len(seen)],
        eleven_point=eleven_point,
        n_trained=classifier.training_.n_images or 0,
        n_skipped=n_train,
    )
    result.record(outcome, as_pipeline(model), values[test])
    outcome.training_scores = (seen, values[seen])
    return result
