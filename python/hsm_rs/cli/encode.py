"""hsm encode."""

from argparse import Namespace

from hsm_rs._recipes.resumable import encode_to_file, names_folder, work_folder
from hsm_rs._recipes.training import split_encoder
from hsm_rs.cli import arguments, flags
from hsm_rs.cli.console import say


def run(args: Namespace) -> None:
    output = args.output
    if names_folder(output):
        args.output = None  # it replaces no file
    data = arguments.read_data(args, args.data, need_labels=False)
    earlier = work_folder(output).encoder_file
    goes_on = earlier.exists() and not args.model and not flags.given(args, flags.ENCODER)
    if args.model or goes_on:
        arguments.refuse(args, flags.ENCODER, "--model gives the encoder")
        model = arguments.load_model(args, args.model or str(earlier))
    else:
        arguments.ignore(args, ["unseen"], "it is for --model")
        model = arguments.recipe(args, data)
    data = arguments.usable(args, data, split_encoder(model)[0])
    encode_to_file(
        None if goes_on else model,
        data,
        output,
        unseen=bool(args.unseen),
        random_state=args.seed,
        n_jobs=args.jobs,
        verbose=not args.quiet,
    )
    say(f"wrote the features of {len(data)} images to {output}")
