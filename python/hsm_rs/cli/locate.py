"""hsm locate."""

from argparse import Namespace
from collections.abc import Hashable, Iterator

import numpy as np

from hsm_rs._places.canvas import Canvas
from hsm_rs._places.findings import Findings
from hsm_rs._places.image_model import ImageModel
from hsm_rs._places.locate import scan
from hsm_rs.cli import arguments
from hsm_rs.cli.console import say
from hsm_rs.cli.output import figure_format, print_csv, print_json, save_figure


def _cells(found: Findings, names: list[Hashable], row: int) -> list[object]:
    column = found.columns[row]
    values = [found.scores] if found.probabilities is None else [found.scores, found.probabilities]
    numbers = [round(float(value[row, column]), 6) for value in values]
    return [*found.boxes[row].tolist(), names[column], *numbers]


def _print(args: Namespace, found: Findings, names: list[Hashable], rows: np.ndarray) -> None:
    heading = ["x0", "y0", "x1", "y1", "label", "score"]
    heading += ["confidence"] * (found.probabilities is not None)

    def scores(row: int) -> list[float]:
        return found.scores[row].round(6).tolist() if args.scores else []

    def records() -> Iterator[dict[str, object]]:
        for row in rows:
            record = dict(zip(heading, _cells(found, names, row), strict=True))
            if args.scores:
                record["scores"] = dict(zip(names, scores(row), strict=True))
            yield record

    if args.json:
        return print_json(records())
    titles = [f"score {name}" for name in names if args.scores]
    print_csv(heading + titles, ([*_cells(found, names, row), *scores(row)] for row in rows))


def run(args: Namespace) -> None:
    if args.map:
        figure_format(args.map)
    arguments.check_outputs(args, [args.image])
    model = ImageModel.of(arguments.load_model(args, args.model))
    names = model.classifier.names
    wanted = None if args.label is None else model.column_of(args.label)
    if args.min_confidence is not None:
        model.classifier._require_calibration()
    canvas = Canvas.read(args.image)
    boxes, scores = scan(model, canvas, args.window, args.stride, verbose=not args.quiet)
    found = Findings.of(model.classifier, boxes, scores, wanted)
    rows = found.kept(args.min_confidence, args.suppress)
    say(f"scored {len(boxes):,} windows" + f", and kept {len(rows):,}" * (len(rows) < len(boxes)))

    if args.map:  # first, since a reader of stdout may stop early
        from hsm_rs import plot

        outlined = () if args.suppress is None else boxes[rows]
        save_figure(args.map, plot.class_map(canvas, boxes, found.merits, names, outlined=outlined))
    _print(args, found, names, rows)
