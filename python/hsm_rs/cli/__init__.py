"""The `hsm` command. Each subcommand's module is imported only when it runs."""

import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from hsm_rs._errors import Advice
from hsm_rs.cli.parser import build_parser

#: The library's messages name Python arguments; these are the same on the command line.
_SPELLINGS = {
    'kernel="linear"': "--kernel linear",
    "Lower n_words": "Lower --words",
    'store="stream"': "--store stream",
    'C="auto"': "-C auto",
}


def say(message: object) -> None:
    """Write a line for the user, and keep stdout for results."""
    text = str(message)
    for python, flag in _SPELLINGS.items():
        text = text.replace(python, flag)
    print(f"hsm: {text}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}")


def _explain(error: Exception) -> str:
    if isinstance(error, Advice):
        return error.spelled(lambda option: f"--{option.name.replace('_', '-')}")
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or type(error).__name__


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            "--scheduler needs Dask: install hsm-rs with its extra, [dask]."
        ) from None
    client = Client(address, timeout=10)
    try:
        client.wait_for_workers(1, timeout=60)
    except TimeoutError:
        client.close()
        raise ValueError(
            f"The scheduler at {address} has no worker. Start one: dask worker {address}"
        ) from None
    return client


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    args = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            warnings.showwarning = _show_warning
            if args.scheduler:
                stack.enter_context(_connect(args.scheduler))
            import_module(f"hsm_rs.cli.{args.command}").run(args)
            sys.stdout.flush()
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError, ImportError) as error:
        say(f"error: {_explain(error)}")
        return 1
    except Exception as error:
        if not type(error).__module__.startswith("distributed"):
            raise
        say(f"error: the cluster failed: {error}")
        return 1
    return 0
