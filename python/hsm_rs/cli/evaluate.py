"""hsm evaluate."""

import json
from argparse import Namespace
from pathlib import Path

from hsm_rs._targets import check_targets
from hsm_rs.cli import models, sources
from hsm_rs.evaluation import protocol, tables
from hsm_rs.evaluation.report import write_report


def show(result: protocol.Evaluation, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.summary(), indent=1))
    else:
        parts = (
            tables.describe_splits(result),
            tables.aligned(tables.result_rows(result)),
            tables.describe_gain(result),
        )
        print("\n\n".join(filter(None, parts)))


def run(args: Namespace) -> None:
    sources.check_output(args.report, args.data, args.labels)
    data = sources.read_source(args, args.data, need_labels=True)
    check_targets(data.labels, len(data))  # before the slow part
    names = ("rounds", "train_per_class", "test_per_class", "train_fraction", "seed")
    splits = protocol.make_splits(data, **{name: getattr(args, name) for name in names})
    encoder, tail = models.split_encoder(models.classifying(args, data))
    result = protocol.evaluate(
        data,
        encoder if data.X is None else None,
        protocol.with_baseline(tail),
        splits,
        eleven_point=args.eleven_point,
        verbose=not args.quiet,
    )
    show(result, args.json)
    if args.report:
        write_report(args.report, result, f"Evaluation on {Path(args.data).resolve().name}")
