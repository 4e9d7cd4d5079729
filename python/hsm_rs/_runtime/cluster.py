"""Sharing work with the active Dask client or joblib backend, if there is one."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from hsm_rs._runtime.memory import available_memory

if TYPE_CHECKING:
    from distributed import Client


#: What sharing costs: a worker's first import, a round of tasks, and a gigabit network.
_STARTUP_SECONDS = 2.0
_ROUND_SECONDS = 0.1
_BYTES_A_SECOND = 1e8


def dask_client() -> Client | None:
    """Return the user's Dask client. Work that is already on a worker stays there."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            distributed.get_worker()
            return None
        with suppress(ValueError):
            return distributed.default_client()
    return None


def worker_count() -> int:
    """Return how many tasks can run in other processes at once; 0 means that work stays here."""
    if client := dask_client():
        return sum(client.nthreads().values())
    backend, n_jobs = get_active_backend()
    # A backend that cannot stream its results, as "multiprocessing" cannot, is left alone.
    usable = backend.supports_return_generator and not getattr(backend, "uses_threads", False)
    if n_jobs is None or backend.nesting_level or not usable:
        return 0
    count = effective_n_jobs(None)
    return count if count > 1 else 0


def worker_memory() -> int:
    """Return the bytes that a task can count on, wherever it runs."""
    if client := dask_client():
        threads = client.nthreads()
        rooms = client.run(available_memory, on_error="ignore")
        return min((room // threads.get(name, 1) for name, room in rooms.items()), default=0)
    return available_memory() // max(worker_count(), 1)


def worth_sharing(
    core_seconds: float, tasks: int, bytes_each: int, threads_here: int, rounds: int = 0
) -> bool:
    """Return whether workers that are each sent `bytes_each` would clearly finish sooner.

    The work may need further `rounds` of tasks.
    """
    workers = min(worker_count(), tasks)
    if workers < 2:
        return False
    sending = (workers + 1) * bytes_each / _BYTES_A_SECOND  # through the scheduler
    shared = _STARTUP_SECONDS + rounds * _ROUND_SECONDS + sending + core_seconds / workers
    return 1.2 * shared < core_seconds / threads_here


def shards(count: int, largest: int | None = None) -> list[slice]:
    """Cut `count` items into a run for each worker, or into more if that exceeds `largest`."""
    parts = worker_count()
    if parts and largest:
        parts = max(parts, -(-count // largest))
    parts = max(min(parts, count), 1)
    return [slice(*ends) for ends in pairwise(i * count // parts for i in range(parts + 1))]


def map_shards[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    """Yield `work(task)` in order. `work` is sent to each worker once. A lone task runs here."""
    if len(tasks) == 1 or not worker_count():
        yield from map(work, tasks)
    elif client := dask_client():
        # The scheduler keeps a task's arguments, so it can rerun what a lost worker held.
        # Scattered data would die with the worker.
        common = client.submit(Parcel(work).itself, pure=False)
        futures = [client.submit(Parcel(task).pass_to, common, pure=False) for task in tasks]
        while futures:
            yield futures.pop(0).result()
    else:
        yield from Parallel(return_as="generator")(map(delayed(work), tasks))


class Parcel[Task]:
    """A value that Dask must not search for keys and futures, or rebuild."""

    def __init__(self, content: Task) -> None:
        self.content = content

    def itself(self) -> Parcel[Task]:
        return self

    def pass_to[Result](self, work: Parcel[Callable[[Task], Result]]) -> Result:
        return work.content(self.content)
