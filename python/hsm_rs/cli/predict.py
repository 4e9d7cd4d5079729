"""hsm predict."""

from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from hsm_rs._recipes.training import feature_batches, split_encoder
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs.cli import arguments
from hsm_rs.cli.output import print_csv, print_json, row_name
from hsm_rs.io.datasets import Dataset

#: Scores that are held at a time.
_SCORES = 1 << 20


class _Prediction(NamedTuple):
    source: str | int
    #: The class, or with several labels a 0 or 1 for each.
    labels: list[object]
    #: Empty unless they were asked for.
    scores: list[float]


def _predictions(args: Namespace, model: Pipeline, data: Dataset) -> Iterator[_Prediction]:
    encoder, tail = split_encoder(model)
    most_rows = _SCORES // len(tail[-1].classes_) + 1
    for rows, X in feature_batches(encoder, data, most_rows, verbose=not args.quiet):
        values = tail.decision_function(X)
        labels = tail[-1].decide(values).reshape(len(X), -1).tolist()
        scores = np.stack([-values, values], axis=1) if values.ndim == 1 else values
        for i, row in enumerate(range(rows.start, rows.stop)):
            shown = scores[i].round(6).tolist() if args.scores else []
            yield _Prediction(row_name(data.paths, row), labels[i], shown)


def run(args: Namespace) -> None:
    model = arguments.load_model(args, args.model)
    classifier = model[-1]
    if not isinstance(classifier, BaseHSMClassifier) or not hasattr(classifier, "classes_"):
        raise ValueError(f"{args.model} holds no trained classifier. Make one with `hsm train`.")
    data = arguments.read_queries(args, args.inputs, model)
    names = classifier.label_names_ or classifier.classes_.tolist()
    key = "row" if data.paths is None else "path"

    def record(prediction: _Prediction) -> dict[str, object]:
        source, labels, scores = prediction
        fields = {key: source, "label": labels[0]}
        if classifier.multilabel_:
            fields = {key: source, "labels": [n for n, on in zip(names, labels, strict=True) if on]}
        return fields | ({"scores": dict(zip(names, scores, strict=True))} if scores else {})

    predictions = _predictions(args, model, data)
    if args.json:
        return print_json(map(record, predictions))
    heading = [key, *(names if classifier.multilabel_ else ["label"])]
    heading += [f"score {name}" for name in names if args.scores]
    print_csv(heading, ([source, *labels, *scores] for source, labels, scores in predictions))
