"""Results on stdout, written as they come."""

import json
import sys
import textwrap
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from hsm_rs.io.tables import write_csv


def row_name(paths: list[Path] | None, row: int) -> str | int:
    """Return a row's path, or else its number from 0."""
    return row if paths is None else str(paths[row])


def print_csv(heading: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    """The heading waits for the first row, so that an early error leaves nothing."""
    rows = iter(rows)
    write_csv(sys.stdout, chain([heading, next(rows)], rows))


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    """Print a list of at least one record."""
    for number, record in enumerate(records):
        text = textwrap.indent(json.dumps(record, indent=1), " ")
        sys.stdout.write((",\n" if number else "[\n") + text)
    print("\n]")
