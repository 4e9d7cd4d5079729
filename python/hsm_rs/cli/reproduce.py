"""hsm reproduce."""

import json
from argparse import Namespace
from typing import Any

from hsm_rs.evaluation.reproduce import reproduce


def _line(table: str, method: str, *figures: str) -> None:
    print(f"{table:<12}{method:<32}" + "".join(f"{figure:>16}" for figure in figures), flush=True)


def run(args: Namespace) -> None:
    options: dict[str, Any] = {
        name: getattr(args, name) for name in ("tables", "rounds", "train_per_class", "seed")
    }
    rows = reproduce(
        args.dataset,
        args.data,
        n_words=args.words,
        n_jobs=args.jobs,
        verbose=not args.quiet,
        **options,
    )
    if args.json:
        print(json.dumps(list(rows), indent=1))
        return
    for number, row in enumerate(rows):  # printed as they come, since a run may take hours
        if not number:
            _line("Table", "Method", "Published (%)", "Ours (%)", "Fit (s)")
        published = "-" if row["published"] is None else f"{row['published']:.2f}"
        ours = f"{row['mean']:.2f}" + (f" +/- {row['std']:.2f}" if len(row["scores"]) > 1 else "")
        _line(row["table"], row["method"], published, ours, f"{row['fit_seconds']:.2f}")
