"""hsm add."""

from argparse import Namespace

from hsm_rs._datasets.dataset import counted
from hsm_rs._search.images import add_images
from hsm_rs.cli import arguments, indexes
from hsm_rs.cli.console import say


def run(args: Namespace) -> None:
    with indexes.changing(args) as model:
        data = arguments.read_queries(args, args.inputs, model)
        new = add_images(model, data, verbose=not args.quiet)
    again = f", and indexed {len(data) - new:,} anew" * (new < len(data))
    say(f"added {counted(new, 'image')}{again}; {args.index} holds {indexes.size(model)}")
