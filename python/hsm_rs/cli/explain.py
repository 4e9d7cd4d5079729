"""hsm explain."""

from argparse import Namespace

from hsm_rs import plot
from hsm_rs._places.evidence import explain
from hsm_rs._places.image_model import ImageModel
from hsm_rs.cli import arguments
from hsm_rs.cli.console import say
from hsm_rs.cli.output import figure_format, save_figure


def run(args: Namespace) -> None:
    figure_format(args.output)
    arguments.check_outputs(args, [args.image])
    model = ImageModel.of(arguments.load_model(args, args.model))
    wanted = None if args.label is None else model.column_of(args.label)
    heat, column, scores = explain(model, args.image, wanted)
    classifier = model.classifier
    name = classifier.names[column]
    save_figure(args.output, plot.evidence(args.image, heat, name))
    verdict = f"score {scores[0, column]:+.3f}"
    if classifier.calibration_ is not None:
        verdict += f", probability {classifier.calibrate(scores)[0, column]:.3f}"
    print(f"{name}: {verdict}")
    say(f"wrote {args.output}")
