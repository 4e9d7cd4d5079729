"""How good a model is."""

from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn.metrics import average_precision_score, confusion_matrix, precision_recall_curve
from sklearn.utils.multiclass import unique_labels

from hsm_rs._checks import real_array
from hsm_rs._metrics import calibration_bins, calibration_error, claims
from hsm_rs._svm.scores import class_scores
from hsm_rs.plot._figures import as_text, axes_or_new, write_cells

#: With more classes, cells hold no numbers; and then the axes no names.
_MOST_CELLS, _MOST_TICKS = 30, 60
#: With more curves, only the lowest are coloured and named.
_MOST_CURVES = 10

type Names = Sequence[Hashable] | np.ndarray


def confusion(truth: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Figure:
    """Draw, for the images of each class, the percentage that was given each label.

    Parameters
    ----------
    truth, predicted : arrays of shape (n,)
    """
    if np.ndim(truth) != 1:
        raise ValueError("confusion needs one class an image. For tags, use precision_recall.")
    classes = unique_labels(truth, predicted)
    percent = 100 * confusion_matrix(truth, predicted, labels=classes, normalize="true")
    side = float(np.clip(2.6 + 0.3 * len(classes), 4.4, 11))
    ax = axes_or_new(ax, (side + 1, side))
    shown = ax.imshow(percent, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    ax.figure.colorbar(shown, ax=ax, shrink=0.8, label="% of the true class")
    numbered = "" if len(classes) <= _MOST_TICKS else ", by its number in sorted order"
    ax.set(xlabel=f"Predicted class{numbered}", ylabel=f"True class{numbered}")
    if len(classes) <= _MOST_TICKS:
        names = list(map(as_text, classes))
        size = 10 if len(classes) <= _MOST_CELLS else 7
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", size=size)
        ax.set_yticks(range(len(names)), names, size=size)
    if len(classes) <= _MOST_CELLS:
        write_cells(ax, percent, percent > 55, 9)
    return cast(Figure, ax.figure)


def _columns(truth: ArrayLike, values: np.ndarray, names: Names | None) -> tuple[np.ndarray, Names]:
    """Return which of the (n, C) `values` are those of true labels, and the columns' names."""
    truth = np.asarray(truth)
    if names is None:
        names = np.unique(truth) if truth.ndim == 1 else range(truth.shape[1])
    is_true = truth[:, None] == np.asarray(names) if truth.ndim == 1 else truth > 0
    if is_true.shape != values.shape or len(names) != values.shape[1] or not is_true.any():
        raise ValueError(
            f"The values have shape {values.shape}, which does not suit the truth and its "
            f"{len(names)} labels. Give the classifier's `names`."
        )
    return is_true, names


def precision_recall(
    truth: ArrayLike, scores: ArrayLike, names: Names | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw precision against recall for each class or tag, with its average precision.

    Parameters
    ----------
    truth : array of shape (n,), or 0/1 array of shape (n, C)
    scores : array
        From `decision_function` or `predict_proba`.
    names : sequence, optional
        What the columns stand for: the classifier's `names`. By default the classes of `truth`.
    """
    scores = class_scores(real_array("scores", scores))
    is_true, names = _columns(truth, scores, names)
    present = np.flatnonzero(is_true.any(axis=0))
    areas = {c: average_precision_score(is_true[:, c], scores[:, c]) for c in present.tolist()}
    ax = axes_or_new(ax, (7.4, 4.4))
    lines, labels = [], []
    for rank, c in enumerate(sorted(areas, key=areas.__getitem__)):
        precision, recall, _ = precision_recall_curve(is_true[:, c], scores[:, c])
        (line,) = ax.plot(recall, precision, drawstyle="steps-post", color=f"C{rank}")
        if rank < _MOST_CURVES:
            lines.append(line)
            labels.append(f"{as_text(names[c])}: {100 * areas[c]:.1f}")
        else:
            line.set(color="0.8", linewidth=0.6, zorder=1)
    title = "Average precision (%)" + f",\nthe lowest {_MOST_CURVES}" * (len(areas) > _MOST_CURVES)
    ax.legend(lines, labels, title=title, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    ax.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    return cast(Figure, ax.figure)


def reliability(
    truth: ArrayLike,
    probabilities: ArrayLike,
    names: Names | None = None,
    *,
    ax: Axes | None = None,
) -> Figure:
    """Draw how often predictions are right against how sure they were, in ten bins.

    Each image counts with its likeliest class or, with tags, once for every tag. The arguments are
    as in `precision_recall`, but `probabilities` are from `predict_proba`.
    """
    probabilities = real_array("probabilities", probabilities)
    if probabilities.ndim != 2 or probabilities.min() < 0 or probabilities.max() > 1:
        raise ValueError("probabilities must have shape (n, C), and lie from 0 to 1.")
    is_true, _ = _columns(truth, probabilities, names)
    is_right, confidence = claims(is_true, probabilities, tags=np.ndim(truth) == 2)
    counts, sure, right = calibration_bins(is_right, confidence)
    ax = axes_or_new(ax, (4.8, 4.6))
    ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", label="Perfect")
    ax.plot(sure, right, "o-", label="This model, with each bin's count", clip_on=False)
    for count, *point in zip(counts, sure, right, strict=True):
        ax.annotate(
            f"{count:,}", (*point,), (-4, 6), textcoords="offset points", ha="right", size=8
        )
    ax.set(xlabel="Stated probability", ylabel="Share that was right", xlim=(0, 1), ylim=(0, 1.06))
    ax.set_title(f"Calibration error {calibration_error(is_right, confidence):.3f}")
    ax.legend(loc="lower right", frameon=False, fontsize=9)
    return cast(Figure, ax.figure)
