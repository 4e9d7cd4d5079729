"""Which images train and which test."""

from dataclasses import dataclass

import numpy as np

from hsm_rs._errors import InputError, Option
from hsm_rs.io.datasets import Dataset

Split = tuple[np.ndarray, np.ndarray]


def _copies_together(rows: np.ndarray, marks: np.ndarray | None) -> np.ndarray:
    """Move known copies of a picture up behind the first, so that a cut parts one set at most."""
    if marks is None:
        return rows
    pictures = marks[rows, 1]
    _, first, picture = np.unique(pictures, return_index=True, return_inverse=True)
    places = np.where(pictures == 0, np.arange(len(rows)), first[picture])
    return rows[np.argsort(places, kind="stable")]


@dataclass(frozen=True)
class Protocol:
    """The data's fixed split if it has one and no size is asked for, or else random splits.

    By default half of each class trains. Images that a codebook has seen never test.
    """

    rounds: int = 5
    train_per_class: int | None = None
    test_per_class: int | None = None
    train_fraction: float | None = None
    seed: int = 0

    def is_fixed(self, data: Dataset) -> bool:
        sized = self.train_per_class or self.train_fraction or self.test_per_class
        return data.is_train is not None and not data.is_train.all() and not sized

    def n_rounds(self, data: Dataset) -> int:
        return 1 if self.is_fixed(data) else self.rounds

    def split(self, data: Dataset, number: int = 0) -> Split:
        """Return the training and test rows of one round."""
        unseen = np.ones(len(data), bool) if data.seen is None else ~data.seen
        if data.is_train is not None and self.is_fixed(data):
            train, test = np.flatnonzero(data.is_train), np.flatnonzero(~data.is_train & unseen)
        else:
            train, test = self._draw(data, unseen, np.random.default_rng([self.seed, number]))
        if not len(test) and not unseen.all():
            raise InputError(
                "The codebook of these features saw every test image, or has no record of what it "
                "saw. Encode them without a model or, if it saw none, with ",
                Option("unseen"),
                ".",
            )
        if not (len(train) and len(test)):
            raise InputError("The split leaves no image to train or to test on. Add images.")
        return train, test

    def _draw(self, data: Dataset, unseen: np.ndarray, random: np.random.Generator) -> Split:
        if data.y.ndim == 2 and (self.train_per_class or self.test_per_class):
            raise InputError(
                "Images with several labels have no one class; use ", Option("train_fraction"), "."
            )
        train, test = [], []
        for name, rows in data.groups().items():
            count = self.train_per_class or max(int((self.train_fraction or 0.5) * len(rows)), 1)
            if self.train_per_class and count >= len(rows):
                raise InputError(
                    f"Class {name!r} has {len(rows)} images, which leaves none to test after "
                    f"{count} for training. Lower ",
                    Option("train_per_class"),
                    ".",
                )
            rows = _copies_together(random.permutation(rows), data.marks)
            rest = rows[count:]
            train.append(rows[:count])
            test.append(rest[unseen[rest]][: self.test_per_class])
        return np.sort(np.concatenate(train)), np.sort(np.concatenate(test))
