"""What each window shows, and which windows are worth listing."""

from dataclasses import dataclass

import numpy as np

from hsm_rs._places.windows import suppress_overlaps
from hsm_rs._svm.base import BaseHSMClassifier


@dataclass(frozen=True)
class Findings:
    """Arrays have a row for each window."""

    boxes: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray | None
    #: The column of the class or tag that a window is listed under, and whether it is given that.
    columns: np.ndarray
    is_given: np.ndarray

    @classmethod
    def of(
        cls,
        classifier: BaseHSMClassifier,
        boxes: np.ndarray,
        scores: np.ndarray,
        column: int | None,
    ) -> Findings:
        """List every window under `column`, or else under its own likeliest."""
        odds = None if classifier.calibration_ is None else classifier.calibrate(scores)
        best = (scores if odds is None else odds).argmax(axis=1)
        if column is None:
            return cls(boxes, scores, odds, best, np.ones(len(boxes), bool))
        is_given = best == column
        if classifier.multilabel_:
            is_given = classifier.decide(scores)[:, column] > 0
        return cls(boxes, scores, odds, np.full(len(boxes), column), is_given)

    @property
    def merits(self) -> np.ndarray:
        """The probabilities if there are any, and otherwise the scores."""
        return self.scores if self.probabilities is None else self.probabilities

    def kept(self, least_merit: float | None, overlap: float | None) -> np.ndarray:
        """Return the rows that are sure enough and, given an `overlap`, that no surer one hides."""
        merits = self.merits[np.arange(len(self.boxes)), self.columns]
        rows = np.flatnonzero(self.is_given if least_merit is None else merits >= least_merit)
        if overlap is None:
            return rows
        return rows[suppress_overlaps(self.boxes[rows], merits[rows], overlap)]
