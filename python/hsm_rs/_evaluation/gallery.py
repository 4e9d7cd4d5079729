"""The report's images: the worst mistakes with their evidence, and labels that may be wrong."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hsm_rs._evaluation.results import Evaluation, Outcome
from hsm_rs._pages import page
from hsm_rs._places.canvas import Canvas
from hsm_rs._places.evidence import explain
from hsm_rs._places.image_model import ImageModel
from hsm_rs._recipes.training import split_encoder
from hsm_rs._svm.scores import class_scores
from hsm_rs.io.images import read_image
from hsm_rs.plot._places import painted

_MISTAKES, _SUSPECTS = 24, 12


class _Doubt(NamedTuple):
    """An image whose label and whose scores disagree."""

    row: int
    #: The classifier's column of the label that it is surest of against the truth.
    column: int
    words: str


def _doubts(
    result: Evaluation, outcome: Outcome, rows: np.ndarray, values: np.ndarray, *, only_wrong: bool
) -> Iterator[_Doubt]:
    """Yield the images `rows`, whose scores are `values`, the most strongly contradicted first."""
    classifier = outcome.classifier
    labels, scores = result.data.y[rows], class_scores(values)
    if classifier.multilabel_:
        names = np.array(result.classes, str)
        truth, given = labels > 0, classifier.decide(values) > 0
        odds = scores if classifier.calibration_ is None else classifier.calibrate(values) - 0.5
        against = np.where(truth, -odds, odds)
        if result.data.difficult is not None:
            given &= ~result.data.difficult[rows]
            against[result.data.difficult[rows]] = -np.inf
        is_wrong = (truth != given).any(axis=1)
        against[is_wrong[:, None] & (truth == given)] = -np.inf
    else:
        names = classifier.classes_.astype(str)
        truth = labels[:, None] == classifier.classes_
        own = np.where(truth, scores, scores.min(initial=0)).max(axis=1, keepdims=True)
        against = np.where(truth, -np.inf, scores - own)
        is_wrong = classifier.decide(values) != labels
    for i in np.argsort(-against.max(axis=1), kind="stable"):
        if is_wrong[i] or not only_wrong:
            column = int(against[i].argmax())
            if classifier.multilabel_:
                verdict = "does not look like" if truth[i, column] else "also looks like"
                words = f"Tagged {', '.join(names[truth[i]]) or 'nothing'}; {verdict}"
            else:
                words = f"{labels[i]}, {'taken for' if is_wrong[i] else 'close to'}"
            yield _Doubt(int(rows[i]), column, f"{words} {names[column]}")


def _photo(path: Path) -> str:
    return page.photo(read_image(path, color=True, max_size=page.PHOTO_SIZE), path.name)


def _with_evidence(path: Path, model: ImageModel, column: int) -> str:
    canvas = Canvas.read(path)
    heat, *_ = explain(model, path, column)
    photo = page.photo(canvas.overview(page.PHOTO_SIZE, color=True), path.name)
    return photo + page.photo(painted(canvas, heat, page.PHOTO_SIZE), f"Evidence in {path.name}")


def _card(result: Evaluation, doubt: _Doubt, model: ImageModel | None) -> str:
    paths = result.data.paths
    if paths is None:
        return page.card("", doubt.words, f"row {doubt.row}")
    path = Path(paths[doubt.row])
    pictures = ""
    if path.is_file():  # features may have been encoded on another machine
        pictures = _photo(path) if model is None else _with_evidence(path, model, doubt.column)
    return page.card(pictures, doubt.words, str(Path(*path.parts[-2:])))


def mistakes(result: Evaluation, outcome: Outcome) -> list[str]:
    _, test = result.splits[-1]
    doubts = list(_doubts(result, outcome, test, outcome.values[-1], only_wrong=True))
    text = f"The surest of the {len(doubts)} mistakes" + " in the last round" * (
        len(result.splits) > 1
    )
    model = None
    if split_encoder(outcome.model)[0] is not None and result.data.paths is not None:
        model = ImageModel.of(outcome.model)
        text += ". Each map is of the last label named: red speaks for it, and blue against"
    cards = (_card(result, doubt, model) for doubt in doubts[:_MISTAKES])
    return [page.heading("Worst mistakes"), page.paragraph(f"{text}."), page.cards(cards)]


def suspects(result: Evaluation, outcome: Outcome) -> list[str]:
    rows, values = outcome.training_scores
    title = page.heading("Training images that may be mislabelled")
    if not len(rows):
        return [title, page.paragraph("None of the model's training images is among these.")]
    doubts = list(_doubts(result, outcome, rows, values, only_wrong=outcome.are_held_out))
    text = "The model fitted these worst, though it was trained on them."
    if outcome.are_held_out:
        text = "When these were left out of training, the rest spoke most against their labels."
    cards = (_card(result, doubt, None) for doubt in doubts[:_SUSPECTS])
    return [title, page.paragraph(f"{text} Many are only hard."), page.cards(cards)]
