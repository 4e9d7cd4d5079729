"""Mean per-class accuracy, mean average precision, and the calibration error."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import average_precision_score, precision_recall_curve, recall_score


def mean_class_accuracy(
    truth: ArrayLike, predicted: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean, over the classes in `truth`, of the share of their images that is right.

    Examples
    --------
    >>> mean_class_accuracy(["a", "a", "a", "b"], ["a", "a", "a", "a"])
    0.5
    """
    weights = np.ones(np.shape(truth)) if sample_weight is None else np.asarray(sample_weight)
    classes = np.unique(np.asarray(truth)[weights > 0])
    return recall_score(truth, predicted, labels=classes, average="macro", sample_weight=weights)


def mean_average_precision(
    truth: ArrayLike,
    scores: ArrayLike,
    *,
    eleven_point: bool = False,
    weights: ArrayLike | None = None,
) -> float:
    """Return the mean, over the labels that some image has, of the average precision.

    Parameters
    ----------
    truth : 0/1 array of shape (n, C)
        Which labels each image has.
    scores : array of shape (n, C)
        Higher means that the label is likelier.
    eleven_point : bool, default=False
        VOC 2007's form: the mean of the best precision at recalls of at least 0, 0.1, ..., 1.
    weights : array that broadcasts to (n, C), optional
        Zero leaves an entry out, as VOC does with its "difficult" objects.

    Examples
    --------
    >>> mean_average_precision([[1], [0], [0], [1]], [[4], [3], [2], [1]])
    0.75
    """
    values = average_precisions(truth, scores, eleven_point, weights)
    if np.isnan(values).all():
        raise ValueError("No test image has any label, so there is no precision to measure.")
    return float(np.nanmean(values))


def average_precisions(
    truth: ArrayLike, scores: ArrayLike, eleven_point: bool, weights: ArrayLike | None
) -> np.ndarray:
    """Return each label's, or NaN for one that no image has."""
    truth, scores = np.asarray(truth), np.asarray(scores)
    if truth.ndim != 2 or truth.shape != scores.shape:
        raise ValueError(
            f"truth and scores must both be (n, C), got {truth.shape} and {scores.shape}."
        )
    weights = np.broadcast_to(1.0 if weights is None else weights, truth.shape)
    values = []
    for columns in zip(truth.T, scores.T, weights.T, strict=True):
        y, score, weight = (column[columns[2] > 0] for column in columns)
        if not y.any():
            values.append(np.nan)
        elif eleven_point:
            precision, recall, _ = precision_recall_curve(y, score, sample_weight=weight)
            # The curve's last point is a convention, not a threshold.
            reached = recall[:-1] >= np.arange(11)[:, None] / 10 - 1e-12
            values.append((precision[:-1] * reached).max(axis=1).mean())
        else:
            values.append(average_precision_score(y, score, sample_weight=weight))
    return np.array(values)


def claims(
    truth: np.ndarray, probabilities: np.ndarray, tags: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each claim is right, and how sure it is, from (n, C) booleans and odds.

    An image makes one claim, for its likeliest class, or one for every tag.
    """
    if tags:
        return truth.ravel(), probabilities.ravel()
    return truth[np.arange(len(truth)), probabilities.argmax(axis=1)], probabilities.max(axis=1)


def calibration_bins(
    is_right: np.ndarray, confidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the count, mean confidence and share right of each tenth of [0, 1] that has claims."""
    tenths = np.minimum(10 * confidence, 9).astype(int)
    _, bins, counts = np.unique(tenths, return_inverse=True, return_counts=True)
    return counts, np.bincount(bins, confidence) / counts, np.bincount(bins, is_right) / counts


def calibration_error(is_right: np.ndarray, confidence: np.ndarray) -> float:
    """Return the mean distance between confidence and the share that is right, bin by bin."""
    counts, sure, right = calibration_bins(is_right, confidence)
    return float(np.average(np.abs(sure - right), weights=counts))


def metric_name(tags: bool, eleven_point: bool = False) -> str:
    if not tags:
        return "mean per-class accuracy"
    return "11-point mAP" if eleven_point else "mean average precision"
