"""Running a published protocol."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from hsm_rs.evaluation.protocol import evaluate, make_splits
from hsm_rs.evaluation.published import EXPERIMENTS, Experiment
from hsm_rs.io.benchmarks import READERS
from hsm_rs.recipes import configure


def _select(experiments: list[Experiment], tables: Sequence[str] | None) -> list[Experiment]:
    """Keep the rows of `tables`, and merge the experiments that would encode alike."""
    known = dict.fromkeys(row.table for experiment in experiments for row in experiment.rows)
    wanted = {table.lower() for table in tables or known}
    if not wanted <= {table.lower() for table in known}:
        raise ValueError(
            f"This data set's tables are {', '.join(known)}; got {', '.join(tables or [])}."
        )
    merged: dict[str, Experiment] = {}
    for experiment in experiments:
        key = repr((experiment.encoder.get_params(), experiment.protocol))
        merged.setdefault(key, Experiment(experiment.encoder, [], experiment.protocol))
        merged[key].rows.extend(row for row in experiment.rows if row.table.lower() in wanted)
    return [experiment for experiment in merged.values() if experiment.rows]


def reproduce(
    name: str,
    path: str | os.PathLike[str],
    *,
    tables: Sequence[str] | None = None,
    rounds: int = 5,
    train_per_class: int | None = None,
    n_words: int | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Iterator[dict[str, Any]]:
    """Yield each row of the tables on the data set `name`, with our figure and the published one.

    `train_per_class` and `n_words` replace the protocol's, for a quick trial.
    """
    experiments, data = _select(EXPERIMENTS[name](), tables), READERS[name](path)
    shared = {"random_state": seed, "n_jobs": n_jobs, "verbose": verbose}
    for experiment in experiments:
        sizes: dict[str, Any] = experiment.protocol | (
            {"train_per_class": train_per_class} if train_per_class else {}
        )
        splits = make_splits(data, rounds=rounds, seed=seed, **sizes)
        encoder = configure(
            experiment.encoder, **shared, n_words=n_words or experiment.encoder.n_words
        )
        methods = {str(i): configure(row.method, **shared) for i, row in enumerate(experiment.rows)}
        result = evaluate(data, encoder, methods, splits, eleven_point=True, verbose=verbose)
        for row, outcome in zip(experiment.rows, result.methods.values(), strict=True):
            yield {
                "table": row.table,
                "method": row.name,
                "published": row.published,
                "mean": outcome.mean,
                "std": outcome.std,
                "scores": outcome.scores,
                "fit_seconds": outcome.seconds["fit"],
            }
