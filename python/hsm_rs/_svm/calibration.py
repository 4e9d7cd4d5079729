"""From scores to probabilities, and from tags' scores to tags, as held-out scores teach it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from sklearn.metrics import precision_recall_curve

from hsm_rs._schema import Saved

#: Log odds for a unit of score, where nothing could be held out: one image a class.
_USUAL_SLOPE = 4.0
#: How far the logarithm of a slope is expected to lie from zero, for scores of unit spread.
_SLOPE_DOUBT = 2.0
#: How far a tag's own log slope and intercept are expected to lie from those of all tags.
_TAG_DOUBT = np.array([[0.25], [1.0]])

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def _minimum(loss: Loss, start: np.ndarray) -> np.ndarray:
    """`loss` returns its value and its gradient."""
    bounds = optimize.Bounds(-30, 30)  # a trial step must not overflow
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x


@dataclass(frozen=True, eq=False)
class Softmax(Saved):
    """Probabilities are the softmax of `slope` times the scores, so their order is the scores'."""

    slope: float

    @classmethod
    def usual(cls, n_classes: int) -> Softmax:
        return cls(_USUAL_SLOPE)

    @classmethod
    def fit(cls, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Softmax:
        """Take (m, C) held-out scores, and booleans that say which is each image's class."""
        scores = scores - scores.mean(axis=1, keepdims=True)
        spread = np.sqrt(np.average(np.square(scores).mean(axis=1), weights=weights))
        if not spread > 0:
            return cls.usual(truth.shape[1])
        scores /= spread
        # Laplace's rule: m images without a mistake do not make the next one certain.
        doubt = 1 / (weights.sum() + 2)
        targets = np.where(truth, 1 - doubt, doubt / (truth.shape[1] - 1))

        def loss(log_slope: np.ndarray) -> tuple[float, np.ndarray]:
            logits = np.exp(log_slope) * scores
            logs = special.log_softmax(logits, axis=1)
            value = -weights @ (targets * logs).sum(axis=1)
            gradient = weights @ ((np.exp(logs) - targets) * logits).sum(axis=1)
            surprise = log_slope / _SLOPE_DOUBT
            return value + surprise @ surprise / 2, gradient + surprise / _SLOPE_DOUBT

        return cls(float(np.exp(_minimum(loss, np.zeros(1))[0]) / spread))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        shares = special.softmax(self.slope * scores, axis=1)
        # Rounding may make equals of scores that differ, and the winner must stay ahead.
        rows, winners = np.arange(len(scores)), scores.argmax(axis=1)
        shares[rows, winners] = np.nextafter(shares.max(axis=1), 1)
        return shares


@dataclass(frozen=True, eq=False)
class TagOdds(Saved):
    """A tag's log odds are its slope times its score, plus its intercept.

    An image gets the tags whose probability exceeds `threshold`, and its `fewest` likeliest ones.
    """

    slopes: np.ndarray
    intercepts: np.ndarray
    threshold: float = 0.5
    fewest: int = 0

    @classmethod
    def usual(cls, n_tags: int) -> TagOdds:
        return cls(np.full(n_tags, _USUAL_SLOPE), np.zeros(n_tags))

    @classmethod
    def fit(cls, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> TagOdds:
        """Take (m, C) held-out scores and tags. A rare tag borrows from the others."""
        centre, spread = scores.mean(), scores.std() or 1.0
        standard = (scores - centre) / spread
        have, lack = weights @ truth.sum(axis=1), weights @ (~truth).sum(axis=1)
        targets = np.where(truth, (have + 1) / (have + 2), 1 / (lack + 2))
        # The first column is what all tags share, and the rest what each adds to it.
        doubts = np.c_[[_SLOPE_DOUBT, np.inf], _TAG_DOUBT.repeat(truth.shape[1], axis=1)]

        def lines(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            table = values.reshape(doubts.shape)
            log_slopes, intercepts = table[:, :1] + table[:, 1:]
            return np.exp(log_slopes), intercepts

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            slopes, intercepts = lines(values)
            logits = slopes * standard + intercepts
            value = weights @ (np.logaddexp(0, logits) - targets * logits).sum(axis=1)
            errors = special.expit(logits) - targets
            each = np.array([weights @ (errors * standard) * slopes, weights @ errors])
            surprise = values.reshape(doubts.shape) / doubts
            gradient = np.c_[each.sum(axis=1), each] + surprise / doubts
            return value + np.square(surprise).sum() / 2, gradient.ravel()

        slopes, intercepts = lines(_minimum(loss, np.zeros(doubts.size)))
        odds = cls(slopes / spread, intercepts - slopes * centre / spread)
        # With true probabilities, the best threshold is half the best F1 (Lipton et al., 2014).
        threshold = _best_f1(odds.probabilities(scores), truth, weights) / 2 if have else 0.5
        return cls(odds.slopes, odds.intercepts, threshold, int(truth.sum(axis=1).min()))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return special.expit(self.slopes * scores + self.intercepts)

    def tags(self, scores: np.ndarray) -> np.ndarray:
        logits = self.slopes * scores + self.intercepts
        chosen = logits > special.logit(self.threshold)
        np.put_along_axis(chosen, np.argsort(-logits, axis=1)[:, : self.fewest], True, axis=1)
        return chosen


def _best_f1(probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    each = weights.repeat(truth.shape[1])
    curve = precision_recall_curve(truth.ravel(), probabilities.ravel(), sample_weight=each)
    precision, recall, _ = curve
    return float((2 * precision * recall / np.maximum(precision + recall, 1e-300)).max())


Calibration = Softmax | TagOdds
