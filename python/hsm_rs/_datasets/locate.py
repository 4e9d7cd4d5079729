"""Finding the images that a label file names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from hsm_rs._datasets.folders import has_image_suffix, is_litter
from hsm_rs._datasets.splits import Split, split_mentioned

#: How far below a label file its images are sought, as in train/train/a.jpg.
_DEPTH = 2

Search = Callable[[str], list[Path]]


def locate(
    names: Sequence[str], root: Path, split: Split | None, *, look_above: bool
) -> list[list[Path]]:
    """Return the files that each name may mean. Names may lack their extension.

    One search serves all names, so that a lost image is not replaced by its namesake elsewhere.
    """
    best: list[list[Path]] = [[] for _ in names]
    for search in _searches(root, split, look_above):
        found = [search(name) for name in names]
        best = max(best, found, key=_count)
        if 2 * _count(best) > len(names):
            break
    return best


def _count(found: list[list[Path]]) -> int:
    return sum(map(bool, found))


def _searches(root: Path, split: Split | None, look_above: bool) -> Iterator[Search]:
    yield _relative_to(root, root / "images")
    folders = _listing(root)[0]
    own = [folder for folder in folders if split and split_mentioned(folder.name) is split]
    yield _below(root, own or folders)
    if look_above:  # as for meta/train.txt, or a list that a command printed
        above = Path(os.path.normpath(root / ".."))
        yield _relative_to(above, above / "images", Path())


def _relative_to(*bases: Path) -> Search:
    @cache
    def by_stem(folder: Path) -> dict[str, list[Path]]:
        return _by_name(_listing(folder)[1])

    def search(name: str) -> list[Path]:
        # macOS splits off accents, and some lists start their relative paths with a slash.
        spellings = dict.fromkeys((name, unicodedata.normalize("NFD", name), name.lstrip("/")))
        for path in (base / spelling for base in bases for spelling in spellings):
            found = None if has_image_suffix(name) else by_stem(path.parent).get(_key(path.name))
            if found or os.path.isfile(path):
                return found or [path]
        return []

    return search


def _below(root: Path, folders: list[Path]) -> Search:
    images = []
    for _ in range(_DEPTH):
        listings = [_listing(folder) for folder in folders]
        folders = [folder for inner, _ in listings for folder in inner]
        images += [image for _, inner in listings for image in inner]
    index = _by_name(images)

    @cache
    def inside(folder: Path) -> str:
        return _key(f"/{folder.relative_to(root).as_posix()}")

    def search(name: str) -> list[Path]:
        folder, _, file = f"/{name.lstrip('/')}".rpartition("/")
        return [path for path in index.get(file, []) if inside(path.parent).endswith(folder)]

    return search


def _listing(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders and the images in a place where they may, but need not, be."""
    try:
        _, folders, files = next(os.walk(folder), ("", [], []))
    except ValueError:  # a name that no folder can have
        return [], []
    images = filter(has_image_suffix, files)
    return (
        [folder / name for name in sorted(folders) if not is_litter(name)],
        [folder / name for name in sorted(images) if not is_litter(name)],
    )


def _by_name(images: list[Path]) -> dict[str, list[Path]]:
    """The images under their names, with and without the extension."""
    index = defaultdict(list)
    for image in images:
        index[_key(image.name)].append(image)
        index[_key(image.stem)].append(image)
    return index


_key = partial(unicodedata.normalize, "NFC")
