"""Finding the images that a saved file names, after the file or the working folder has moved."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

#: The folder that the images share: as it was given, and as seen from the saved file's folder.
Anchor = tuple[str, str]


def anchor_of(paths: Sequence[Path], file: Path) -> Anchor:
    """Return where `paths` lie. Nothing that the user did not type names this machine's folders."""
    with suppress(ValueError):  # no paths, absolute ones among relative ones, or two drives
        root = os.path.commonpath([path.parent for path in paths]) or "."
        return root, os.path.relpath(os.path.realpath(root), file.resolve().parent)
    return ".", "."


def relocated(paths: list[Path], anchor: Anchor, file: Path) -> list[Path]:
    """Return `paths` as they now lie beside `file`, or unchanged if they do not."""
    root = Path(anchor[0])
    moved = Path(os.path.normpath(file.resolve().parent / anchor[1]))
    if moved == root.resolve() or not all(path.is_relative_to(root) for path in paths):
        return paths
    if not root.is_absolute():
        with suppress(ValueError):
            moved = Path(os.path.relpath(moved))
    found = [moved / path.relative_to(root) for path in paths]
    return found if any(path.exists() for path in found[:: len(found) // 8 + 1]) else paths
