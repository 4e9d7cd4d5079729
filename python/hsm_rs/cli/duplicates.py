"""hsm duplicates."""

from argparse import Namespace

from hsm_rs._datasets.dataset import counted
from hsm_rs._pages.sheets import contact_sheet
from hsm_rs._search.duplicates import find_duplicates
from hsm_rs.cli import indexes
from hsm_rs.cli.console import say
from hsm_rs.cli.output import print_csv, print_json


def run(args: Namespace) -> None:
    model = indexes.of_collection(args)
    groups = find_duplicates(model, threshold=args.threshold, verbose=not args.quiet)
    numbered = list(enumerate(groups, 1))
    if args.json:
        print_json({"group": number, "images": group} for number, group in numbered)
    else:
        print_csv(["group", "image"], ((n, name) for n, group in numbered for name in group))
    found = f"{counted(len(groups), 'group')} of {sum(map(len, groups)):,}"
    say(f"found {found}, among {indexes.size(model)}")
    if args.sheet:
        contact_sheet(groups, args.sheet)
