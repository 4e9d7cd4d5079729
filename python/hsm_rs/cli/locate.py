"""hsm locate."""

from argparse import Namespace

import numpy as np

from hsm_rs._places.canvas import Canvas
from hsm_rs._places.image_model import ImageModel
from hsm_rs._places.locate import scan
from hsm_rs._places.windows import suppress_overlaps
from hsm_rs.cli import arguments
from hsm_rs.cli.console import say
from hsm_rs.cli.output import figure_format, print_csv, print_json, save_figure

_SIDES = ("x0", "y0", "x1", "y1")


def run(args: Namespace) -> None:
    if args.map:
        figure_format(args.map)
    arguments.check_outputs(args, [args.image])
    model = ImageModel.of(arguments.load_model(args, args.model))
    classifier = model.classifier
    names = classifier.names
    wanted = None if args.label is None else model.column_of(args.label)
    if args.min_confidence is not None:
        arguments.require_probabilities(classifier, args.model)
    canvas = Canvas.read(args.image)
    boxes, scores = scan(model, canvas, args.window, args.stride, verbose=not args.quiet)

    rows = np.arange(len(boxes))
    best = classifier.ranked(scores)[:, 0]
    columns = best if wanted is None else np.full(len(boxes), wanted)
    values = {"score": scores[rows, columns]}
    if classifier.calibration_ is not None:
        values["confidence"] = classifier.calibrate(scores)[rows, columns]
    if args.min_confidence is not None:
        rows = rows[values["confidence"] >= args.min_confidence]
    elif wanted is not None:
        is_given = (
            classifier.decide(scores)[:, wanted] if classifier.multilabel_ else best == wanted
        )
        rows = np.flatnonzero(is_given)
    if args.suppress is not None:
        merit = values.get("confidence", values["score"])
        rows = rows[suppress_overlaps(boxes[rows], merit[rows], args.suppress)]
    say(f"scored {len(boxes):,} windows" + f", and kept {len(rows):,}" * (len(rows) < len(boxes)))

    if args.map:  # first, since a reader of stdout may stop early
        from hsm_rs import plot

        outlined = () if args.suppress is None else boxes[rows]
        shown = classifier.calibrate(scores) if "confidence" in values else scores
        save_figure(args.map, plot.class_map(canvas, boxes, shown, names, outlined=outlined))
    heading = [*_SIDES, "label", *values]
    table = (
        [*boxes[i].tolist(), names[columns[i]], *(round(float(of[i]), 6) for of in values.values())]
        + scores[i].round(6).tolist() * args.scores
        for i in rows
    )
    if not args.json:
        return print_csv(heading + [f"score {name}" for name in names] * args.scores, table)
    print_json(
        dict(zip(heading, row, strict=False))
        | ({"scores": dict(zip(names, row[len(heading) :], strict=True))} if args.scores else {})
        for row in table
    )
