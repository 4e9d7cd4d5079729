"""hsm search."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from hsm_rs._index import HSMIndex
from hsm_rs._kernel.exact import explain_match
from hsm_rs._recipes.pipelines import configure
from hsm_rs._recipes.training import feature_batches, split_encoder, train
from hsm_rs.cli import arguments, flags
from hsm_rs.cli.console import say
from hsm_rs.cli.output import print_csv, print_json, row_name, save_figure
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.model_file import is_model_file, save

#: Matches that are held at a time.
_MATCHES = 1 << 20


class _Match(NamedTuple):
    query: str | int
    rank: int
    match: str | int
    similarity: float


def _build(args: Namespace) -> Pipeline:
    data = arguments.read_data(args, args.collection, need_labels=args.relationship == "shared")
    for query in map(Path, args.queries):  # before the work, though they are read after it
        arguments.check_outputs(args, query.rglob("*") if query.is_dir() else [query])
    recipe = arguments.recipe(args, data)
    encoder, tail = split_encoder(recipe)
    data = arguments.usable(args, data, encoder)
    index = HSMIndex(getattr(recipe[-1], "kernel", "chi2"), n_jobs=args.jobs)
    # Only an encoder's own output has the regions of its layout.
    layout = getattr(encoder, "layout", None) if len(tail) < 2 else None
    index.set_params(layout=layout, **flags.given(args, flags.INDEX))
    if index.kernel != "power_mean":
        arguments.ignore(args, ["p"], "it is for --kernel power_mean")
    if data.labels is not None and len(np.unique(data.labels, axis=0)) < 2:
        data = replace(data, labels=None)  # LIBSVM rows carry a label even where there is none
    return train(arguments.ending_in(recipe, "index", index), data)


def _load(args: Namespace) -> Pipeline:
    arguments.refuse(args, flags.ENCODER | flags.INDEX, "the index is built already")
    arguments.ignore(args, [n for n in flags.DATA if n not in flags.QUERIES], "it is a saved index")
    model = arguments.load_model(args, args.collection)
    if not isinstance(model[-1], HSMIndex) or not hasattr(model[-1], "scales_"):
        raise ValueError(f"{args.collection} holds no index. Make one: hsm search FOLDER -o INDEX")
    arguments.check_outputs(args, model[-1].paths_ or [])
    return model


def _matches(args: Namespace, model: Pipeline, data: Dataset) -> Iterator[_Match]:
    encoder, tail = split_encoder(model)
    index = tail[-1]
    for rows, X, _ in feature_batches(
        encoder, data, _MATCHES // args.k + 1, verbose=not args.quiet
    ):
        similarities, indices = index.search(tail[:-1].transform(X) if len(tail) > 1 else X, args.k)
        for (i, place), found in np.ndenumerate(indices):
            query, match = row_name(data.paths, rows.start + i), row_name(index.paths_, int(found))
            yield _Match(query, place + 1, match, round(float(similarities[i, place]), 6))


def _draw(path: str, model: Pipeline, matches: list[_Match]) -> None:
    """Draw the best of one query's `matches` that is not the query itself."""
    from hsm_rs import plot

    index = model[-1]
    query, _, match, _ = next((one for one in matches if one.match != one.query), matches[0])
    if index.layout is None or not isinstance(query, str) or not isinstance(match, str):
        raise ValueError("--explain needs images, and a recipe that keeps their regions.")
    X = model[0].transform([query, match])
    shares = explain_match(X[:1], X[1:], R=index.R_, kernel=index.kernel, p=index.p)
    save_figure(path, plot.match(query, match, shares, index.layout, R=index.R_))


def run(args: Namespace) -> None:
    if not args.queries and (args.explain or not args.output):
        raise ValueError("Give images to search for, or only -o to save the index.")
    model = _load(args) if is_model_file(args.collection) else _build(args)
    queries = arguments.read_queries(args, args.queries, model) if args.queries else None
    if args.output:
        save(configure(model, n_jobs=-1, verbose=False), args.output)
        say(f"indexed {len(model[-1].scales_)} images; wrote {args.output}")
    if queries is None:
        return
    rest = _matches(args, arguments.running(model, args), queries)
    first = list(islice(rest, min(args.k, len(model[-1].scales_))))
    if args.json:
        print_json(match._asdict() for match in chain(first, rest))
    else:
        print_csv(_Match._fields, chain(first, rest))
    if args.explain:
        _draw(args.explain, model, first)
