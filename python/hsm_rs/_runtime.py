"""Threads, memory and progress bars, as every stage uses them."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil
from joblib import cpu_count
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from hsm_rs._core import Job

Item = TypeVar("Item")
Result = TypeVar("Result")

_SMALL_ALLOCATION = 1 << 24


@cache
def _cores(pid: int) -> int:
    """Cores under the affinity mask and the container's quota; a forked child asks again."""
    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does. Negative values count back from the allowed cores."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0 or n_jobs > 1024:
        raise ValueError(f"n_jobs must be -1 (every core) or from 1 to 1024, got {n_jobs!r}.")
    if n_jobs > 0:
        return int(n_jobs)
    # joblib and Dask limit their workers through OMP_NUM_THREADS.
    limits = (os.environ.get(name, "") for name in ("RAYON_NUM_THREADS", "OMP_NUM_THREADS"))
    allowed = min([_cores(os.getpid()), *(int(x) for x in limits if x.isdigit() and int(x) > 0)])
    return max(allowed + 1 + int(n_jobs), 1)


def map_in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Yield `work(item)` in order, with only a few items in flight, so memory stays flat."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


_blas_lock = threading.RLock()


def _renew_blas_lock() -> None:
    global _blas_lock
    _blas_lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # the thread that holds the lock is not in the child
    os.register_at_fork(after_in_child=_renew_blas_lock)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread.

    Its rounding then does not depend on the number of cores, and its idle threads do not spin
    against ours. The limit is global, so callers take turns.
    """
    with _blas_lock, _thread_pools().limit(limits=1, user_api="blas"):
        yield


def available_memory() -> int:
    """Bytes that can still be allocated, under the machine's, container's and process's limits."""
    room = [psutil.virtual_memory().available]
    process = psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - process.memory_info().vms)
    with suppress(OSError, ValueError):  # no cgroup, or one without a limit
        room.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - process.memory_info().rss)
    return max(min(room), 0)


def require_memory(size: int, what: str, alternative: str) -> None:
    """Raise MemoryError before allocating `size` bytes that are not there."""
    if size > _SMALL_ALLOCATION and size > (room := available_memory()):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.2f} GB, but {room / 1e9:,.2f} GB is available. "
            f"{alternative}"
        )


def progress_bar(label: str, verbose: bool | int, **options: Any) -> tqdm:
    """Return a bar on stderr that shows only if `verbose`, and only on a terminal."""
    return tqdm(desc=label, disable=None if verbose else True, leave=False, **options)


def job(n_jobs: int | None) -> Job:
    """Return the handle on which calls into the core run."""
    return Job(thread_count(n_jobs))


@contextmanager
def reporting_job(n_jobs: int | None, label: str, verbose: bool | int) -> Iterator[Job]:
    """Yield a handle whose calls show a progress bar if `verbose`."""
    if not verbose:
        yield job(n_jobs)
        return
    with progress_bar(label, verbose) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield Job(thread_count(n_jobs), report)


def zeros(shape: tuple[int, ...], dtype: Any, what: str, alternative: str) -> np.ndarray:
    """Allocate an output, or raise MemoryError with its size and the alternative."""
    require_memory(math.prod(shape) * np.dtype(dtype).itemsize, what, alternative)
    return np.zeros(shape, dtype)


def batches(count: int, bytes_each: float, budget: int = 1 << 27) -> list[slice]:
    """Cut `count` items into runs of about `budget` bytes."""
    step = max(int(budget / max(bytes_each, 1)), 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
