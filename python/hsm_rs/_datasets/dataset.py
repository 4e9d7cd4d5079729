"""The one record of a data set, whether it holds image files or their features."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from sklearn.pipeline import Pipeline

from hsm_rs._stored.features import AnyFeatures, select

_ROW_FIELDS = ("X", "labels", "is_train", "seen", "difficult", "marks")


@dataclass(eq=False)
class Dataset:
    """Image files or their features, and what is known about each. Any part may be None.

    Attributes
    ----------
    X : ndarray of shape (n, N, d), RegionFeatures or StoredFeatures
    labels : ndarray of shape (n,) or (n, C)
        Class names, or a 0/1 matrix with a column per label.
    label_names : list of str
        The names of that matrix's columns.
    paths : list of Path
    is_train : bool ndarray of shape (n,)
        The split, if the data set fixes one.
    metadata : dict
        JSON values. For LIBSVM text, ``"zero_based"`` tells how the indices were read.
    pipeline : Pipeline
        The recipe whose fitted first step made the features.
    seen : bool ndarray of shape (n,)
        The rows that its codebook was learned from, which must not be used for testing.
    difficult : bool ndarray of shape (n, C)
        Entries of `labels`, all 0, that evaluation should ignore.
    marks : uint64 ndarray of shape (n, 2)
        Hashes of each image's file and of its pixels, which tell copies. Zero where not known.
    origin : str
        Where the data set was read from, in words.
    sources : list of Path
        Every file that was read, other than images.
    left_out : list of str
        What the source holds and the record does not, in words.
    """

    X: AnyFeatures | None = None
    labels: np.ndarray | None = None
    label_names: list[str] | None = None
    paths: list[Path] | None = None
    is_train: np.ndarray | None = None
    metadata: dict[str, object] = field(default_factory=dict)
    pipeline: Pipeline | None = None
    seen: np.ndarray | None = None
    difficult: np.ndarray | None = None
    marks: np.ndarray | None = None
    origin: str = ""
    sources: list[Path] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        parts = (self.X, self.paths, self.labels)
        return next((len(part) for part in parts if part is not None), 0)

    @property
    def y(self) -> np.ndarray:
        """`labels`, for work that cannot do without them."""
        if self.labels is None:
            raise ValueError("The data set has no labels.")
        return self.labels

    @property
    def classes(self) -> list[str | float]:
        """The classes in order, or the tags' names or numbers."""
        if self.y.ndim == 1:
            return np.unique(self.y).tolist()
        return list(self.label_names or range(self.y.shape[1]))

    def take(self, rows: np.ndarray | list[int] | slice) -> Dataset:
        """Return the images that `rows` selects: indices, a boolean mask or a slice."""
        rows = np.arange(len(self))[rows]
        arrays = {name: getattr(self, name) for name in _ROW_FIELDS}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, paths=self.paths and [self.paths[row] for row in rows], **taken)

    def features(self, rows: np.ndarray) -> AnyFeatures:
        """Return the features of the indices `rows`, without a copy if those are all."""
        if self.X is None:
            raise ValueError("The data set holds images, not features.")
        return self.X if np.array_equal(rows, np.arange(len(self))) else select(self.X, rows)

    def groups(self) -> dict[str, np.ndarray]:
        """Return the rows of each class. Multi-label or unlabelled images form one group."""
        if self.labels is None or self.labels.ndim == 2:
            return {"all": np.arange(len(self))}
        return {str(c): np.flatnonzero(self.labels == c) for c in np.unique(self.labels)}

    def describe(self) -> str:
        """Return one line with the source, the images, the classes, the split and what is left out.

        >>> Dataset(labels=np.array(["a", "b", "a"]), origin="pets").describe()
        'pets: 3 images, 2 classes (a, b), no fixed split'
        """
        facts = [self._describe_rows(), self._describe_labels()]
        if self.is_train is not None:
            facts.append(f"{self.is_train.sum():,} to train and {(~self.is_train).sum():,} to test")
        elif self.labels is not None:
            facts.append("no fixed split")
        line = f"{self.origin}: " * bool(self.origin) + ", ".join(facts)
        if self.left_out:
            line += f"; left out: {'; '.join(self.left_out)}"
        return " ".join(line.splitlines())

    def _describe_rows(self) -> str:
        images = counted(len(self), "image")
        if self.X is None:
            return images
        text = f"{images} as {self.X.shape[1]} x {self.X.shape[2]} features"
        if "zero_based" in self.metadata:
            text += f" indexed from {0 if self.metadata['zero_based'] else 1}"
        return text

    def _describe_labels(self) -> str:
        if self.labels is None:
            return "no labels"
        names = self.classes
        count = counted(len(names), "class" if self.labels.ndim == 1 else "tag")
        shown = names if len(names) <= 4 else [*names[:3], "..."]
        return f"{count} ({', '.join(map(str, shown))})"


def counted(count: int, noun: str) -> str:
    """Return "1 class" or "1,000 classes"."""
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else ending}"
