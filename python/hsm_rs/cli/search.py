"""hsm search."""

import json
import sys
import zipfile
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from hsm_rs.cli import models, say, sources
from hsm_rs.cli.parser import CLASSIFIER_FLAGS, RECIPE_FLAGS
from hsm_rs.index import HSMIndex
from hsm_rs.io.model_file import read_metadata, save
from hsm_rs.io.tables import write_csv
from hsm_rs.kernel.exact import explain_match
from hsm_rs.recipes import configure

_INDEX_FLAGS = {name: CLASSIFIER_FLAGS[name] for name in ("kernel", "p", "relationship")}


def _is_model_file(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return path.endswith(".hsm")  # if it is damaged, `load` says so
    with zipfile.ZipFile(path) as archive:
        return "manifest.npy" in archive.namelist()


def _build(args: Namespace) -> tuple[Pipeline, dict[str, Any]]:
    data = sources.read_source(args, args.collection, need_labels=args.relationship == "shared")
    recipe = models.recipe(args, data)
    # Only an encoder's own output has the regions of its layout.
    layout = getattr(recipe[0], "layout", None) if len(recipe) == 2 else None
    options = {"kernel": recipe[-1].kernel, "layout": layout} | models.given(args, _INDEX_FLAGS)
    pipeline = Pipeline([*recipe.steps[:-1], ("index", HSMIndex(**options, n_jobs=args.jobs))])
    labels = data.labels
    if labels is not None and len(np.unique(labels, axis=0)) < 2 and args.relationship != "shared":
        labels = None  # LIBSVM rows carry a label even where there is none
    if data.X is None:
        pipeline.fit(data.paths, labels)
    else:
        models.split_encoder(pipeline)[1].fit(data.X, labels)
    return pipeline, sources.describe(data) | {"names": sources.row_names(data)}


def _draw(path: str, pipeline: Pipeline, query: Any, match: Any) -> None:
    from hsm_rs import plot

    index = pipeline[-1]
    if index.layout is None or not isinstance(query, str) or not isinstance(match, str):
        raise ValueError("--explain needs images, and a recipe with regions: bow, fisher or vlad.")
    X = pipeline[0].transform([query, match])
    shares = explain_match(X[:1], X[1:], R=index.R_, kernel=index.kernel, p=index.p)
    plot.match(query, match, shares, index.layout).savefig(path)


def run(args: Namespace) -> None:
    if not args.queries and not args.output:
        raise ValueError("Give images to search for, or -o to save the index.")
    for output in (args.output, args.explain):
        sources.check_output(output, args.collection, *args.queries)
    if _is_model_file(args.collection):
        models.refuse(args, RECIPE_FLAGS | _INDEX_FLAGS, "the index is built already")
        pipeline, record = (
            models.load_pipeline(args, args.collection),
            read_metadata(args.collection),
        )
        if not hasattr(pipeline[-1], "scales_"):
            raise ValueError(
                f"{args.collection} holds no index. Make one: hsm search FOLDER -o INDEX"
            )
    else:
        pipeline, record = _build(args)
    if args.output:
        save(configure(pipeline, n_jobs=-1, verbose=False), args.output, metadata=record)
        say(f"indexed {len(pipeline[-1].scales_)} images; wrote {args.output}")
    if not args.queries:
        return

    encoder, tail = models.split_encoder(models.running(pipeline, args))
    data = sources.read_queries(args, args.queries, tail[0], record)
    names = record.get("names") or range(len(tail[-1].scales_))
    found: list[tuple[list[int], list[float]]] = []
    for X in sources.feature_batches(args, data, args.queries[0], encoder):
        similarities, indices = tail[-1].search(
            tail[:-1].transform(X) if len(tail) > 1 else X, args.k
        )
        found += zip(indices.tolist(), similarities.tolist(), strict=True)
    rows = [
        {"query": query, "rank": rank, "match": names[index], "similarity": round(similarity, 6)}
        for query, matches in zip(sources.row_names(data), found, strict=True)
        for rank, (index, similarity) in enumerate(zip(*matches, strict=True), 1)
    ]
    if args.json:
        print(json.dumps(rows, indent=1))
    else:
        write_csv(sys.stdout, [rows[0].keys(), *(row.values() for row in rows)])
    if args.explain:
        others = [row for row in rows[: args.k] if row["match"] != row["query"]] or rows
        _draw(args.explain, pipeline, others[0]["query"], others[0]["match"])
