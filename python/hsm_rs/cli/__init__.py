"""The `hsm` command. It parses, calls the library and prints.

Each command is a module with `run(args)`, imported only when it runs, and an entry in parser.py.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from hsm_rs.cli.parser import parse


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
    args = parse(sys.argv[1:] if argv is None else argv)
    from hsm_rs.cli.console import console, in_words, say  # after --help, which must be instant

    try:
        with console(), _connected(args.scheduler):
            import_module(f"hsm_rs.cli.{args.command}").run(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError, ImportError) as error:
        say(f"error: {in_words(error) or type(error).__name__}")
        return 1
    except Exception as error:
        if not type(error).__module__.startswith("distributed"):
            raise
        say(f"error: the cluster failed: {error}")
        return 1
    return 0
