"""What the commands on an index share: building one, loading one, and changing its file."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock
from sklearn.pipeline import Pipeline

from hsm_rs._datasets.dataset import counted
from hsm_rs._files.archives import writable_path
from hsm_rs._index.index import HSMIndex
from hsm_rs._recipes.pipelines import configure
from hsm_rs._recipes.training import split_encoder, train
from hsm_rs._search.images import fitted_index
from hsm_rs.cli import arguments, flags
from hsm_rs.io.model_file import is_model_file, save


def _build(args: Namespace) -> Pipeline:
    data = arguments.read_data(args, args.collection, need_labels=args.relationship == "shared")
    for query in map(Path, getattr(args, "queries", [])):  # they are read only after the work
        arguments.check_outputs(args, query.rglob("*") if query.is_dir() else [query])
    recipe = arguments.recipe(args, data)
    encoder, tail = split_encoder(recipe)
    data = arguments.usable(args, data, encoder)
    if args.exact:
        arguments.refuse(args, ["n_components"], "--exact keeps the features whole")
    options = {"n_components": flags.COMPONENTS} | flags.given(args, flags.INDEX)
    if options.pop("exact", False):
        options["n_components"] = None
    # Only an encoder's own output has the regions of its layout.
    layout = getattr(encoder, "layout", None) if len(tail) < 2 else None
    index = HSMIndex(getattr(recipe[-1], "kernel", "chi2"), layout=layout, n_jobs=args.jobs)
    index.set_params(**options)
    if index.kernel != "power_mean":
        arguments.ignore(args, ["p"], "it is for --kernel power_mean")
    if data.labels is not None and len(np.unique(data.labels, axis=0)) < 2:
        data = replace(data, labels=None)  # LIBSVM rows carry a label even where there is none
    return train(arguments.ending_in(recipe, "index", index), data)


def _load(args: Namespace, path: str) -> Pipeline:
    model = arguments.load_model(args, path)
    arguments.check_outputs(args, fitted_index(model, path).paths_ or [])
    return model


def of_collection(args: Namespace) -> Pipeline:
    """Return the saved index that the command names, or a new one of its images or features."""
    if not is_model_file(args.collection):
        return _build(args)
    arguments.refuse(args, flags.ENCODER | flags.INDEX, "the index is built already")
    arguments.ignore(args, [n for n in flags.DATA if n not in flags.QUERIES], "it is a saved index")
    return _load(args, args.collection)


def size(model: Pipeline) -> str:
    return counted(len(fitted_index(model).ids_), "image")


def write(model: Pipeline, path: str | Path, args: Namespace) -> None:
    save(configure(model, n_jobs=-1, verbose=False), path)
    arguments.running(model, args)


@contextmanager
def changing(args: Namespace) -> Iterator[Pipeline]:
    """Yield a saved index, and write it back. Commands take turns, so that none undoes another."""
    Path(args.index).stat()  # a missing file gets its own error, and no lock
    path = writable_path(args.index)
    with FileLock(path.with_name(f".{path.name}.lock")):
        model = _load(args, args.index)
        yield model
        write(model, args.index, args)
