"""Running code in a process of its own, and reading what a command prints."""

import csv
import io
import subprocess
import sys
import textwrap

import pytest

posix = pytest.mark.skipif(sys.platform != "linux", reason="It needs fork, signals and rlimits.")


def script(code, names="*"):
    """Return the words that `code` prints, with `names` imported from hsm_rs."""
    prelude = "import os, signal, threading, numpy as np, hsm_rs\n"
    prelude += f"from hsm_rs import {names}\n"
    # A shell ignores SIGINT in the jobs that it starts in the background.
    prelude += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    prelude += "random = np.random.default_rng(0).random\n"
    result = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def table(text):
    return list(csv.DictReader(io.StringIO(text)))
