"""How many threads to use, and running Python and BLAS on them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from numbers import Integral

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from hsm_rs._errors import InputError, Option


@cache
def _cores(pid: int) -> int:
    """Cores under the affinity mask and the container's quota; a forked child asks again."""
    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs` as joblib does. Negative values count back from the allowed cores."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0 or n_jobs > 1024:
        raise InputError(
            Option("n_jobs"), f" must be -1 (every core) or 1 to 1024, got {n_jobs!r}."
        )
    if n_jobs > 0:
        return int(n_jobs)
    # joblib and Dask limit their workers through OMP_NUM_THREADS.
    limits = (os.environ.get(name, "") for name in ("RAYON_NUM_THREADS", "OMP_NUM_THREADS"))
    allowed = min([_cores(os.getpid()), *(int(x) for x in limits if x.isdigit() and int(x) > 0)])
    return max(allowed + 1 + int(n_jobs), 1)


def map_in_threads[Item, Result](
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


class _SerialBlas:
    """Holds BLAS to one thread, from the first caller's entry to the last one's exit.

    Its rounding then does not depend on the number of cores, and its idle threads do not spin
    against ours.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.limit = ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.limit.close()


@cache
def _serial_blas(pid: int) -> _SerialBlas:
    """A forked child gets its own, since the thread that holds the lock is not in it."""
    return _SerialBlas()


def serial_blas() -> _SerialBlas:
    return _serial_blas(os.getpid())


serial_blas()  # made now, so that two threads cannot each make one


def map_blas[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Share matrix products among threads by `items`, so that their number changes no result."""
    with serial_blas():
        return list(map(work, items) if len(items) < 3 else map_in_threads(work, items, threads))
