"""How much memory is left, and allocating within it."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import psutil
from numpy.typing import DTypeLike

from hsm_rs._errors import Advice, Option

if TYPE_CHECKING:
    from distributed import Worker

#: Smaller allocations are not checked, and this much is kept free for them.
SMALL_ALLOCATION = 1 << 24
#: Version 1 writes a number near 2^63 for none.
_NO_LIMIT = 1 << 60
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
#: By a hierarchy's controllers, none in version 2: its limit, its usage and its counters' prefix.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class _Cgroup(NamedTuple):
    folder: Path
    limit: str
    usage: str
    prefix: str

    def room(self) -> int:
        limit, usage = (int((self.folder / name).read_text()) for name in (self.limit, self.usage))
        counters = dict(map(str.split, (self.folder / "memory.stat").read_text().splitlines()))
        # The usage includes pages of files, mapped or cached, which the kernel gives up on demand.
        files = sum(int(counters[f"{self.prefix}{kind}_file"]) for kind in ("active", "inactive"))
        return limit - usage + files


@cache
def _limiting_cgroups(pid: int) -> list[_Cgroup]:
    """Return those of the process's control group and the ones above it that have a limit."""
    found = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        files = _CGROUP_FILES.get("memory" if "memory" in controllers else controllers)
        if files is None:
            continue
        inner = Path(group.lstrip("/"))
        for folder in (inner, *inner.parents):
            cgroup = _Cgroup(_CGROUP_ROOT / controllers / folder, *files)
            with suppress(OSError, ValueError, KeyError):  # not visible here, or "max"
                if cgroup.room() < _NO_LIMIT:
                    found.append(cgroup)
    return found


# Dask reads this signature to pass its worker, so the annotation must not need the import.
def available_memory(dask_worker: "Worker | None" = None) -> int:  # noqa: UP037
    """Return the bytes left under the limits of the machine, container, process and worker."""
    rooms = [psutil.virtual_memory().available]
    for cgroup in _limiting_cgroups(os.getpid()):
        with suppress(OSError, ValueError):  # the limit was lifted since
            rooms.append(cgroup.room())
    process = psutil.Process()
    used = process.memory_info()
    if hasattr(psutil, "RLIMIT_AS"):
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                rooms.append(limit - taken)
    with suppress(KeyError, ValueError):  # not in a task
        dask_worker = dask_worker or sys.modules["distributed"].get_worker()
    if dask_worker and (limit := dask_worker.memory_manager.memory_limit):
        # Dask ends a worker at 95% of its limit, and counts mapped pages against it.
        rooms.append(int(0.9 * limit) - used.rss)
    return max(min(rooms), 0)


def require_memory(size: int, what: str, *remedy: str | Option) -> None:
    """Raise MemoryError before allocating `size` bytes that are not there."""
    if size > SMALL_ALLOCATION and size > (room := available_memory()):
        sizes = f"{what} would take {size / 1e9:,.2f} GB, but {room / 1e9:,.2f} GB is available. "
        raise MemoryError(Advice(sizes, *remedy))


def zeros(shape: tuple[int, ...], dtype: DTypeLike, what: str, *remedy: str | Option) -> np.ndarray:
    """Allocate an output, or raise MemoryError with its size and the remedy."""
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, what, *remedy)
    return np.zeros(shape, dtype)


def batches(count: int, bytes_each: float, budget: int = 1 << 27) -> list[slice]:
    """Cut `count` items into runs of about `budget` bytes."""
    step = max(int(budget / max(bytes_each, 1)), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
