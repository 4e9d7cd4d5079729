"""Timing, memory, and the record of one comparison."""

import ctypes
import gc
import re
import time
from dataclasses import dataclass
from pathlib import Path

from joblib import cpu_count

CORES = cpu_count()


@dataclass
class Row:
    """Seconds on each side."""

    work: str
    peer: str
    ours: float
    theirs: float | None
    note: str = ""
    #: Rows with a size share a line with the other sizes of their work and form.
    size: str = ""
    form: str = ""


def once(work):
    """Return the seconds of one call, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best(work, budget=1.0, least=2):
    """Return the seconds of the fastest of the calls that fit in about `budget` seconds."""
    time.sleep(0.15)  # BLAS and OpenMP threads spin for a while after the last call
    times = []
    while sum(times) < budget or (len(times) < least and sum(times) < 5 * budget):
        times.append(once(work)[0])
    return min(times)


def _resident(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def with_memory(work):
    """Return the seconds, the result, and the bytes that the process grew by at most (Linux)."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    return *once(work), _resident("VmHWM") - before
