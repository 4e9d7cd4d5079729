"""The `hsm` command. It parses, calls the library and prints.

Each command is a module with `run(args)`, imported only when it runs, and an entry in parser.py.
"""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from io import TextIOWrapper

from hsm_rs._errors import Advice
from hsm_rs.cli.flags import spell
from hsm_rs.cli.parser import build_parser


def _text(message: object) -> str:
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
def _console() -> Iterator[None]:
    """Write results as UTF-8, and the library's warnings and notes as our own lines."""
    if isinstance(sys.stdout, TextIOWrapper):  # a name that is not UTF-8 keeps its own bytes
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    logger = logging.getLogger("hsm_rs")
    narrator = _Narrator()
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {_text(message)}")
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, narrator)
        logger.setLevel(logging.INFO)
        logger.addHandler(narrator)
        yield


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            "--scheduler needs Dask: install hsm-rs with its extra, [dask]."
        ) from None
    with Client(address, timeout=10) as client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise ValueError(
                f"The scheduler at {address} has no worker. Start one: dask worker {address}"
            ) from None
        yield


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = build_parser().parse_args(argv)
    try:
        with _console(), _connected(args.scheduler):
            import_module(f"hsm_rs.cli.{args.command}").run(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError, ImportError) as error:
        say(f"error: {_text(error) or type(error).__name__}")
        return 1
    except Exception as error:
        if not type(error).__module__.startswith("distributed"):
            raise
        say(f"error: the cluster failed: {error}")
        return 1
    return 0
