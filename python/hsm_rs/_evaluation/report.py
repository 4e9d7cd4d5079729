"""An evaluation as one HTML page."""

import os

import numpy as np

from hsm_rs import plot
from hsm_rs._evaluation import gallery, text
from hsm_rs._evaluation.by_class import Answers
from hsm_rs._evaluation.results import Evaluation
from hsm_rs._pages import page

_MIX_UPS = 10


def _overview(result: Evaluation) -> list[str]:
    setting = " ".join([text.describe_splits(result), *text.describe_omissions(result)])
    parts = [page.paragraph(setting), page.table(text.result_rows(result))]
    parts.append(page.paragraph(text.describe_gain(result)))
    if len(result.splits) > 1:
        rounds = zip(*(outcome.scores for outcome in result.methods.values()), strict=True)
        rows = [[str(i), *(f"{s:.2f}" for s in scores)] for i, scores in enumerate(rounds, 1)]
        parts.append(page.table([["Round", *result.methods], *rows]))
    return parts


def _mix_ups(answers: Answers) -> list[str]:
    parts = [page.heading("Confusions")]
    names = np.array(answers.names)
    if answers.are_tags:
        parts.append(page.paragraph("Images that lost one tag, and were wrongly given another."))
    else:
        figure = plot.confusion(
            *(names[of.argmax(axis=1)] for of in (answers.truth, answers.predicted))
        )
        parts.append(page.chart(figure, "Confusion matrix"))
    counts = answers.mix_ups()
    worst = np.argsort(-counts, axis=None, kind="stable")[: min(_MIX_UPS, np.count_nonzero(counts))]
    pairs = zip(*np.unravel_index(worst, counts.shape), strict=True)
    rows = [[str(names[i]), str(names[j]), str(counts[i, j])] for i, j in pairs]
    return [
        *parts,
        page.table([["Label", "Taken for", "Images"], *rows]) if rows else "<p>None.</p>",
    ]


def _curves(answers: Answers) -> list[str]:
    curves = plot.precision_recall(answers.truth, answers.scores, answers.names)
    parts = [page.heading("Precision and recall"), page.chart(curves, "Precision against recall")]
    if answers.probabilities is not None:
        truth = answers.truth if answers.are_tags else answers.truth.argmax(axis=1)
        figure = plot.reliability(truth, answers.probabilities, range(len(answers.names)))
        parts += [page.heading("Reliability"), page.chart(figure, "Reliability of probabilities")]
    return parts


def _relationship(R: np.ndarray) -> list[str]:
    title = page.heading("Relationship matrix R")
    note = "" if R.ndim == 2 else " This is the mean of the classes' matrices."
    R = R if R.ndim == 2 else R.mean(axis=0)
    if not R[~np.eye(len(R), dtype=bool)].any():
        return [title, page.paragraph("The classifier compares each region with itself only.")]
    words = f"The weight of each pair of the {len(R)} regions.{note}"
    return [title, page.paragraph(words), page.chart(plot.relationship(R), "The matrix R")]


def write_report(path: str | os.PathLike[str], result: Evaluation, title: str) -> None:
    """Write the figures of all methods, and the details of the last."""
    outcome = list(result.methods.values())[-1]
    answers = result.answers(outcome)
    parts = [
        *_overview(result),
        page.heading("Each tag" if answers.are_tags else "Each class"),
        page.paragraph(text.describe_answers(result, answers)),
        page.table(text.class_rows(answers)),
        *_mix_ups(answers),
        *_curves(answers),
        *gallery.mistakes(result, outcome),
        *gallery.suspects(result, outcome),
        *_relationship(outcome.classifier.R_),
    ]
    page.write_page(path, title, parts)
