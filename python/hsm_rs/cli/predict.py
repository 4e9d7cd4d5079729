"""hsm predict."""

from argparse import Namespace
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.pipeline import Pipeline

from hsm_rs._recipes.training import feature_batches, split_encoder, trained_classifier
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs._svm.scores import class_scores
from hsm_rs.cli import arguments
from hsm_rs.cli.console import say
from hsm_rs.cli.output import print_csv, print_json, row_name
from hsm_rs.io.datasets import Dataset

#: Scores that are held at a time.
_SCORES = 1 << 20
_BETWEEN_TAGS = "|"


@dataclass
class _Prediction:
    source: str | int
    #: Whether each class or tag is given. None if the image is left for a person.
    given: list[bool] | None
    #: The probability that the answer is right: of the class, or of the least sure tag.
    confidence: float | None
    #: The likeliest labels, with their probabilities.
    top: list[tuple[Hashable, float]]
    scores: list[float]


class _Table:
    """Predictions as the flags ask for them, in JSON or in CSV."""

    def __init__(self, args: Namespace, classifier: BaseHSMClassifier, key: str) -> None:
        self.key = key
        self.classifier = classifier
        self.names = classifier.names
        self.least = args.min_confidence
        self.n_top = min(args.top or 0, len(self.names))
        self.shows_confidence = bool(args.confidence) or self.least is not None
        self.shows_scores = args.scores
        self.column_a_tag = classifier.multilabel_ and not args.tag_names
        self.n_left = 0

    def predictions(self, sources: list[str | int], values: np.ndarray) -> Iterator[_Prediction]:
        classifier = self.classifier
        scores = class_scores(values)
        answers = classifier.decide(values)
        given = answers > 0 if classifier.multilabel_ else answers[:, None] == classifier.classes_
        if self.shows_confidence or self.n_top:
            odds = classifier.calibrate(values)
            ranks = classifier.ranked(values)[:, : self.n_top].tolist()
            sure = np.where(given, odds, 1 - odds).min(axis=1)
        for i, source in enumerate(sources):
            shown = scores[i].round(6).tolist() if self.shows_scores else []
            one = _Prediction(source, given[i].tolist(), None, [], shown)
            if self.shows_confidence:
                one.confidence = round(float(sure[i]), 6)
            if self.n_top:
                one.top = [(self.names[c], round(float(odds[i, c]), 6)) for c in ranks[i]]
            if self.least is not None and sure[i] < self.least:
                one.given = None
                self.n_left += 1
            yield one

    def _labels(self, given: list[bool]) -> list[Hashable]:
        return [name for name, on in zip(self.names, given, strict=True) if on]

    def record(self, one: _Prediction) -> dict[str, object]:
        labels = None if one.given is None else self._labels(one.given)
        fields: dict[str, object] = {self.key: one.source}
        if self.classifier.multilabel_:
            fields["labels"] = labels
        else:
            fields["label"] = None if labels is None else labels[0]
        if self.shows_confidence:
            fields["confidence"] = one.confidence
        if one.top:
            fields["top"] = [{"label": name, "probability": p} for name, p in one.top]
        if one.scores:
            fields["scores"] = dict(zip(self.names, one.scores, strict=True))
        return fields

    def heading(self) -> list[object]:
        answer = ["labels" if self.classifier.multilabel_ else "label"]
        ranks = range(1, self.n_top + 1)
        return [
            self.key,
            *(self.names if self.column_a_tag else answer),
            *["confidence"] * self.shows_confidence,
            *(f"{column} {rank}" for rank in ranks for column in ("label", "probability")),
            *(f"score {name}" for name in self.names if self.shows_scores),
        ]

    def row(self, one: _Prediction) -> list[object]:
        answer: list[object]
        if one.given is None:
            answer = [""] * (len(self.names) if self.column_a_tag else 1)
        elif self.column_a_tag:
            answer = list(map(int, one.given))
        else:
            answer = [_BETWEEN_TAGS.join(map(str, self._labels(one.given)))]
        top = [cell for pair in one.top for cell in pair]
        return [one.source, *answer, *[one.confidence] * self.shows_confidence, *top, *one.scores]


def _predictions(
    args: Namespace, model: Pipeline, data: Dataset, table: _Table
) -> Iterator[_Prediction]:
    encoder, tail = split_encoder(model)
    most_rows = _SCORES // len(table.names) + 1
    for rows, X, _ in feature_batches(encoder, data, most_rows, verbose=not args.quiet):
        sources = [row_name(data.paths, row) for row in range(rows.start, rows.stop)]
        yield from table.predictions(sources, tail.decision_function(X))


def run(args: Namespace) -> None:
    model = arguments.load_model(args, args.model)
    classifier = trained_classifier(model, args.model)
    if args.confidence or args.top or args.min_confidence is not None:
        classifier._require_calibration()
    if not classifier.multilabel_:
        arguments.ignore(args, ["tag_names"], "the model gives each image one class")
    data = arguments.read_queries(args, args.inputs, model)
    table = _Table(args, classifier, "row" if data.paths is None else "path")
    predictions = _predictions(args, model, data, table)
    if args.json:
        print_json(map(table.record, predictions))
    else:
        print_csv(table.heading(), map(table.row, predictions))
    if table.least is not None:
        say(f"left {table.n_left:,} of {len(data):,} without a label, for a person")
