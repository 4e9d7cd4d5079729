"""Encoding a data set into a feature folder, so that a run can resume, and more can follow."""

import logging
import math
import os
import shutil
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from hsm_rs._datasets.dataset import counted
from hsm_rs._datasets.join import extended
from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._encoding.pictures import among
from hsm_rs._errors import InputError
from hsm_rs._files.archives import require_disk, writable_path
from hsm_rs._files.feature_folder import RECORD, FeatureFolder
from hsm_rs._recipes.pipelines import configure
from hsm_rs._recipes.training import split_encoder
from hsm_rs._runtime import cluster, map_in_threads, progress_bar, thread_count
from hsm_rs._stored.features import StoredFeatures, in_memory
from hsm_rs._stored.rows import rows_at_a_time
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.feature_files import read_features, write_features, write_folder_record
from hsm_rs.io.images import read_bytes
from hsm_rs.io.model_file import fingerprint, load, read_metadata, save

#: The most images between two saves, on one machine.
SHARD = 128
#: The codebook is learned from this share of each class, and from about this many images at most.
_CODEBOOK_SHARE, _CODEBOOK_IMAGES = 0.2, 500

_say = logging.getLogger("hsm_rs").info


def names_folder(path: str | os.PathLike[str]) -> bool:
    """Return whether features go to a folder at `path`, and not to an npz file."""
    target = Path(path)
    return target.is_dir() if target.exists() else target.suffix.lower() != ".npz"


def _codebook_rows(data: Dataset, seed: int) -> np.ndarray:
    """Choose few training images for the codebook, since they can never be test images."""
    allowed = np.ones(len(data), bool)
    if data.is_train is not None and data.is_train.any():
        allowed = data.is_train
    # Without labels nothing will be tested, and a fixed split has its test images already.
    free = data.labels is None or not allowed.all()
    share = min(1.0 if free else _CODEBOOK_SHARE, _CODEBOOK_IMAGES / allowed.sum())
    random = np.random.default_rng(seed)
    groups = [random.permutation(rows[allowed[rows]]) for rows in data.groups().values()]
    return np.sort(np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in groups]))


def _place(path: Path) -> str:
    """Return a hash of where a file lies."""
    return xxh3_64_hexdigest(os.fsencode(os.path.abspath(path)))


def _settings(model: BaseEstimator, seed: int) -> str:
    encoder, tail = split_encoder(model)
    steps = [step for step in (encoder, *tail) if isinstance(step, BaseEstimator)]
    return f"{[fingerprint(step) for step in steps]} {seed}"


def _resume(folder: FeatureFolder, settings: str | None, paths: list[Path]) -> Pipeline:
    """Return the recipe of the features in `folder`, if this run may go on with them."""
    record = read_metadata(folder.encoder_file)
    is_finished = folder.dataset_file.exists()
    if settings not in (None, record.get("settings")):
        raise InputError(
            f"{folder.path} holds {'features' if is_finished else 'an unfinished run'} with other "
            "settings. Give the same ones or none, delete the folder, or choose another output."
        )
    if not is_finished:
        # A few images may have been mended, removed or added since.
        earlier = set(cast(list[str], record.get("images", [])))
        if 2 * len(earlier.intersection(map(_place, paths))) <= len(earlier):
            raise InputError(
                f"{folder.path} holds an unfinished run on other images. Repeat that command to "
                "finish it, delete the folder, or choose another output."
            )
        _say("resuming from %s", folder.path)
    return load(folder.encoder_file)


def _begin(folder: FeatureFolder, model: BaseEstimator, data: Dataset, seed: int) -> Pipeline:
    encoder, tail = split_encoder(model)
    recipe = Pipeline([("encoder", deepcopy(encoder)), *clone(tail).steps])
    if not hasattr(encoder, "region_shape_"):
        chosen = data.take(_codebook_rows(data, seed))
        recipe[0].fit(chosen.paths, chosen.labels)
    some = (data.paths or [])[:: len(data) // _CODEBOOK_IMAGES + 1]
    record = {"settings": _settings(model, seed), "images": list(map(_place, some))}
    save(configure(recipe, n_jobs=-1, verbose=False), folder.encoder_file, metadata=record)
    return recipe


def _shards(
    paths: list[Path], known: dict[bytes, int], rows: list[int], size: int, threads: int
) -> Iterator[dict[bytes, Path]]:
    """Yield the images whose content is not `known`, and add each image's stored row to `rows`."""
    shard: dict[bytes, Path] = {}
    contents = map_in_threads(lambda path: xxh3_128_digest(read_bytes(str(path))), paths, threads)
    for path, content in zip(paths, contents, strict=True):
        if content not in known:
            known[content] = len(known)
            shard[content] = path
        rows.append(known[content])
        if len(shard) == size:
            yield shard
            shard = {}
    if shard:
        yield shard


def _encode_missing(
    encoder: ImageEncoder, paths: list[Path], folder: FeatureFolder, output: Path, verbose: int
) -> np.ndarray:
    """Add the images that the folder lacks, and return the stored row of each of `paths`."""
    known = {content: row for row, content in enumerate(folder.records()["content"].tolist())}
    before, size_before = len(known), folder.size()
    is_final = folder.path == output
    size = min(SHARD, rows_at_a_time(math.prod(encoder.region_shape_)))
    rows: list[int] = []
    shards = _shards(
        paths, known, rows, size * max(cluster.worker_count(), 1), thread_count(encoder.n_jobs)
    )
    with progress_bar("Encoding", verbose, total=len(paths)) as bar:
        for number, shard in enumerate(shards):
            X, marks, _ = encoder.encode(list(shard.values()))
            records = np.array(list(zip(shard, marks, strict=True)), RECORD)
            folder.append(in_memory(X), records, "float16" if is_final else "float32")
            bar.update(len(rows) - bar.n)
            if not number:  # the shards to come, and then any npz file beside them all
                each = (folder.size() - size_before) / len(shard)
                to_come = max(len(paths) - max(len(rows), before), 0)
                require_disk(output, int(0.9 * each * (to_come + len(paths) * (not is_final))))
    if before:
        _say("encoded %s; the others were there already", counted(len(known) - before, "image"))
    return np.array(rows)


def _with_earlier(data: Dataset, rows: np.ndarray, earlier: Dataset) -> tuple[Dataset, np.ndarray]:
    """Put before `data` the folder's images that it does not name again, by place or by content."""
    stored = cast(StoredFeatures, earlier.X).selection
    places = set(map(_place, data.paths or []))
    is_kept = ~np.isin(stored, rows) & [_place(path) not in places for path in earlier.paths or []]
    if not is_kept.any():
        return data, rows
    _say("kept %s of earlier runs that this data set lacks", counted(int(is_kept.sum()), "image"))
    return extended(earlier.take(is_kept), data), np.r_[stored[is_kept], rows]


def encode_to_file(
    model: BaseEstimator | None,
    data: Dataset,
    path: str | os.PathLike[str],
    *,
    unseen: bool = False,
    random_state: int = 0,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> None:
    """Write the features of a data set. If it is interrupted, the same call resumes.

    The output holds the labels, the encoder and the model's other steps, unfitted. It marks the
    images that the codebook saw, so that no evaluation tests on them.

    Parameters
    ----------
    model : encoder, Pipeline that starts with one, or None
        An unfitted encoder learns from the training images of a fixed split, or else from a fifth
        of each class; from about 500 images at most. `model` itself is left as it is. None goes on
        with the encoder of an earlier run.
    data : Dataset
        Images, from `read_dataset`.
    path : path
        A folder, for 16-bit features that are read in place. If it holds features, `data` is added:
        no image is encoded twice, and one that is given again takes its new name and label.
        A name that ends in ".npz" is a float32 file, which is built in a folder beside it.
    unseen : bool, default=False
        For an encoder without a record of the images that it saw: whether it saw none of these.
        By default it may have seen all.
    random_state : int, default=0
        Chooses the images for the codebook.
    n_jobs : int, default=-1
        Threads that encode.
    verbose : bool, default=False
        Show a progress bar on a terminal.
    """
    if data.X is not None or data.paths is None:
        raise InputError(f"{data.origin} holds features already. Give images.")
    if model is not None and split_encoder(model)[0] is None:
        raise InputError("The model was trained on features, so it has no encoder.")
    output = Path(path) if names_folder(path) else writable_path(path)
    folder = work_folder(path)
    if model is None and not folder.encoder_file.exists():
        raise InputError(f"{path} holds no features to go on with. Give a model.")
    with folder.writing():
        if model is None or folder.encoder_file.exists():
            settings = None if model is None else _settings(model, random_state)
            recipe = _resume(folder, settings, data.paths)
        else:
            recipe = _begin(folder, model, data, random_state)
        earlier = read_features(folder.path) if folder.dataset_file.exists() else None
        if earlier is not None:
            extended(earlier.take([0]), data.take([0]))  # an error comes before the work
        encoder = configure(deepcopy(recipe[0]), n_jobs=n_jobs, verbose=False)
        rows = _encode_missing(encoder, data.paths, folder, output, verbose)

        marks = folder.records()["marks"][rows]
        record = encoder.training_.seen
        if record is None and not unseen:
            _say("the model may have seen any of these, so none can test")
        seen = np.full(len(data), not unseen) if record is None else among(marks, record)
        data = replace(data, seen=seen, marks=marks)
        if folder.path == output:
            data, rows = (data, rows) if earlier is None else _with_earlier(data, rows, earlier)
            return write_folder_record(folder, rows, data)
        write_features(path, replace(data, X=folder.features(rows), pipeline=recipe))
    shutil.rmtree(folder.path)


def work_folder(path: str | os.PathLike[str]) -> FeatureFolder:
    """Return the folder that encoding to `path` writes in."""
    return FeatureFolder(Path(path if names_folder(path) else f"{path}.partial"))
