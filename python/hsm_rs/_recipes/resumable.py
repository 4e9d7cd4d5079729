"""Encoding a data set to a file. Finished shards are kept beside it, so that a run can resume."""

import hashlib
import logging
import os
import shutil
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._encoding.pictures import among
from hsm_rs._errors import InputError
from hsm_rs._files.archives import require_disk, writable_path
from hsm_rs._recipes.pipelines import configure
from hsm_rs._recipes.training import split_encoder
from hsm_rs._runtime import batches, cluster, progress_bar
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.feature_files import join_shards, read_member, write_features
from hsm_rs.io.model_file import fingerprint, load, read_metadata, save

#: Images between two saves.
SHARD = 128
#: The codebook is learned from this share of each class, and from about this many images at most.
_CODEBOOK_SHARE, _CODEBOOK_IMAGES = 0.2, 500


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


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _identity(path: Path) -> str:
    """Return what changes when a file does."""
    status = path.stat()
    return _digest(f"{path.resolve()} {status.st_size} {status.st_mtime_ns}")


def _resume(folder: Path, settings: str, identities: list[str]) -> Pipeline | None:
    """Return the recipe of the unfinished run in `folder`, if there is one and it is this run."""
    saved = folder / "encoder.hsm"
    if not saved.exists():
        if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise InputError(f"{folder} is in the way. Move it, or choose another output.")
        return None
    record = read_metadata(saved)
    earlier = set(cast(list[str], record.get("images", [])))
    # A few images may have been mended, removed or added since.
    same_data = 2 * len(earlier.intersection(identities)) > len(earlier.union(identities))
    if not same_data or record.get("settings") != settings:
        difference = "with other settings" if same_data else "on other images"
        raise InputError(
            f"{folder} holds an unfinished run {difference}. Repeat that command to finish it, "
            "delete the folder, or choose another output."
        )
    logging.getLogger("hsm_rs").info("resuming from %s", folder)
    return load(saved)


def _encode_shards(
    encoder: ImageEncoder, work: dict[Path, list[Path]], output: Path, verbose: int
) -> None:
    """Write the missing ones of the shards `work`, each from its images."""
    missing = [(shard, images) for shard, images in work.items() if not shard.exists()]
    total = sum(map(len, work.values()))
    with progress_bar("Encoding", verbose, total=total) as bar:
        done = total - sum(len(images) for _, images in missing)
        bar.update(done)
        for group in batches(len(missing), 1, max(cluster.worker_count(), 1)):
            X, marks, _ = encoder.encode([path for _, images in missing[group] for path in images])
            for rows, (shard, _) in zip(batches(len(X), 1, SHARD), missing[group], strict=True):
                write_features(shard, Dataset(X[rows], marks=marks[rows]))
            done += len(X)
            bar.update(len(X))
            if not group.start:  # the shards to come, and then the output beside them all
                written = sum(shard.stat().st_size for shard in work if shard.exists())
                require_disk(output, int(0.9 * written / done * (2 * total - done)))


def encode_to_file(
    model: BaseEstimator,
    data: Dataset,
    path: str | os.PathLike[str],
    *,
    unseen: bool = False,
    random_state: int = 0,
) -> None:
    """Write the features of a data set as npz. If it is interrupted, the same call resumes.

    The file holds the labels, the encoder and the model's other steps, unfitted. It marks the
    images that the codebook saw, so that no evaluation tests on them.

    Parameters
    ----------
    model : encoder, or a Pipeline that starts with one
        An unfitted encoder learns from the training images of a fixed split, or else from a fifth
        of each class; from about 500 images at most. `model` itself is left as it is.
    data : Dataset
        Images, from `read_dataset`.
    path : path
        Finished shards are kept in a folder of this name with ".partial" added.
    unseen : bool, default=False
        For an encoder without a record of the images that it saw: whether it saw none of these.
        By default it may have seen all.
    random_state : int, default=0
        Chooses the images for the codebook.
    """
    if data.X is not None or data.paths is None:
        raise InputError(f"{data.origin} holds features already. Give images.")
    given, tail = split_encoder(model)
    if given is None:
        raise InputError("The model was trained on features, so it has no encoder.")
    output = writable_path(path)
    folder = Path(f"{path}.partial")
    identities = [_identity(image) for image in data.paths]
    steps = [step for step in (given, *tail) if isinstance(step, BaseEstimator)]
    settings = f"{[fingerprint(step) for step in steps]} {random_state}"
    recipe = _resume(folder, settings, identities)
    if recipe is None:
        recipe = Pipeline([("encoder", deepcopy(given)), *clone(tail).steps])
        if not hasattr(given, "region_shape_"):
            chosen = data.take(_codebook_rows(data, random_state))
            recipe[0].fit(chosen.paths, chosen.labels)
        folder.mkdir(exist_ok=True)
        save(recipe, folder / "encoder.hsm", metadata={"settings": settings, "images": identities})
    encoder = configure(recipe[0], n_jobs=given.n_jobs, verbose=False)

    # A shard is named after its images, so one whose images have changed is not taken up.
    runs = batches(len(data), 1, SHARD)
    shards = [folder / f"{_digest(str((rows, identities[rows])))}.npz" for rows in runs]
    work = {shard: data.paths[rows] for shard, rows in zip(shards, runs, strict=True)}
    _encode_shards(encoder, work, output, given.verbose)

    marks = np.concatenate([read_member(shard, "marks") for shard in shards])
    record = encoder.training_.seen
    if record is None and not unseen:
        logging.getLogger("hsm_rs").info("the model may have seen any of these, so none can test")
    seen = np.full(len(data), not unseen) if record is None else among(marks, record)
    configure(recipe, n_jobs=-1, verbose=False)
    join_shards(path, shards, replace(data, pipeline=recipe, seen=seen, marks=marks))
    shutil.rmtree(folder)
