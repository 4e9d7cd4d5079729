"""hsm predict."""

import json
import sys
from argparse import Namespace
from typing import Any

import numpy as np

from hsm_rs.cli import models, sources
from hsm_rs.io.model_file import read_metadata
from hsm_rs.io.tables import write_csv


def run(args: Namespace) -> None:
    encoder, tail = models.split_encoder(models.load_pipeline(args, args.model))
    if not len(tail) or not hasattr(tail[-1], "classes_"):
        raise ValueError(f"{args.model} holds no trained classifier. Make one with `hsm train`.")
    classifier, trained = tail[-1], read_metadata(args.model)
    data = sources.read_queries(args, args.inputs, tail[0], trained)
    parts = sources.feature_batches(args, data, args.inputs[0], encoder)
    values = np.concatenate([tail.decision_function(X) for X in parts])
    predicted = classifier._decide(values).tolist()
    scores = (np.stack([-values, values], axis=1) if values.ndim == 1 else values).round(6).tolist()

    names = trained.get("label_names") or classifier.classes_.tolist()
    key = "row" if data.paths is None else "path"
    rows = zip(sources.row_names(data), predicted, scores, strict=True)
    if args.json:
        records = []
        for source, label, score in rows:
            record: dict[str, Any] = {key: source, "label": label}
            if classifier.multilabel_:
                record = {
                    key: source,
                    "labels": [n for n, on in zip(names, label, strict=True) if on],
                }
            records.append(
                record | ({"scores": dict(zip(names, score, strict=True))} if args.scores else {})
            )
        print(json.dumps(records, indent=1))
        return
    heading = [key, *(names if classifier.multilabel_ else ["label"])]
    write_csv(sys.stdout, [heading + [f"score {name}" for name in names] * args.scores])
    write_csv(
        sys.stdout,
        (
            [source, *(label if classifier.multilabel_ else [label]), *score * args.scores]
            for source, label, score in rows
        ),
    )
