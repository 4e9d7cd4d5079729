"""Comparing classifiers on the same splits and the same features."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._encoding.network_encoder import KeptPools, NetworkEncoder
from hsm_rs._encoding.pictures import among
from hsm_rs._errors import InputError
from hsm_rs._evaluation.results import Evaluation, Outcome, Stopwatch
from hsm_rs._evaluation.splits import Protocol, Split
from hsm_rs._recipes.training import fit_steps, split_encoder, through_steps
from hsm_rs._runtime import batches, cluster, progress_bar
from hsm_rs._stored.features import AnyFeatures
from hsm_rs._stored.rows import rows_at_a_time
from hsm_rs._svm.cross_validation import HSMClassifierCV
from hsm_rs._targets import check_targets
from hsm_rs.io.datasets import Dataset


class _Trial(NamedTuple):
    model: Pipeline
    #: Its scores of the test images.
    values: np.ndarray


def with_baseline(recipe: Pipeline) -> dict[str, Pipeline]:
    """Name the steps after the encoder, preceded by the same steps without HSM, HSF or SSH."""
    encoder, tail = split_encoder(recipe)
    if isinstance(encoder, NetworkEncoder) and encoder.relate:  # R is in the features themselves
        return {"HSM": tail}
    plain = clone(tail)
    if "self_similarity" in tail.named_steps:
        step = tail["self_similarity"]
        name = "BOF" if step.keep == slice(1) else "SPM"
        if isinstance(step.compare, list) and not step.compare:
            return {name: tail}
        plain["self_similarity"].set_params(compare=[])
        return {name: plain, f"{name}+{'SSH' if step.diagonal else 'HSF'}": tail}
    if isinstance(tail[-1], HSMClassifierCV):
        plain[-1].set_params(gammas=(), relationship="shared")
    elif isinstance(tail[-1].relationship, str) and tail[-1].relationship == "identity":
        return {"SPM": tail}
    else:
        plain[-1].set_params(relationship="identity")
    return {"SPM": plain, "HSM": tail}


def _note_training_scores(
    outcome: Outcome, model: Pipeline, X: AnyFeatures, rows: np.ndarray
) -> None:
    """Held-out scores show wrong labels best, but of many images only a sample has them."""
    held_out = model[-1].held_out_
    outcome.are_held_out = held_out is not None and len(held_out.rows) > 0.9 * len(rows)
    if outcome.are_held_out:
        outcome.training_scores = (rows[held_out.rows], held_out.scores)
    else:
        outcome.training_scores = (rows, model[-1].decision_function(through_steps(model, X)))


def _run_methods(
    result: Evaluation,
    encoder: ImageEncoder | None,
    methods: Mapping[str, Pipeline],
    split: Split,
    watch: Stopwatch,
    pools: KeptPools,
) -> dict[str, _Trial]:
    """Fit and test `methods` on one encoder's features, timed by `watch`. Marks are noted too.

    `pools` lasts from round to round, so that a network sees each image once.
    """
    data = result.data
    train, test = split
    encoder = encoder and clone(encoder)
    if isinstance(encoder, NetworkEncoder) and not cluster.worker_count():
        encoder._share_pools(pools)

    def features(rows: np.ndarray, *, learn: bool) -> AnyFeatures:
        if encoder is None or data.marks is None:
            return data.features(rows)
        images = data.take(rows).paths or []
        if learn:
            with watch.timing("encode training"):
                X, data.marks[rows], _ = encoder.fit_encode(images, data.y[rows], spill=True)
        else:
            with watch.timing("encode test"):
                X, data.marks[rows], _ = encoder.encode(images)
        return X

    X = features(train, learn=True)
    models = {}
    for name, method in methods.items():
        with result.methods[name].watch.timing("fit"):
            models[name] = fit_steps(clone(method), X, data.y[train])
    last = list(result.methods)[-1]
    if result.reviews_labels and last in models:
        _note_training_scores(result.methods[last], models[last], X, train)
    step = rows_at_a_time(X.shape[1] * X.shape[2])
    del X
    parts: dict[str, list[np.ndarray]] = {name: [] for name in models}
    for rows in batches(len(test), 1, step):
        X = features(test[rows], learn=False)
        for name, model in models.items():
            with result.methods[name].watch.timing("predict"):
                parts[name].append(model.decision_function(X))
    encoder = encoder or (data.pipeline and split_encoder(data.pipeline)[0])
    front = [("encoder", encoder)] if encoder else []
    return {
        name: _Trial(Pipeline([*front, *model.steps]), np.concatenate(parts[name]))
        for name, model in models.items()
    }


def _run_round(
    result: Evaluation,
    encoder: ImageEncoder | None,
    methods: Mapping[str, Pipeline],
    split: Split,
    pools: Mapping[str, KeptPools],
) -> dict[str, _Trial]:
    if encoder is not None or result.data.X is not None:
        return _run_methods(result, encoder, methods, split, result.watch, pools["shared"])
    trials: dict[str, _Trial] = {}
    for name, recipe in methods.items():
        watch = result.methods[name].watch
        trials |= _run_methods(result, recipe[0], {name: recipe[1:]}, split, watch, pools[name])
    return trials


def evaluate(
    data: Dataset,
    encoder: ImageEncoder | None,
    methods: Mapping[str, Pipeline],
    protocol: Protocol,
    *,
    eleven_point: bool = False,
    review_labels: bool = False,
    verbose: bool = False,
) -> Evaluation:
    """Fit everything anew on each split's training images, the codebook too, and test it.

    `encoder` is None if `data` holds features, or if each method starts with its own. Copies of a
    picture are known once it has been encoded: those that a split puts among the test images are
    left out, and later splits avoid it. `review_labels` also has the last method score its
    training images in the last round, as the report needs.
    """
    check_targets(data.y, len(data))  # before the slow part
    if data.X is None:
        data = replace(data, marks=np.zeros((len(data), 2), np.uint64))
    result = Evaluation(data, {name: Outcome() for name in methods}, eleven_point=eleven_point)
    pools: dict[str, KeptPools] = defaultdict(dict)

    for number in progress_bar("Rounds", verbose, range(protocol.n_rounds(data))):
        result.reviews_labels = review_labels and number + 1 == protocol.n_rounds(data)
        for _ in range(2):  # a split that is mostly copies is drawn again, now that they are known
            train, test = protocol.split(data, number)
            trials = _run_round(result, encoder, methods, (train, test), pools)
            fresh = np.ones(len(test), bool)
            if data.marks is not None:
                fresh = ~among(data.marks[test], data.marks[train])
            if fresh.mean() > 0.5 or protocol.is_fixed(data):
                break
        if not fresh.any():
            raise InputError(
                f"All {len(test)} test images are copies of training images, so a score would mean "
                "nothing. Test on other pictures."
            )
        result.splits.append((train, test[fresh]))
        result.copies.append(int(np.count_nonzero(~fresh)))
        for name, outcome in result.methods.items():
            result.record(outcome, trials[name].model, trials[name].values[fresh])
    return result
