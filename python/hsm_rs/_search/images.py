"""An index with its encoder, as `hsm search` saves it, used by image and by file name."""

import os
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from hsm_rs._checks import check_count
from hsm_rs._encoding.pictures import Images, check_images
from hsm_rs._errors import InputError
from hsm_rs._index.index import HSMIndex
from hsm_rs._recipes.training import as_pipeline, feature_batches, split_encoder, through_steps
from hsm_rs._stored.features import AnyFeatures, in_memory
from hsm_rs.io.datasets import Dataset

#: Matches that are held at a time.
_MATCHES = 1 << 20


class Match(NamedTuple):
    """One result of `search_images`. An image without a file is named by its row or its id."""

    query: str | int
    #: 1 for the most similar.
    rank: int
    match: str | int
    similarity: float


def fitted_index(model: BaseEstimator, name: str = "The model") -> HSMIndex:
    last = as_pipeline(model)[-1]
    if not isinstance(last, HSMIndex) or not hasattr(last, "ids_"):
        raise InputError(f"{name} holds no index. Make one: hsm search FOLDER -o INDEX")
    return last


def name_of(index: HSMIndex, row: int) -> str | int:
    """Return an indexed image's path, or else its id."""
    return str(index.paths_[row]) if index.paths_ else index.ids_[row].item()


def _as_dataset(images: Images | Dataset) -> Dataset:
    """Pictures in memory stand where their paths would."""
    if isinstance(images, Dataset):
        return images
    return Dataset(paths=list(check_images(images)), origin="images")  # type: ignore[arg-type]


def _file(data: Dataset, row: int) -> str | None:
    source = data.paths and data.paths[row]
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def _batches(
    model: BaseEstimator, data: Dataset, most_rows: int, verbose: bool
) -> Iterator[tuple[slice, AnyFeatures]]:
    """Yield runs of rows with what the index is given for them."""
    encoder, tail = split_encoder(model)
    for rows, X, _ in feature_batches(encoder, data, most_rows, verbose):
        yield rows, through_steps(tail, in_memory(X) if len(tail) > 1 else X)


def matches(model: BaseEstimator, data: Dataset, k: int, verbose: bool) -> Iterator[Match]:
    index = fitted_index(model)
    for rows, X in _batches(model, data, _MATCHES // check_count("k", k) + 1, verbose):
        similarities, found = index._nearest(index._check_input(X), k)
        for (i, place), row in np.ndenumerate(found):
            query = _file(data, rows.start + i) or rows.start + i
            yield Match(
                query, place + 1, name_of(index, row), round(float(similarities[i, place]), 6)
            )


def search_images(
    model: BaseEstimator, images: Images | Dataset, k: int = 5, *, verbose: bool = False
) -> list[Match]:
    """Find the indexed images that are most like each of `images`.

    Parameters
    ----------
    model : Pipeline
        From an encoder to an `HSMIndex`, as `hsm search` saves it and `train` fits it.
    images : list of paths, PIL images or arrays; or a Dataset
        The pictures in question.
    k : int, default=5
        Matches for each image.
    verbose : bool, default=False
        Show a progress bar on a terminal.

    Returns
    -------
    list of Match
        (query, rank, match, similarity), query after query.
    """
    return list(matches(model, _as_dataset(images), k, verbose))


def _place(name: str | os.PathLike[str]) -> str:
    return os.path.abspath(name)


def add_images(model: BaseEstimator, images: Images | Dataset, *, verbose: bool = False) -> int:
    """Add images to the index that `model` ends in, and return how many of them are new.

    A file that it holds already is indexed anew, under its id. The arguments are as in
    `search_images`.
    """
    index = fitted_index(model)
    data = _as_dataset(images)
    files = [_file(data, row) for row in range(len(data))]
    last = {_place(file) if file else row: row for row, file in enumerate(files)}
    if len(last) < len(data):  # a file that is given twice
        data, files = data.take(list(last.values())), [files[row] for row in last.values()]
    if not len(data):
        return 0
    held = {_place(path): row for row, path in enumerate(index.paths_ or [])}
    again = {i: index.ids_[held[place]].item() for i, place in enumerate(last) if place in held}
    fresh = count(index.next_id_)
    # Where ids are strings, a new file's is its name.
    names = files if index.ids_.dtype.kind == "U" else [None] * len(files)
    ids = [again[i] if i in again else name or next(fresh) for i, name in enumerate(names)]
    paths = (
        [Path(file or str(own)) for file, own in zip(files, ids, strict=True)]
        if any(files)
        else None
    )

    with index._all_or_nothing():
        index.remove(list(again.values()))
        for rows, X in _batches(model, data, len(data), verbose):
            index.add(X, ids[rows], paths and paths[rows])
    return len(data) - len(again)


def remove_images(model: BaseEstimator, names: Iterable[str | os.PathLike[str] | int]) -> int:
    """Drop images from the index that `model` ends in, and return how many.

    `names` are files, folders of files, or ids. The files need not exist. If a name is not in the
    index, nothing is dropped.
    """
    index = fitted_index(model)
    places = np.array([_place(path) for path in index.paths_ or []], str)
    by_place = {place: row for row, place in enumerate(places.tolist())}
    by_id = {str(own): row for row, own in enumerate(index.ids_.tolist())}
    rows: set[int] = set()
    for name in [names] if isinstance(names, str | os.PathLike | int) else names:
        place = _place(str(name))
        is_path = not isinstance(name, int)
        if is_path and place in by_place:
            rows.add(by_place[place])
        elif is_path and (inside := np.char.startswith(places, os.path.join(place, ""))).any():
            rows.update(np.flatnonzero(inside).tolist())
        elif str(name) in by_id:
            rows.add(by_id[str(name)])
        else:
            raise InputError(f"{name} is not in the index. Nothing was removed.")
    index.remove(index.ids_[sorted(rows)])
    return len(rows)
