"""hsm search."""

from argparse import Namespace
from itertools import chain, islice

from sklearn.pipeline import Pipeline

from hsm_rs._kernel.exact import explain_match
from hsm_rs._pages.sheets import contact_sheet
from hsm_rs._search.images import Match, matches
from hsm_rs.cli import arguments, indexes
from hsm_rs.cli.console import say
from hsm_rs.cli.output import figure_format, print_csv, print_json, save_figure

#: Matches that are kept for a figure or a sheet: more than either shows.
_SHOWN = 10_000


def _draw(path: str, model: Pipeline, found: list[Match]) -> None:
    """Draw the best of one query's matches that is not the query itself."""
    from hsm_rs import plot

    index = model[-1]
    query, _, match, _ = next((one for one in found if one.match != one.query), found[0])
    if index.layout is None or not isinstance(query, str) or not isinstance(match, str):
        raise ValueError("--explain needs images, and a recipe that keeps their regions.")
    X = model[0].transform([query, match])
    shares = explain_match(X[:1], X[1:], R=index.R_, kernel=index.kernel, p=index.p)
    save_figure(path, plot.match(query, match, shares, index.layout, R=index.R_))


def run(args: Namespace) -> None:
    if not args.queries and (args.explain or args.sheet or not args.output):
        raise ValueError("Give images to search for, or only -o to save the index.")
    if args.explain:
        figure_format(args.explain)
    model = indexes.of_collection(args)
    queries = arguments.read_queries(args, args.queries, model) if args.queries else None
    if args.output:
        indexes.write(model, args.output, args)
        say(f"indexed {indexes.size(model)}; wrote {args.output}")
    if queries is None:
        return
    if args.output:
        say(f"warning: the queries are not added to it. For that: hsm add {args.output} IMAGES")
    if not len(model[-1].ids_):
        raise ValueError(f"{args.collection} is empty. Add images with hsm add.")
    rest = matches(model, queries, args.k, verbose=not args.quiet)
    first = list(islice(rest, _SHOWN if args.sheet or args.explain else 0))
    if args.json:
        print_json(match._asdict() for match in chain(first, rest))
    else:
        print_csv(Match._fields, chain(first, rest))
    if args.sheet:
        contact_sheet(first, args.sheet)
    if args.explain:
        _draw(args.explain, model, first[: min(args.k, len(model[-1].ids_))])
