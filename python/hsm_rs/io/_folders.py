"""Which files in a folder are images, and which folders are classes or splits."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

# HEIC is listed so that a phone's photographs give an error, rather than vanish, without a plugin.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".heic", ".heif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
    *(".tga", ".pcx", ".qoi"),
)
_LITTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}

TRAIN_NAMES = {"train", "training", "trainval"}
VALIDATION_NAMES = {"val", "valid", "validation"}
TEST_NAMES = {"test", "testing"}
SPLIT_NAMES = TRAIN_NAMES | VALIDATION_NAMES | TEST_NAMES


def find_images(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """List the given files, and the images at any depth in the given folders.

    Parameters
    ----------
    paths : path or iterable of paths
        Files and folders. A file is taken whatever its name.

    Returns
    -------
    list of Path
        In the order given, each folder sorted by name.
    """
    found = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        require_path(path)
        images = list(images_under(path)) if path.is_dir() else [path]
        if not images:
            raise ValueError(f"{path} holds no images. Give a folder of JPEG, PNG or TIFF files.")
        found += images
    return found


def require_path(path: Path) -> None:
    """Raise FileNotFoundError unless `path` exists."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")


def entries(folder: Path) -> list[Path]:
    """What `folder` holds, without litter, in the same order on every system."""
    names = sorted(os.listdir(folder))
    return [folder / name for name in names if name[0] != "." and name not in _LITTER]


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder`."""
    return [path for path in entries(folder) if path.is_dir()]


def images_in(folder: Path) -> list[Path]:
    """The images directly in `folder`."""
    return [path for path in entries(folder) if not path.is_dir() and is_image(path)]


def images_under(folder: Path) -> Iterator[Path]:
    """The images at any depth in `folder`. Links are followed, unless they lead back up."""
    above = {path.resolve() for path in (folder, *folder.parents)}
    for path in entries(folder):
        if not path.is_dir():
            if is_image(path):
                yield path
        elif path.resolve() not in above:
            yield from images_under(path)


def has_image_suffix(name: str) -> bool:
    """Whether `name` ends as an image file's does."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_image(path: Path) -> bool:
    """Whether the file is an image, by its name or else by its first bytes."""
    if has_image_suffix(path.name):
        return True
    if not path.is_file() or path.name.endswith(("~", ".bak")):
        return False
    try:  # downloads and old data sets have names such as "subject01.happy"
        Image.open(path, formats=["JPEG", "PNG", "GIF"]).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def training_mask(splits: Sequence[str]) -> np.ndarray:
    """Mark the training rows, given each row's name from `SPLIT_NAMES` in any case.

    Validation rows train if there are test rows, as in VOC's "trainval"; otherwise they test.
    """
    names = [split.lower() for split in splits]
    held_out = VALIDATION_NAMES if TEST_NAMES.isdisjoint(names) else TEST_NAMES
    return np.array([name not in held_out for name in names], dtype=bool)
