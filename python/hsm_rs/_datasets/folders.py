"""Which files in a folder are images."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

# HEIC is listed so that a phone's photographs give an error, rather than vanish, without a plugin.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".tif", ".tiff"),
    *(".webp", ".avif", ".heic", ".heif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
    *(".tga", ".pcx", ".qoi"),
)
_ANY_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
#: The end of an image's name in a line of text.
IMAGE_NAME = re.compile(rf'(?:{_ANY_SUFFIX})"?(?=\s|$)', re.IGNORECASE)
_LITTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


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
    if path.exists():
        return
    if path.is_symlink():
        raise FileNotFoundError(
            f"{path} is a link to {path.readlink()}, which does not exist. Mend or delete it."
        )
    raise FileNotFoundError(f"{path} does not exist. Check the path.")


def is_litter(name: str) -> bool:
    """Whether `name` is hidden, or something that a system leaves in folders."""
    return name.startswith(".") or name in _LITTER


def _scan(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each entry but litter and whether it is a folder, in the same order on every system."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_litter(entry.name):
            continue
        path = folder / entry.name
        if not entry.is_symlink():
            yield path, entry.is_dir()
            continue
        # A lost image is listed, to be reported or skipped. Anything else may be a whole class.
        if not has_image_suffix(entry.name):
            require_path(path)
        yield path, path.is_dir()


def files_in(folder: Path) -> list[Path]:
    """The files directly in `folder`."""
    return [path for path, is_folder in _scan(folder) if not is_folder]


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder`."""
    return [path for path, is_folder in _scan(folder) if is_folder]


def images_in(folder: Path) -> list[Path]:
    """The images directly in `folder`."""
    return list(filter(is_image, files_in(folder)))


def images_under(folder: Path) -> Iterator[Path]:
    """The images at any depth in `folder`. Links are followed, unless they lead back up."""
    above = {path.resolve() for path in (folder, *folder.parents)}
    for path, is_folder in _scan(folder):
        if not is_folder:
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
    except OSError, ValueError:
        return False
    return True
