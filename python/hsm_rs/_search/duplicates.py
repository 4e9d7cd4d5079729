"""Groups of near-duplicates. The index proposes pairs, and their pictures decide.

Features alone cannot: two photographs of one scene are often closer than a picture and its copy.
"""

import logging
import tempfile
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator
from xxhash import xxh3_64_intdigest

from hsm_rs._datasets.dataset import counted
from hsm_rs._encoding.names import SYMMETRIES
from hsm_rs._encoding.pictures import Images, Picture, Source, check_images, for_each_picture
from hsm_rs._encoding.symmetry import turns
from hsm_rs._encoding.union import EncoderUnion
from hsm_rs._errors import InputError, Option
from hsm_rs._index.index import HSMIndex
from hsm_rs._recipes.training import split_encoder
from hsm_rs._runtime import batches, map_in_threads, progress_bar, serial_blas, thread_count
from hsm_rs._search.images import fitted_index, name_of
from hsm_rs._search.likeness import SIDE, likeness
from hsm_rs.io.images import View

#: The neighbours of each image that are looked at.
_CANDIDATES = 10
#: The default thresholds: of the pictures' likeness, and of the similarity where there are none.
_LIKENESS, _SIMILARITY = 0.8, 0.999
#: Images whose neighbours are found at a time, and pairs that are compared at a time.
_QUERIES, _PAIRS = 4096, 128

_say = logging.getLogger("hsm_rs").info


def _symmetry(encoder: BaseEstimator | None) -> str:
    """Return the turns that all of an encoder's parts ignore."""
    if isinstance(encoder, EncoderUnion):
        return min((_symmetry(part) for _, part in encoder.encoders_), key=SYMMETRIES.index)
    return str(getattr(encoder, "symmetry", "none"))


def _candidates(index: HSMIndex, least: float, verbose: bool) -> np.ndarray:
    """Return the distinct (m, 2) pairs of neighbouring rows that are at `least` so similar."""
    n = len(index.ids_)
    keys = []
    with progress_bar("Neighbours", verbose, total=n) as bar:
        for rows in batches(n, 1, _QUERIES):
            similarities, found = index._neighbours(rows, _CANDIDATES + 1)
            own = np.arange(rows.start, rows.stop)[:, None]
            is_kept = (found != own) & (similarities >= least)
            keys.append((np.minimum(own, found) * n + np.maximum(own, found))[is_kept])
            bar.update(len(found))
    return np.column_stack(np.divmod(np.unique(np.concatenate(keys)), n))


def _thumbnail(picture: Picture) -> tuple[np.ndarray, int]:
    pixels = picture.pixels(View(False, SIDE, square=True))
    return np.rint(255 * pixels).astype(np.uint8), picture.size[0] * picture.size[1]


def _thumbnails(
    images: Sequence[Source], rows: np.ndarray, n_jobs: int | None, verbose: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the thumbnails, in a temporary file, and the areas. Only `rows` are read."""
    areas = np.zeros(len(images), np.int64)
    read = for_each_picture(_thumbnail, images, rows.tolist(), n_jobs)
    with (
        tempfile.TemporaryFile() as file,
        progress_bar("Pictures", verbose, total=len(rows)) as bar,
    ):
        file.truncate(len(images) * SIDE**2)
        for row, (thumbnail, areas[row]) in zip(rows.tolist(), read, strict=True):
            file.seek(row * SIDE**2)
            file.write(thumbnail.data)
            bar.update(1)
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(len(images), SIDE, SIDE)), areas


def _identical(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pair each row with the first of the same thumbnail. A blank one has no slopes."""
    hashes = np.array([xxh3_64_intdigest(thumbnails[row].data) for row in rows], np.uint64)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return np.column_stack([rows[first[inverse]], rows])


def _best_likeness(thumbnails: np.ndarray, symmetry: str, pairs: np.ndarray) -> np.ndarray:
    first, second = (np.asarray(thumbnails[rows]) for rows in pairs.T)
    turned = turns(second.transpose(1, 2, 0), symmetry)
    return np.max([likeness(first, side.transpose(2, 0, 1)) for side in turned], axis=0)


def _confirmed(
    thumbnails: np.ndarray,
    pairs: np.ndarray,
    symmetry: str,
    threshold: float,
    n_jobs: int | None,
    verbose: bool,
) -> np.ndarray:
    runs = batches(len(pairs), 1, _PAIRS)
    compare = partial(_best_likeness, thumbnails, symmetry)
    results = map_in_threads(compare, (pairs[run] for run in runs), thread_count(n_jobs))
    is_copy = np.zeros(len(pairs), bool)
    with serial_blas(), progress_bar("Pairs", verbose, total=len(pairs)) as bar:
        for run, values in zip(runs, results, strict=True):
            is_copy[run] = values >= threshold
            bar.update(len(values))
    return pairs[is_copy]


def _groups(pairs: np.ndarray, areas: np.ndarray) -> list[list[int]]:
    """Return the rows that pairs connect, the largest picture of each group first."""
    n = len(areas)
    graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (n, n))
    _, labels = connected_components(graph, directed=False)
    rows = np.flatnonzero(np.bincount(labels)[labels] > 1)
    groups: dict[int, list[int]] = {}
    for row in rows[np.lexsort((-areas[rows], labels[rows]))].tolist():
        groups.setdefault(labels[row], []).append(row)
    return list(groups.values())


def _rows_on_disk(index: HSMIndex) -> np.ndarray:
    """A file that has been deleted since is nobody's duplicate."""
    paths = index.paths_ or []
    rows = np.flatnonzero([path.is_file() for path in paths])
    if not len(rows):
        raise InputError(f"None of the indexed files is there, such as {paths[0]}. Put them back.")
    if len(rows) < len(paths):
        _say("left out %s that the disk no longer has", counted(len(paths) - len(rows), "file"))
    return rows


def find_duplicates(
    model: BaseEstimator,
    images: Images | None = None,
    *,
    threshold: float | None = None,
    verbose: bool = False,
) -> list[list[str | int]]:
    """Group the indexed images that are copies: resized, recompressed or slightly cropped.

    Mirrored and turned copies count too if the encoder has that `symmetry`.

    Parameters
    ----------
    model : HSMIndex, or a Pipeline that ends in one
        What was trained.
    images : list of paths, PIL images or arrays, optional
        The indexed pictures, in the order of `ids_`. By default the files of `paths_`.
    threshold : float, optional
        The least likeness of two copies, up to 1; by default 0.8. Without pictures it is the least
        similarity in the index, by default 0.999, which finds only images that are all but equal.
    verbose : bool, default=False
        Show progress bars on a terminal.

    Returns
    -------
    list of lists
        Each group's paths, or else ids. Its largest picture comes first.
    """
    index = fitted_index(model)
    n = len(index.ids_)
    if threshold is not None and not 0 < threshold <= 1:
        raise InputError(Option("threshold"), f" must be above 0 and at most 1, got {threshold}.")
    pictures = index.paths_ if images is None else check_images(images)
    if pictures is not None and len(pictures) != n:
        raise ValueError(f"images must have {n} items, one for each in the index.")
    if n < 2:
        return []
    if pictures is None:
        _say("these features have no pictures, so only nearly equal ones are found")
        # Rounding may leave equal images just short of 1.
        pairs = _candidates(index, (threshold or _SIMILARITY) - 1e-5, verbose)
        areas = np.zeros(n)
    else:
        rows = _rows_on_disk(index) if images is None else np.arange(n)
        thumbnails, areas = _thumbnails(pictures, rows, index.n_jobs, verbose)
        pairs = _candidates(index, -np.inf, verbose)
        pairs = pairs[areas[pairs].all(axis=1)]
        symmetry = _symmetry(split_encoder(model)[0])
        least = threshold or _LIKENESS
        pairs = _confirmed(thumbnails, pairs, symmetry, least, index.n_jobs, verbose)
        pairs = np.vstack([pairs, _identical(thumbnails, rows)])
    return [[name_of(index, row) for row in group] for group in _groups(pairs, areas)]
