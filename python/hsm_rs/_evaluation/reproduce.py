"""Running a published protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hsm_rs._evaluation.protocol import evaluate
from hsm_rs._evaluation.published import EXPERIMENTS, Experiment
from hsm_rs._evaluation.splits import Protocol
from hsm_rs._recipes.pipelines import configure
from hsm_rs.io.datasets import Dataset


class Reproduced(NamedTuple):
    """One row of a table. Scores are percentages."""

    table: str
    method: str
    published: float | None
    mean: float
    std: float
    scores: list[float]
    fit_seconds: float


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
    data: Dataset,
    trial: Protocol,
    *,
    tables: Sequence[str] | None = None,
    n_words: int | None = None,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Iterator[Reproduced]:
    """Yield each row of the tables on the data set `name`, with our figure and the published one.

    `trial` gives the rounds and the seed. Its `train_per_class`, and `n_words`, replace those that
    were published.
    """
    shared = {"random_state": trial.seed, "n_jobs": n_jobs, "verbose": verbose}
    for experiment in _select(EXPERIMENTS[name](), tables):
        protocol = replace(
            trial,
            train_per_class=trial.train_per_class or experiment.protocol.get("train_per_class"),
            test_per_class=experiment.protocol.get("test_per_class"),
        )
        words = n_words or experiment.encoder.n_words
        encoder = configure(experiment.encoder, **shared, n_words=words)
        methods = {str(i): configure(row.method, **shared) for i, row in enumerate(experiment.rows)}
        result = evaluate(data, encoder, methods, protocol, eleven_point=True, verbose=verbose)
        for row, ours in zip(experiment.rows, result.methods.values(), strict=True):
            seconds = ours.watch.seconds["fit"]
            yield Reproduced(
                row.table, row.name, row.published, ours.mean, ours.std, ours.scores, seconds
            )
