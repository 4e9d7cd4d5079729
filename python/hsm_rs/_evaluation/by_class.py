"""One method's results on each class or tag, over the test images of all rounds."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import f1_score, precision_recall_fscore_support

from hsm_rs._files.archives import Json
from hsm_rs._metrics import calibration_error, claims


@dataclass(frozen=True)
class Answers:
    """The truth, and what a method said. Arrays have a row for each test image of each round."""

    #: What the columns stand for.
    names: list[Json]
    #: (n, C) booleans.
    truth: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None
    #: With tags, the mean of each one's over the rounds; NaN if no test image had it.
    average_precisions: np.ndarray | None

    @property
    def are_tags(self) -> bool:
        return self.average_precisions is not None

    def by_class(self) -> list[dict[str, Json]]:
        """Return each class's counts, and its percentages where it has any."""
        *shares, images = precision_recall_fscore_support(
            self.truth, self.predicted, average=None, zero_division=np.nan
        )
        percents = dict(zip(("precision", "recall", "f1"), shares, strict=True))
        if self.average_precisions is not None:
            percents = {"average_precision": self.average_precisions} | percents
        correct = (self.truth & self.predicted).sum(axis=0)
        counts = {"images": images, "predicted": self.predicted.sum(axis=0), "correct": correct}
        return [
            {"label": name}
            | {key: None if np.isnan(of[c]) else 100 * float(of[c]) for key, of in percents.items()}
            | {key: int(of[c]) for key, of in counts.items()}
            for c, name in enumerate(self.names)
        ]

    @property
    def n_scored(self) -> int:
        """The classes that some test image has, and so that the mean covers."""
        return int(self.truth.any(axis=0).sum())

    def micro_f1(self) -> float:
        """Return the percentage over all tags of all images. For classes it is the accuracy."""
        return 100 * float(f1_score(self.truth, self.predicted, average="micro", zero_division=0))

    def calibration_error(self) -> float | None:
        if self.probabilities is None:
            return None
        return calibration_error(*claims(self.truth, self.probabilities, self.are_tags))

    def mix_ups(self) -> np.ndarray:
        """Count, for each label that was missed, each that was wrongly given to the same image."""
        missed, extra = self.truth & ~self.predicted, self.predicted & ~self.truth
        return (missed.T.astype(np.float32) @ extra).astype(int)

    def summary(self) -> dict[str, Json]:
        return {
            "per_class": self.by_class(),
            "n_classes_scored": self.n_scored,
            "micro_f1": self.micro_f1(),
            "calibration_error": self.calibration_error(),
        }
