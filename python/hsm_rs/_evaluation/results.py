"""What an evaluation found."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from scipy import stats
from sklearn.pipeline import Pipeline

from hsm_rs._evaluation.by_class import Answers
from hsm_rs._evaluation.splits import Split
from hsm_rs._files.archives import Json
from hsm_rs._metrics import (
    average_precisions,
    mean_average_precision,
    mean_class_accuracy,
    metric_name,
)
from hsm_rs._svm.base import BaseHSMClassifier
from hsm_rs._svm.scores import class_scores
from hsm_rs.io.datasets import Dataset


class Stopwatch:
    """The seconds of each stage of the first round. Later ones may reuse some of its work."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.is_running = True

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.is_running:
            self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - start


@dataclass
class Outcome:
    """One method's results. Lists have an item for each round, and scores are percentages."""

    scores: list[float] = field(default_factory=list)
    watch: Stopwatch = field(default_factory=Stopwatch)
    #: The test images' decision values, their predictions, and any probabilities.
    values: list[np.ndarray] = field(default_factory=list)
    predictions: list[np.ndarray] = field(default_factory=list)
    probabilities: list[np.ndarray] = field(default_factory=list)
    #: The last round's trained steps, from the encoder on if there is one.
    model: Pipeline | None = None
    #: The rows of its training images and their decision values, which may be held-out ones.
    training_scores: tuple[np.ndarray, np.ndarray] = (np.zeros(0, int), np.zeros(0))
    are_held_out: bool = False

    @property
    def classifier(self) -> BaseHSMClassifier:
        assert self.model is not None
        return self.model[-1]

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def std(self) -> float:
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else 0.0


@dataclass
class Evaluation:
    data: Dataset
    methods: dict[str, Outcome]
    splits: list[Split] = field(default_factory=list)
    #: For each round, the test images that were left out as copies of training images.
    copies: list[int] = field(default_factory=list)
    #: The stages that all methods share.
    watch: Stopwatch = field(default_factory=Stopwatch)
    eleven_point: bool = False
    #: Whether the round in progress notes `Outcome.training_scores`.
    reviews_labels: bool = False
    #: For a saved model, the number of its training images. A split then holds those it saw.
    n_trained: int | None = None
    #: The training images of a fixed split, which a saved model is not scored on.
    n_skipped: int = 0

    @property
    def metric(self) -> str:
        return metric_name(self.data.y.ndim == 2, self.eleven_point)

    @property
    def classes(self) -> list[Json]:
        """Those of the data, or of a saved model, which may know more."""
        if self.n_trained is None or self.data.y.ndim == 2:
            return list(self.data.classes)
        (outcome,) = self.methods.values()
        return outcome.classifier.classes_.tolist()

    def sizes(self) -> tuple[int, int]:
        """Return the mean numbers of training and of test images in a round."""
        n_train, n_test = np.mean([list(map(len, split)) for split in self.splits], axis=0)
        return round(n_train) if self.n_trained is None else self.n_trained, round(n_test)

    def _counted(self, test: np.ndarray) -> np.ndarray | None:
        return None if self.data.difficult is None else ~self.data.difficult[test]

    def record(self, outcome: Outcome, model: Pipeline, values: np.ndarray) -> None:
        """End a method's round, with its decision values for the latest split's test images."""
        _, test = self.splits[-1]
        truth = self.data.y[test]
        outcome.model = model
        outcome.watch.is_running = self.watch.is_running = False
        predicted = outcome.classifier.decide(values)
        if truth.ndim == 1:
            score = mean_class_accuracy(truth, predicted)
        else:
            score = mean_average_precision(
                truth, values, eleven_point=self.eleven_point, weights=self._counted(test)
            )
        outcome.scores.append(100 * score)
        outcome.values.append(values)
        outcome.predictions.append(predicted)
        if outcome.classifier.calibration_ is not None:
            outcome.probabilities.append(outcome.classifier.calibrate(values))

    def answers(self, outcome: Outcome) -> Answers:
        tests = [test for _, test in self.splits]
        test = np.concatenate(tests)
        truth, predicted = self.data.y[test], np.concatenate(outcome.predictions)
        scores = class_scores(np.concatenate(outcome.values))
        odds = np.concatenate(outcome.probabilities) if outcome.probabilities else None
        if truth.ndim == 1:
            classes = outcome.classifier.classes_
            is_true, is_given = (labels[:, None] == classes for labels in (truth, predicted))
            return Answers(classes.tolist(), is_true, is_given, scores, odds, None)
        by_round = [
            average_precisions(self.data.y[rows], values, self.eleven_point, self._counted(rows))
            for rows, values in zip(tests, outcome.values, strict=True)
        ]
        precisions = np.ma.masked_invalid(by_round).mean(axis=0).filled(np.nan)
        is_given = predicted > 0
        if self.data.difficult is not None:
            is_given &= ~self.data.difficult[test]
        return Answers(self.classes, truth > 0, is_given, scores, odds, precisions)

    def gain(self) -> tuple[float, float | None]:
        """Return the last method's lead over the first, and its p-value.

        Rounds share images, so their differences vary less than independent ones would. The
        corrected resampled t-test allows for that (Nadeau and Bengio, Machine Learning, 2003).
        """
        outcomes = list(self.methods.values())
        differences = np.subtract(outcomes[-1].scores, outcomes[0].scores)
        gain = float(differences.mean())
        rounds = len(differences)
        if rounds < 2 or np.ptp(differences) < 1e-9:
            return gain, None
        n_train, n_test = self.sizes()
        error = np.sqrt((1 / rounds + n_test / n_train) * differences.var(ddof=1))
        return gain, float(2 * stats.t.sf(abs(gain) / error, rounds - 1))

    def summary(self) -> dict[str, Json]:
        """Return the figures as JSON values. Seconds are those of the first round."""
        gain, p_value = self.gain()
        n_train, n_test = self.sizes()
        methods: dict[str, Json] = {
            name: {
                "mean": o.mean,
                "std": o.std,
                "scores": o.scores,
                "seconds": dict(o.watch.seconds),
                **self.answers(o).summary(),
            }
            for name, o in self.methods.items()
        }
        return {
            "metric": self.metric,
            "classes": self.classes,
            "rounds": len(self.splits),
            "n_train": n_train,
            "n_test": n_test,
            "copies": self.copies,
            "methods": methods,
            "gain": gain,
            "p_value": p_value,
            "seconds": dict(self.watch.seconds),
        }
