"""Public data sets, in the layouts in which they are distributed.

Each reader takes the data set's own folder, or the folder into which its archive was unpacked.
"""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hsm_rs._datasets.dataset import Dataset
from hsm_rs._datasets.folders import images_in, require_path, subfolders
from hsm_rs._datasets.layouts import from_classes

Folder = str | os.PathLike[str]


def read_scene15(path: Folder) -> Dataset:
    """Read Scene-15: a folder per class."""
    return _class_folders(_root(path, "scene_categories", "15-Scene"))


def read_caltech101(path: Folder, *, background: bool = True) -> Dataset:
    """Read Caltech-101, with BACKGROUND_Google as a 102nd class unless `background` is false."""
    root = _root(path, "101_ObjectCategories", "caltech-101/101_ObjectCategories")
    return _class_folders(root, leave_out=None if background else "BACKGROUND_Google")


def read_caltech256(path: Folder, *, clutter: bool = False) -> Dataset:
    """Read Caltech-256, with the class 257.clutter only if `clutter`."""
    root = _root(path, "256_ObjectCategories")
    return _class_folders(root, leave_out=None if clutter else "257.clutter")


def read_indoor67(path: Folder) -> Dataset:
    """Read MIT Indoor-67: the files of Images/ that TrainImages.txt and TestImages.txt list."""
    root = _root(path)
    return _listed(root / "Images", root / "TrainImages.txt", root / "TestImages.txt")


def read_sun397(path: Folder, *, partition: int | None = None) -> Dataset:
    """Read SUN397.

    Parameters
    ----------
    path : path
        The folder with ClassName.txt and a folder per letter.
    partition : int, optional
        Take the official split of this number, 1 to 10, from Training_01.txt and Testing_01.txt
        (and so on) in that folder or in Partitions/ inside it. By default, take every image.

    Returns
    -------
    Dataset
        Classes are named as ``"abbey"`` and ``"church/indoor"``.
    """
    root = _root(path, "SUN397")
    if partition is None:
        folders = [line.strip("/") for line in _lines(root / "ClassName.txt")]
        dataset = from_classes((folder, images_in(root / folder)) for folder in folders)
    else:
        lists = _root(root, "Partitions")
        dataset = _listed(
            root, lists / f"Training_{partition:02}.txt", lists / f"Testing_{partition:02}.txt"
        )
    dataset.labels = np.array([label.partition("/")[2] for label in dataset.y])
    return dataset


def read_voc2007(path: Folder) -> Dataset:
    """Read PASCAL VOC 2007's classification task, with "trainval" to train and "test" to test.

    An image whose only objects of a class are flagged difficult has label 0 and is marked in
    `Dataset.difficult`, because the official evaluation ignores it for that class.
    """
    root = _root(path, "VOC2007", "VOCdevkit/VOC2007")
    lists = root / "ImageSets" / "Main"
    train, test = _lines(lists / "trainval.txt"), _lines(lists / "test.txt")
    names = sorted(
        file.name.removesuffix("_trainval.txt") for file in lists.glob("[!.]*_trainval.txt")
    )
    if not names:
        raise ValueError(f"{lists} has no lists such as cat_trainval.txt. Unpack the whole set.")
    flags = np.array(
        [
            _voc_flags(lists / f"{name}_trainval.txt", train)
            + _voc_flags(lists / f"{name}_test.txt", test)
            for name in names
        ]
    ).T
    return Dataset(
        paths=[root / "JPEGImages" / f"{image}.jpg" for image in train + test],
        labels=(flags == 1).astype(np.int64),
        label_names=names,
        is_train=np.arange(len(flags)) < len(train),
        difficult=flags == 0,
    )


READERS: dict[str, Callable[..., Dataset]] = {
    "scene15": read_scene15,
    "caltech101": read_caltech101,
    "caltech256": read_caltech256,
    "indoor67": read_indoor67,
    "sun397": read_sun397,
    "voc2007": read_voc2007,
}


def _root(path: Folder, *inner: str) -> Path:
    """The first of the folders `inner` that `path` holds, or else `path`."""
    path = Path(path)
    require_path(path)
    return next((path / name for name in inner if (path / name).is_dir()), path)


def _class_folders(root: Path, leave_out: str | None = None) -> Dataset:
    # Not at any depth: Caltech-256 has a stray folder inside a class.
    folders = [folder for folder in subfolders(root) if folder.name != leave_out]
    dataset = from_classes((folder.name, images_in(folder)) for folder in folders)
    if not dataset.paths:
        raise ValueError(f"{root} holds no class folders with images. Give the unpacked data set.")
    return dataset


def _lines(path: Path) -> list[str]:
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} does not exist. It is part of the data set, possibly as a separate download."
        )
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]


def _listed(images: Path, train_list: Path, test_list: Path) -> Dataset:
    """The images that two lists name; each one's folder is its class."""
    require_path(images)
    train = _lines(train_list)
    files = [Path(line.lstrip("/")) for line in train + _lines(test_list)]
    dataset = from_classes((file.parent.as_posix(), [images / file]) for file in files)
    dataset.is_train = np.arange(len(files)) < len(train)
    return dataset


def _voc_flags(path: Path, images: list[str]) -> list[int]:
    lines = _lines(path)
    try:
        flags = {image: int(flag) for image, flag in map(str.split, lines)}
        return [flags[image] for image in images]
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"{path} must give 1, 0 or -1 for every image ({error}). Unpack the data set again."
        ) from error
