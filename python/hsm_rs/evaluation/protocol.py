"""Comparing classifiers on the same splits and the same features."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from hsm_rs._runtime import batches, progress_bar
from hsm_rs.io.datasets import Dataset
from hsm_rs.metrics import mean_average_precision, mean_class_accuracy

#: Test images are encoded and scored in batches of about this many bytes of features.
_BATCH_BYTES = 1 << 29
Split = tuple[np.ndarray, np.ndarray]


def make_splits(
    samples: Dataset,
    *,
    rounds: int = 5,
    train_per_class: int | None = None,
    test_per_class: int | None = None,
    train_fraction: float | None = None,
    seed: int = 0,
) -> list[Split]:
    """Return the fixed split if there is one and no size is asked for, or else random ones.

    By default half of each class trains. Images that a codebook has seen never test.
    """
    if samples.y.ndim == 2 and (train_per_class or test_per_class):
        raise ValueError("Images with several labels have no one class; use --train-fraction.")
    seen = np.zeros(len(samples), bool) if samples.seen is None else samples.seen
    fixed = samples.is_train
    if (
        fixed is not None
        and not fixed.all()
        and not (train_per_class or train_fraction or test_per_class)
    ):
        splits = [(np.flatnonzero(fixed), np.flatnonzero(~fixed & ~seen))]
    else:
        splits, groups = [], samples.groups()
        for number in range(rounds):
            random, train, test = np.random.default_rng([seed, number]), [], []
            for name, rows in groups.items():
                count = train_per_class or max(int((train_fraction or 0.5) * len(rows)), 1)
                if train_per_class and count >= len(rows):
                    raise ValueError(
                        f"Class {name!r} has {len(rows)} images, which leaves none to test after "
                        f"{count} for training. Lower --train-per-class."
                    )
                rows = random.permutation(rows)
                rows = rows[np.argsort(~seen[rows], kind="stable")]
                train.append(rows[:count])
                test.append(rows[count:][~seen[rows[count:]]][:test_per_class])
            splits.append((np.sort(np.concatenate(train)), np.sort(np.concatenate(test))))
    if not all(len(side) for side in splits[0]):
        raise ValueError("The split leaves no image to train or to test on. Add images.")
    return splits


@dataclass
class Outcome:
    """One method's results. Lists have an item for each round."""

    scores: list[float] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    #: The test images' decision values and predictions.
    values: list[np.ndarray] = field(default_factory=list)
    predictions: list[np.ndarray] = field(default_factory=list)
    #: R of the last round.
    R: np.ndarray | None = None

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def std(self) -> float:
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else 0.0


@dataclass
class Evaluation:
    """Scores are percentages; seconds are the mean of a round."""

    samples: Dataset
    splits: list[Split]
    metric: str
    methods: dict[str, Outcome]
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def gain(self) -> tuple[float, float | None]:
        """Return the last method's lead over the first, and a paired t-test's p over the rounds."""
        first, *_, last = [*self.methods.values()] * 2
        differences = np.subtract(last.scores, first.scores)
        if len(differences) < 2 or np.ptp(differences) < 1e-9:
            return float(differences.mean()), None
        return float(differences.mean()), float(stats.ttest_rel(last.scores, first.scores).pvalue)

    def summary(self) -> dict[str, Any]:
        """Return the figures as JSON values."""
        gain, p_value = self.gain()
        names = self.samples.label_names or np.unique(self.samples.y).tolist()
        return {
            "metric": self.metric,
            "classes": names,
            "rounds": len(self.splits),
            "n_train": len(self.splits[0][0]),
            "n_test": len(self.splits[0][1]),
            "methods": {
                name: {"mean": o.mean, "std": o.std, "scores": o.scores, "seconds": dict(o.seconds)}
                for name, o in self.methods.items()
            },
            "gain": gain,
            "p_value": p_value,
            "seconds": dict(self.seconds),
        }


def with_baseline(tail: Pipeline) -> dict[str, Pipeline]:
    """Name the steps after the encoder, preceded by the same steps without HSM, HSF or SSH."""
    if "self_similarity" in tail.named_steps:
        step = tail["self_similarity"]
        name = "BOF" if step.keep == slice(1) else "SPM"
        if isinstance(step.compare, list) and not step.compare:
            return {name: tail}
        plain = clone(tail).set_params(self_similarity__compare=[])
        return {name: plain, f"{name}+{'SSH' if step.diagonal else 'HSF'}": tail}
    setting = {"relationship": "identity"} if hasattr(tail[-1], "relationship") else {"gammas": ()}
    plain = clone(tail)
    plain[-1].set_params(**setting)
    return (
        {"SPM": plain}
        if getattr(tail[-1], "relationship", "") == "identity"
        else {"SPM": plain, "HSM": tail}
    )


def evaluate(
    samples: Dataset,
    encoder: Any,
    methods: Mapping[str, Pipeline],
    splits: list[Split],
    *,
    eleven_point: bool = False,
    verbose: bool = False,
) -> Evaluation:
    """Fit everything anew on each split's training images, the codebook too, and test it.

    `encoder` is None if `samples` are features already.
    """
    metric = "mean per-class accuracy"
    if samples.y.ndim == 2:
        metric = "11-point mAP" if eleven_point else "mean average precision"
    result = Evaluation(samples, splits, metric, {name: Outcome() for name in methods})

    @contextmanager
    def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[stage] += (time.perf_counter() - start) / len(splits)

    def features(fitted: Any, rows: np.ndarray) -> Any:
        if fitted is None:
            return samples.inputs(rows)
        with timed(result.seconds, "encode"):
            return fitted.transform(samples.inputs(rows))

    for train, test in progress_bar("Rounds", verbose, iterable=splits):
        fitted, models = None, {}
        if encoder is not None:
            with timed(result.seconds, "codebook"):
                fitted = clone(encoder).fit(samples.inputs(train))
        X = features(fitted, train)
        for name, method in methods.items():
            with timed(result.methods[name].seconds, "fit"):
                models[name] = clone(method).fit(X, samples.y[train])
        row_bytes = 4 * X.shape[1] * X.shape[2]
        del X
        parts = defaultdict(list)
        for rows in batches(len(test), row_bytes, _BATCH_BYTES):
            X = features(fitted, test[rows])
            for name, model in models.items():
                with timed(result.methods[name].seconds, "predict"):
                    parts[name].append(model.decision_function(X))
        for name, model in models.items():
            _record(
                result.methods[name],
                model[-1],
                np.concatenate(parts[name]),
                samples,
                test,
                eleven_point,
            )
    return result


def _record(
    outcome: Outcome,
    classifier: Any,
    values: np.ndarray,
    samples: Dataset,
    test: np.ndarray,
    eleven_point: bool,
) -> None:
    truth, predicted = samples.y[test], classifier._decide(values)
    if truth.ndim == 1:
        score = mean_class_accuracy(truth, predicted)
    else:
        weights = None if samples.difficult is None else ~samples.difficult[test]
        score = mean_average_precision(truth, values, eleven_point=eleven_point, weights=weights)
    outcome.scores.append(100 * score)
    outcome.values.append(values)
    outcome.predictions.append(predicted)
    outcome.R = classifier.R_
