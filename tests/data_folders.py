"""Small data sets on disk, and what was read from them."""

from pathlib import Path

import numpy as np
from PIL import Image


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(root / name, format="PNG")


def names(paths, root):
    return [path.relative_to(root).as_posix() for path in paths]


def build(images, files=None):
    """Write the images that a string names, and text files, under d/."""
    make(Path("d"), *images.split())
    for name, text in (files or {}).items():
        Path("d", name).parent.mkdir(exist_ok=True)
        Path("d", name).write_text(text, encoding="utf-8")


def summary(dataset):
    """Each image as path=label, with tags joined by + and a ! if it is for testing."""
    words = []
    for row, path in enumerate(names(dataset.paths, "d")):
        if dataset.labels is not None:
            label = dataset.labels[row]
            if dataset.labels.ndim == 2:
                label = f"[{'+'.join(np.array(dataset.label_names)[label == 1])}]"
            path += f"={label}"
        words.append(path + "!" * (dataset.is_train is not None and not dataset.is_train[row]))
    return " ".join(words)
