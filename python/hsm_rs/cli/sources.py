"""Reading what the user points a command at."""

import hashlib
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hsm_rs._runtime import batches, progress_bar
from hsm_rs.cli import say
from hsm_rs.cli.models import check_same_encoder
from hsm_rs.io import archives
from hsm_rs.io.datasets import (
    Dataset,
    drop_unreadable,
    find_images,
    holds_features,
    is_table,
    read_dataset,
)
from hsm_rs.io.feature_files import read_features
from hsm_rs.recipes import configure


def check_output(output: str | None, *inputs: str | None) -> None:
    """Fail before the work, not after it, and never write over an input."""
    if output is not None and archives.writable_path(output) in [
        Path(p).resolve() for p in inputs if p
    ]:
        raise ValueError(f"{output} is also an input. Choose another name for the output.")


def _readable(args: Namespace, data: Dataset) -> Dataset:
    if data.X is None and args.skip_unreadable:
        data, skipped = drop_unreadable(data, n_jobs=args.jobs, verbose=not args.quiet)
        for _, reason in skipped:
            say(f"skipped: {reason}")
        if not len(data):
            raise ValueError("No image could be read.")
    return data


def read_source(args: Namespace, name: str, *, need_labels: bool) -> Dataset:
    """Read a data set or a feature file."""
    data = read_dataset(
        name,
        need_labels=need_labels,
        allow_missing=args.skip_unreadable,
        labels=getattr(args, "labels", None),
        n_regions=getattr(args, "regions", None),
        width=getattr(args, "width", None),
    )
    return _readable(args, data)


def fingerprints(paths: Sequence[Path]) -> list[str]:
    """Return a mark of each file's content, which survives renaming it."""
    return [hashlib.sha256(path.read_bytes()).hexdigest()[:12] for path in paths]


def describe(data: Dataset) -> dict[str, Any]:
    """Return what a model must remember about its training data to read more like it."""
    shape = None if data.X is None else list(data.X.shape[1:])
    return {
        "label_names": data.label_names,
        "zero_based": data.metadata.get("zero_based"),
        "shape": shape,
    }


def read_queries(
    args: Namespace, names: Sequence[str], first_step: Any, trained: Mapping[str, Any]
) -> Dataset:
    """Read what a model is applied to. `first_step` is the model's first step on features."""
    if len(names) > 1 or not holds_features(Path(names[0])):
        if len(names) == 1 and is_table(Path(names[0])):
            return read_source(args, names[0], need_labels=False)
        return _readable(args, Dataset(paths=find_images(names)))
    regions, words = trained.get("shape") or getattr(first_step, "region_shape_", (None, None))
    return read_features(
        names[0],
        n_regions=args.regions or regions,
        width=regions and regions * words,
        zero_based=trained.get("zero_based"),
    )


def row_names(data: Dataset) -> list[Any]:
    """Return each row's path, or else its number from 0."""
    return list(range(len(data))) if data.paths is None else list(map(str, data.paths))


def feature_batches(args: Namespace, data: Dataset, name: str, encoder: Any) -> Iterator[Any]:
    """Yield the features of `data` in order, holding only some images' at a time."""
    if data.X is not None:
        check_same_encoder(encoder, data, name)
        yield data.X
        return
    if encoder is None:
        raise ValueError(
            f"The model was trained on features, so it cannot read the images in {name}."
        )
    assert data.paths is not None
    configure(encoder, verbose=False)
    with progress_bar("Encoding", not args.quiet, total=len(data.paths)) as bar:
        for rows in batches(len(data.paths), 1, 4096 if args.scheduler else 256):
            yield encoder.transform(data.paths[rows])
            bar.update(rows.stop - rows.start)
