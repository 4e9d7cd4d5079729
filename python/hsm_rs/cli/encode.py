"""hsm encode."""

from argparse import Namespace

from hsm_rs._recipes.resumable import encode_to_file
from hsm_rs._recipes.training import split_encoder
from hsm_rs.cli import arguments, flags
from hsm_rs.cli.console import say


def run(args: Namespace) -> None:
    data = arguments.read_data(args, args.data, need_labels=False)
    if args.model:
        arguments.refuse(args, flags.ENCODER, "--model gives the encoder")
        model = arguments.load_model(args, args.model)
    else:
        arguments.ignore(args, ["unseen"], "it is for --model")
        model = arguments.recipe(args, data)
    data = arguments.usable(args, data, split_encoder(model)[0])
    encode_to_file(model, data, args.output, unseen=bool(args.unseen), random_state=args.seed)
    say(f"wrote the features of {len(data)} images to {args.output}")
