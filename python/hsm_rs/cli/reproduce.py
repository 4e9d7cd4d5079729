"""hsm reproduce."""

import json
from argparse import Namespace

from hsm_rs._evaluation.reproduce import reproduce
from hsm_rs._evaluation.splits import Protocol
from hsm_rs.cli.console import say
from hsm_rs.io.benchmarks import READERS


def _line(table: str, method: str, *figures: str) -> None:
    print(f"{table:<12}{method:<32}" + "".join(f"{figure:>16}" for figure in figures), flush=True)


def run(args: Namespace) -> None:
    data = READERS[args.dataset](args.data)
    data.origin = args.data
    say(f"read {data.describe()}")
    rows = reproduce(
        args.dataset,
        data,
        Protocol(args.rounds or 5, args.train_per_class, seed=args.seed),
        tables=args.tables,
        n_words=args.n_words,
        n_jobs=args.jobs,
        verbose=not args.quiet,
    )
    if args.json:
        print(json.dumps([row._asdict() for row in rows], indent=1))
        return
    for number, row in enumerate(rows):  # printed as they come, since a run may take hours
        if not number:
            _line("Table", "Method", "Published (%)", "Ours (%)", "Fit (s)")
        published = "-" if row.published is None else f"{row.published:.2f}"
        ours = f"{row.mean:.2f}" + (f" +/- {row.std:.2f}" if len(row.scores) > 1 else "")
        _line(row.table, row.method, published, ours, f"{row.fit_seconds:.2f}")
