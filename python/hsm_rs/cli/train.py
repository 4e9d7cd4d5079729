"""hsm train."""

from argparse import Namespace

from hsm_rs._recipes.pipelines import configure
from hsm_rs._recipes.training import split_encoder, train
from hsm_rs.cli import arguments
from hsm_rs.cli.console import say
from hsm_rs.io.model_file import save


def run(args: Namespace) -> None:
    data = arguments.read_data(args, args.data, need_labels=True)
    model = arguments.classifying(args, data)
    data = arguments.usable(args, data, split_encoder(model)[0])
    train(model, data)
    save(configure(model, n_jobs=-1, verbose=False), args.output)
    count = model[-1].training_.n_images
    classes = len(model[-1].classes_)
    held_out = f", leaving out {len(data) - count} test images" if count < len(data) else ""
    say(f"trained on {count} images of {classes} classes{held_out}; wrote {args.output}")
