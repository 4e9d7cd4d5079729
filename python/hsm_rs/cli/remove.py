"""hsm remove."""

from argparse import Namespace

from hsm_rs._datasets.dataset import counted
from hsm_rs._search.images import remove_images
from hsm_rs.cli import indexes
from hsm_rs.cli.console import say


def run(args: Namespace) -> None:
    with indexes.changing(args) as model:
        count = remove_images(model, args.names)
    say(f"removed {counted(count, 'image')}; {args.index} holds {indexes.size(model)}")
