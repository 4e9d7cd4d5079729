"""What an evaluation found."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from hsm_rs._evaluation.splits import Split
from hsm_rs._files.archives import Json
from hsm_rs.io.datasets import Dataset


class Stopwatch:
    """The seconds of each stage, over all rounds."""

    def __init__(self) -> None:
        self.totals: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.totals[stage] += time.perf_counter() - start

    def means(self, rounds: int) -> dict[str, float]:
        return {stage: total / rounds for stage, total in self.totals.items()}


@dataclass
class Outcome:
    """One method's results. Lists have an item for each round, and scores are percentages."""

    scores: list[float] = field(default_factory=list)
    watch: Stopwatch = field(default_factory=Stopwatch)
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
    data: Dataset
    metric: str
    methods: dict[str, Outcome]
    splits: list[Split] = field(default_factory=list)
    #: For each round, the test images that were left out as copies of training images.
    copies: list[int] = field(default_factory=list)
    #: The stages that all methods share.
    watch: Stopwatch = field(default_factory=Stopwatch)

    @property
    def classes(self) -> list[Json]:
        if self.data.y.ndim == 1:
            return np.unique(self.data.y).tolist()
        return list(self.data.label_names or range(self.data.y.shape[1]))

    def sizes(self) -> tuple[int, int]:
        """Return the mean numbers of training and of test images in a round."""
        n_train, n_test = np.mean([list(map(len, split)) for split in self.splits], axis=0)
        return round(n_train), round(n_test)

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
        """Return the figures as JSON values. Seconds are those of one round."""
        gain, p_value = self.gain()
        n_train, n_test = self.sizes()
        rounds = len(self.splits)
        methods: dict[str, Json] = {
            name: {
                "mean": o.mean,
                "std": o.std,
                "scores": o.scores,
                "seconds": o.watch.means(rounds),
            }
            for name, o in self.methods.items()
        }
        return {
            "metric": self.metric,
            "classes": self.classes,
            "rounds": rounds,
            "n_train": n_train,
            "n_test": n_test,
            "copies": self.copies,
            "methods": methods,
            "gain": gain,
            "p_value": p_value,
            "seconds": self.watch.means(rounds),
        }
