"""hsm train."""

from argparse import Namespace

import numpy as np

from hsm_rs._targets import check_targets
from hsm_rs.cli import models, say, sources
from hsm_rs.io.model_file import save
from hsm_rs.recipes import configure


def run(args: Namespace) -> None:
    sources.check_output(args.output, args.data, args.labels)
    data = sources.read_source(args, args.data, need_labels=True)
    pipeline = models.classifying(args, data)
    rows = np.arange(len(data)) if data.is_train is None else np.flatnonzero(data.is_train)
    if not len(rows):
        raise ValueError(f"{args.data} has test images only. Add training images.")
    check_targets(data.y[rows], len(rows))  # before the slow part
    unfitted = pipeline if data.X is None else models.split_encoder(pipeline)[1]
    unfitted.fit(data.inputs(rows), data.y[rows])
    # `hsm encode --model` marks the images that the codebook saw, so that they never test.
    seen = data.metadata.get("seen", [])
    if data.X is None and data.paths is not None:
        seen = sources.fingerprints([data.paths[row] for row in rows])
    metadata = sources.describe(data) | {"seen": seen}
    save(configure(pipeline, n_jobs=-1, verbose=False), args.output, metadata=metadata)
    held_out = f", leaving out {len(data) - len(rows)} test images" if len(rows) < len(data) else ""
    classes = len(pipeline[-1].classes_)
    say(f"trained on {len(rows)} images of {classes} classes{held_out}; wrote {args.output}")
