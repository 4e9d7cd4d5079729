"""hsm encode. Finished shards are kept in OUTPUT.partial, so an interrupted run resumes."""

import hashlib
import shutil
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from hsm_rs._cluster import worker_count
from hsm_rs._runtime import batches, progress_bar, require_memory
from hsm_rs.cli import models, say, sources
from hsm_rs.cli.parser import RECIPE_FLAGS
from hsm_rs.features import RegionFeatures
from hsm_rs.io.datasets import Dataset
from hsm_rs.io.feature_files import read_features, write_features
from hsm_rs.io.model_file import load, read_metadata, save
from hsm_rs.recipes import configure

#: Images between two saves.
SHARD = 128
#: The codebook is learned from this share of each class, and from about this many images at most.
_CODEBOOK_SHARE, _CODEBOOK_IMAGES = 0.2, 500


def _codebook_rows(data: Dataset, seed: int) -> np.ndarray:
    """Choose few training images for the codebook, since they can never be test images."""
    assert data.paths is not None
    allowed = (
        np.ones(len(data.paths), bool)
        if data.is_train is None or not data.is_train.any()
        else data.is_train
    )
    # Without labels nothing will be tested, and a fixed split has its test images already.
    free = data.labels is None or not allowed.all()
    share = min(1.0 if free else _CODEBOOK_SHARE, _CODEBOOK_IMAGES / allowed.sum())
    random = np.random.default_rng(seed)
    groups = [random.permutation(rows[allowed[rows]]) for rows in data.groups().values()]
    return np.sort(np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in groups]))


def _identity(path: Path) -> str:
    """Return what changes when a file does."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} {status.st_mtime_ns}"


def _digest(lines: Sequence[str]) -> str:
    return hashlib.sha256(repr(list(lines)).encode()).hexdigest()[:24]


def _prepare(args: Namespace, data: Dataset, folder: Path) -> tuple[Pipeline, set[str]]:
    """Return the recipe with its fitted encoder, and the images that it was learned from."""
    assert data.paths is not None
    saved = folder / "encoder.hsm"
    settings = {"recipe": models.given(args, RECIPE_FLAGS), "seed": args.seed}
    settings["model"] = args.model and _identity(Path(args.model))
    if saved.exists():
        record = read_metadata(saved)
        if record.get("settings") != settings:
            raise ValueError(
                f"{folder} holds an unfinished run with other settings. Repeat that command to "
                "finish it, or delete the folder."
            )
        say(f"resuming from {folder}")
        return load(saved), set(record["seen"])
    if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise ValueError(f"{folder} is in the way. Move it, or choose another output.")
    if args.model:
        models.refuse(args, RECIPE_FLAGS, "--model gives the encoder")
        pipeline, seen = (
            models.load_pipeline(args, args.model),
            read_metadata(args.model).get("seen", []),
        )
        encoder, tail = models.split_encoder(pipeline)
        if encoder is None:
            raise ValueError(f"{args.model} was trained on features, so it has no encoder.")
        pipeline = Pipeline([("encoder", encoder), *clone(tail).steps])
    else:
        pipeline, chosen = (
            models.recipe(args, data),
            [data.paths[row] for row in _codebook_rows(data, args.seed)],
        )
        pipeline[0].fit(chosen)
        seen = sources.fingerprints(chosen)
    folder.mkdir(exist_ok=True)
    save(pipeline, saved, metadata={"settings": settings, "seen": seen})
    return pipeline, set(seen)


def _assemble(shards: list[Path], count: int, folder: Path) -> Any:
    first: Any = read_features(shards[0]).X
    if isinstance(first, RegionFeatures):
        require_memory(
            2 * sum(shard.stat().st_size for shard in shards),
            "The features",
            "Encode fewer images.",
        )
        parts: list[Any] = [read_features(shard).X for shard in shards]
        matrices = [part.matrix for part in parts]
        return RegionFeatures(sparse.vstack(matrices, format="csr"), first.n_regions)
    # On disk, since dense features may exceed the memory.
    X = np.lib.format.open_memmap(folder / "all.npy", "w+", first.dtype, (count, *first.shape[1:]))
    for start, shard in zip(range(0, count, SHARD), shards, strict=True):
        X[start : start + SHARD] = read_features(shard).X
    return X


def run(args: Namespace) -> None:
    sources.check_output(args.output, args.data, args.model)
    data = sources.read_source(args, args.data, need_labels=False)
    if data.X is not None or data.paths is None:
        raise ValueError(f"{args.data} holds features already. Give images.")
    folder, paths = Path(f"{args.output}.partial"), data.paths
    pipeline, seen = _prepare(args, data, folder)
    encoder = configure(pipeline[0], n_jobs=args.jobs, verbose=False)

    # A shard is named after its images, so one whose images have changed is not taken up.
    runs = [paths[rows] for rows in batches(len(paths), 1, SHARD)]
    shards = [folder / f"{_digest(list(map(_identity, images)))}.npz" for images in runs]
    missing = [pair for pair in zip(shards, runs, strict=True) if not pair[0].exists()]
    done = len(paths) - sum(len(images) for _, images in missing)
    with progress_bar("Encoding", not args.quiet, total=len(paths), initial=done) as bar:
        for group in batches(len(missing), 1, max(worker_count(), 1)):
            X = encoder.transform([path for _, images in missing[group] for path in images])
            for index, (shard, images) in enumerate(missing[group]):
                write_features(shard, Dataset(X[index * SHARD :][: len(images)]))
            bar.update(len(X))

    X = _assemble(shards, len(paths), folder)
    shape, was_seen = X.shape, np.array([mark in seen for mark in sources.fingerprints(paths)])
    configure(pipeline, n_jobs=-1, verbose=False)
    write_features(
        args.output,
        replace(data, X=X, pipeline=pipeline, seen=was_seen, metadata={"seen": sorted(seen)}),
    )
    del X  # Windows cannot delete a mapped file
    shutil.rmtree(folder)
    say(f"wrote features of shape {shape} to {args.output}")
