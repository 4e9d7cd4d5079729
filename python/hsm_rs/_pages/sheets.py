"""Contact sheets: a row of pictures for each query's matches, or for each group of duplicates."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from hsm_rs._pages import page
from hsm_rs._search.images import Match
from hsm_rs.io.images import ImageError, original_size, read_image

Name = str | int
#: A row's title, and each picture's name and caption.
_Row = tuple[str, list[tuple[Name, str]]]

#: A browser slows down beyond so many pictures.
MOST_PICTURES = 2000


def _match_rows(matches: Iterable[Match]) -> Iterator[_Row]:
    row: _Row | None = None
    for match in matches:
        if row is None or match.rank == 1:
            yield from [row] if row else []
            row = f"Like {match.query}", [(match.query, "Query")]
        row[1].append((match.match, f"{match.rank}. Similarity {match.similarity:.3f}"))
    yield from [row] if row else []


def _picture(name: Name) -> tuple[str, str]:
    """Return the photograph and its size in words, or nothing if there is no such image."""
    if not isinstance(name, str) or not Path(name).is_file():
        return "", ""
    try:
        pixels = read_image(name, color=True, max_size=page.PHOTO_SIZE)
    except ImageError, OSError:
        return "", "unreadable"
    return page.photo(pixels, Path(name).name), "{} x {}".format(*original_size(name))


def _parts(rows: Iterable[_Row]) -> Iterator[str]:
    picture = lru_cache(MOST_PICTURES)(_picture)

    def card(name: Name, caption: str) -> str:
        photo, size = picture(name)
        return page.card(photo, ", ".join(filter(None, [caption, size])), str(name))

    room = MOST_PICTURES
    for title, items in rows:
        if room > 0:
            yield page.heading(title)
            yield page.cards(card(*item) for item in items[:room])
        room -= len(items)
        if room < 0:
            yield page.paragraph(f"The sheet ends here, at {MOST_PICTURES:,} pictures.")
            return
    if room == MOST_PICTURES:
        yield page.paragraph("Nothing was found.")


def contact_sheet(
    results: Iterable[Match] | Iterable[Sequence[Name]], path: str | os.PathLike[str]
) -> None:
    """Write an HTML page with the pictures of a search or of duplicates, 2,000 at most.

    Parameters
    ----------
    results : list of Match, or list of groups
        From `search_images` or `find_duplicates`.
    path : path
        The page. It holds small copies of the pictures, so it needs no other file.
    """
    rest = iter(results)
    first = list(islice(rest, 1))
    items = chain(first, rest)
    if first and isinstance(first[0], Match):
        matches = (item for item in items if isinstance(item, Match))
        return page.write_page(path, "Similar images", _parts(_match_rows(matches)))
    rows = (
        (f"Group {number}", [(name, "") for name in group]) for number, group in enumerate(items, 1)
    )
    page.write_page(path, "Near-duplicates", _parts(rows))  # type: ignore[arg-type]
