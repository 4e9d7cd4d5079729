"""Training a model on a data set, and applying it to one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._encoding.pictures import Images, among, has_file_marks
from hsm_rs._errors import InputError
from hsm_rs._index.index import HSMIndex
from hsm_rs._kernel.normalizer import RegionNormalizer
from hsm_rs._kernel.self_similarity import SelfSimilarity
from hsm_rs._recipes.pipelines import configure
from hsm_rs._runtime import batches, cluster, progress_bar
from hsm_rs._schema import Training
from hsm_rs._stored.features import AnyFeatures, StoredFeatures
from hsm_rs._stored.rows import rows_at_a_time, spill
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs._targets import check_targets
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.feature_files import marks_of_rows
from hsm_rs.io.model_file import fingerprint

#: Images that one machine encodes between two batches of results.
_BATCH = 256


def as_pipeline(model: BaseEstimator) -> Pipeline:
    return model if isinstance(model, Pipeline) else Pipeline([("model", model)])


def split_encoder(model: BaseEstimator) -> tuple[ImageEncoder | None, Pipeline]:
    """Return the step that reads images, or None, and the steps that read features."""
    pipeline = as_pipeline(model)
    if isinstance(pipeline[0], ImageEncoder):
        return pipeline[0], pipeline[1:]
    return None, pipeline


def trained_classifier(model: BaseEstimator, name: str = "The model") -> BaseHSMClassifier:
    last = as_pipeline(model)[-1]
    if not isinstance(last, BaseHSMClassifier) or not hasattr(last, "classes_"):
        raise InputError(f"{name} holds no trained classifier. Train one first.")
    return last


def _check_encoder(encoder: ImageEncoder | None, data: Dataset) -> None:
    """Features from another codebook have the right shape and no meaning, so refuse them."""
    if data.X is None and encoder is None:
        raise InputError(f"The model was trained on features, so it cannot read {data.origin}.")
    if encoder and data.pipeline and fingerprint(encoder) != fingerprint(data.pipeline[0]):
        raise InputError(
            f"{data.origin} was encoded with another codebook than this model's. Give the images, "
            "or encode them with this model."
        )


def through_steps(
    steps: Pipeline, X: AnyFeatures, y: np.ndarray | None = None, *, fit: bool = False
) -> AnyFeatures:
    """Return what the last of `steps` is given. What comes from a file goes back to one."""
    for _, step in steps.steps[:-1]:
        if step in (None, "passthrough"):
            continue
        is_stored = isinstance(X, StoredFeatures | np.memmap)
        if is_stored and isinstance(step, RegionNormalizer | SelfSimilarity):
            step = step.fit(X) if fit else step
            runs = batches(len(X), 1, rows_at_a_time(X.shape[1] * X.shape[2]))
            X = spill((step.transform(X[rows]) for rows in runs), np.float32)
        else:
            X = step.fit_transform(X, y) if fit else step.transform(X)
    return X


def fit_steps(steps: Pipeline, X: AnyFeatures, y: np.ndarray | None) -> Pipeline:
    """Fit as the Pipeline would, on features that need not fit in memory."""
    steps[-1].fit(through_steps(steps, X, y, fit=True), y)
    return steps


def train(model: BaseEstimator, data: Dataset) -> BaseEstimator:
    """Fit a model on a data set, and let it keep what the data set knows.

    That is the names of the labels, a line on the source, the images seen and, for an index, their
    paths. A classifier leaves out the test images of a fixed split. Features that would not fit in
    memory go to a temporary file.

    Parameters
    ----------
    model : classifier or index, or a Pipeline that ends in one
        If `data` holds features, an encoder in it must be the one that made them.
    data : Dataset
        From `read_dataset`.

    Returns
    -------
    `model`
    """
    encoder, tail = split_encoder(model)
    _check_encoder(encoder, data)
    last = as_pipeline(model)[-1]
    rows = np.arange(len(data))
    if not isinstance(last, HSMIndex):
        rows = rows if data.is_train is None else rows[data.is_train]
        if not len(rows):
            raise InputError(f"{data.origin} has test images only. Add training images.")
        check_targets(data.y[rows], len(rows))  # before the slow part
    labels = None if data.labels is None else data.labels[rows]
    if data.X is None and encoder is not None:
        X = encoder.fit_encode(data.take(rows).paths or [], labels, spill=True).features
    else:
        X = data.features(rows)
    if tail.steps:
        fit_steps(tail, X, labels)

    if isinstance(last, HSMIndex):
        last.paths_ = data.paths
    elif isinstance(last, BaseHSMClassifier):
        last.label_names_ = data.label_names
    else:
        return model
    zero_based = data.metadata.get("zero_based")
    seen = None
    if data.X is not None:  # features without pictures are known by their values
        seen = np.unique((marks_of_rows(data.X) if data.marks is None else data.marks)[rows])
    last.training_ = replace(
        last.training_,
        seen=seen,
        source=data.describe(),
        zero_based=None if zero_based is None else bool(zero_based),
    )
    return model


def _is_fitted(step: object) -> bool:
    return any(name.endswith("_") for name in getattr(step, "__dict__", ()))


def seen_marks(model: BaseEstimator, of_images: bool = True) -> np.ndarray | None:
    """Return the marks of all that a model learned from, or None if it has no whole record.

    Features that came without their pictures' marks leave a record of rows, but none `of_images`.
    """
    encoder, tail = split_encoder(model)
    last_step = tail[-1] if tail.steps else None
    own, last = (getattr(step, "training_", None) for step in (encoder, last_step))
    if encoder is None:
        return last and last.seen
    if own is None or own.seen is None:
        return None
    if last is not None and last.seen is not None and (has_file_marks(last.seen) or not of_images):
        return np.concatenate([own.seen, last.seen])
    if not _is_fitted(last_step):
        return own.seen
    return own.seen if _follows(own, tail) else None


def _follows(encoded: Training, tail: Pipeline) -> bool:
    """Return whether the steps after an encoder learned from the features that its fit made."""
    first, last = (getattr(tail[end], "training_", None) for end in (0, -1))
    return (
        encoded.n_images is not None
        and (last and last.n_images) in (None, encoded.n_images)
        and (first and first.features_mark) in (None, encoded.features_mark)
    )


def has_seen(model: BaseEstimator, images: Images) -> np.ndarray:
    """Return whether a model learned from each image, or from a copy of it.

    Parameters
    ----------
    model : fitted encoder, or a Pipeline that starts with one
        What was trained on images.
    images : list of paths, PIL images or arrays
        The pictures in question.

    Raises
    ------
    ValueError
        If the model has no record, as one whose steps were fitted apart.
    """
    encoder, _ = split_encoder(model)
    known = seen_marks(model)
    if encoder is None or known is None:
        raise ValueError(
            "This model has no record of the images that it saw. Train it again, as one pipeline."
        )
    return among(encoder.marks_of(images), known)


def feature_batches(
    encoder: ImageEncoder | None, data: Dataset, most_rows: int, verbose: bool, marked: bool = False
) -> Iterator[tuple[slice, AnyFeatures, np.ndarray]]:
    """Yield runs of the rows of `data` with their features, so that memory stays flat.

    Their pictures' marks follow, or zeros. Images get them only if `marked`.
    """
    _check_encoder(encoder, data)
    regions, words = (
        data.X.shape[1:] if data.X is not None else getattr(encoder, "region_shape_", (1, 1))
    )
    most_rows = min(most_rows, rows_at_a_time(regions * words))
    if data.X is None and encoder is not None:
        configure(encoder, verbose=False)
        most_rows = min(most_rows, _BATCH * max(cluster.worker_count(), 1))
    with progress_bar("Images", verbose, total=len(data)) as bar:
        for rows in batches(len(data), 1, most_rows):
            if data.X is not None:
                X = data.X[rows]
                unknown = np.zeros((len(X), 2), np.uint64)
                yield rows, X, unknown if data.marks is None else data.marks[rows]
            elif encoder is not None and data.paths is not None:
                features, marks, _ = encoder.encode(data.paths[rows], marked)
                yield rows, features, marks
            bar.update(rows.stop - rows.start)
