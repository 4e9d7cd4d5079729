"""The names by which folders, files and cells tell training images from test images."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Enum
from pathlib import Path

import numpy as np


class Split(Enum):
    TRAIN = "training"
    VALIDATION = "validation"
    TEST = "test"


_SPLITS = {
    **dict.fromkeys(("trainval", "training", "train"), Split.TRAIN),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "eval"), Split.VALIDATION),
    **dict.fromkeys(("testing", "test", "holdout"), Split.TEST),
}
#: Words that add nothing to a split's name, as in "training_set" and "TestImages".
_FILLER = "(?:set|data|image|img|file|dir|folder|list|label|split|jpg|png|public|private|v)s?"
_WORD = re.compile(f"({'|'.join(_SPLITS)})?(?:{_FILLER})*")


def _parse(name: str) -> tuple[Split | None, str]:
    """The split that a word of `name` tells, and its other words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    splits, others = [], []
    for word in re.findall(r"[^\W\d_]+", spaced):
        match = _WORD.fullmatch(word)
        if match is None:
            others.append(word)
        elif match[1]:
            splits.append(_SPLITS[match[1]])
    if not splits or {Split.TRAIN, Split.TEST} <= set(splits):
        return None, ""
    return splits[0], " ".join(others)


def split_named(name: str) -> Split | None:
    """The split that `name` means, if it means nothing else: "test_set", but not "test_tube"."""
    split, others = _parse(name)
    return None if others else split


def split_mentioned(name: str) -> Split | None:
    """The split that any word of `name` means, as in "seg_train"."""
    return _parse(name)[0]


def find_splits(names: Mapping[Path, str]) -> dict[Path, Split]:
    """The paths whose names differ only in their split, such as "seg_train" and "seg_test".

    A "train" without a partner may be a class, beside "car", and so is not returned.
    """
    families: dict[str, dict[Path, Split]] = defaultdict(dict)
    for path, name in names.items():
        split, others = _parse(name)
        if split:
            families[others][path] = split
    families = {others: paths for others, paths in families.items() if len(set(paths.values())) > 1}
    found = families.get("") or {p: s for paths in families.values() for p, s in paths.items()}
    # Beside its two parts, "trainval" would list their images again.
    parts = {p: s for p, s in found.items() if "trainval" not in names[p].lower()}
    return parts if Split.TRAIN in parts.values() else found


def training_mask(splits: Iterable[Split | None]) -> np.ndarray:
    """Validation rows train if there are test rows, as in VOC's "trainval"; otherwise they test."""
    splits = list(splits)
    held_out = Split.TEST if Split.TEST in splits else Split.VALIDATION
    return np.array([split is not held_out for split in splits], dtype=bool)
