"""Results: on stdout, written as they come, and as figures."""

import json
import sys
import textwrap
from collections.abc import Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from hsm_rs._files.archives import atomic_write
from hsm_rs.io.tables import write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def row_name(paths: list[Path] | None, row: int) -> str | int:
    """Return a row's path, or else its number from 0."""
    return row if paths is None else str(paths[row])


def print_csv(heading: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    """The heading waits for the first row, so that an early error leaves nothing."""
    rows = iter(rows)
    write_csv(sys.stdout, chain([heading, *islice(rows, 1)], rows))


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    opening = "["
    for record in records:
        sys.stdout.write(f"{opening}\n" + textwrap.indent(json.dumps(record, indent=1), " "))
        opening = ","
    print("\n]" if opening == "," else "[]")


def figure_format(path: str) -> str:
    """Return the format that a figure's name asks for. Call it before the work, too."""
    from matplotlib.backend_bases import FigureCanvasBase

    kind = Path(path).suffix[1:].lower() or "png"
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path} names no format of pictures. End it in .png, .svg or .pdf.")
    return kind


def save_figure(path: str, figure: Figure) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=figure_format(path))
