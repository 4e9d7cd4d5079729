"""Messages for the user, on stderr."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper

from hsm_rs._errors import Advice
from hsm_rs.cli.flags import spell


def in_words(message: object) -> str:
    """Return an error or a warning as the command line says it."""
    if isinstance(message, OSError) and message.filename:
        return f"{message.filename}: {message.strerror}."
    advice = [part for part in (message, *getattr(message, "args", ())) if isinstance(part, Advice)]
    return advice[0].spelled(spell) if advice else str(message)


def say(message: str) -> None:
    """Write a line for the user, and keep stdout for results."""
    print(f"hsm: {message}", file=sys.stderr)


class _Narrator(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def console() -> Iterator[None]:
    """Write results as UTF-8, and the library's warnings and notes as our own lines."""
    if isinstance(sys.stdout, TextIOWrapper):  # a name that is not UTF-8 keeps its own bytes
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    logger = logging.getLogger("hsm_rs")
    narrator = _Narrator()
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {in_words(message)}")
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, narrator)
        logger.setLevel(logging.INFO)
        logger.addHandler(narrator)
        yield
