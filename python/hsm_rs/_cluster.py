"""Sharing work with the active Dask client or joblib backend, if there is one."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

Result = TypeVar("Result")


def _client() -> Any:
    """Return the user's Dask client. Work that is already on a worker stays there."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.default_client()
        except ValueError:
            return None
    return None


def worker_count() -> int:
    """Return how many tasks can run in other processes at once; 0 means that work stays here."""
    if (client := _client()) is not None:
        return max(sum(client.nthreads().values()), 1)
    backend, n_jobs = get_active_backend()
    if n_jobs is None or backend.nesting_level or getattr(backend, "uses_threads", False):
        return 0
    count = effective_n_jobs(None)
    return count if count > 1 else 0


def shards(count: int, largest: int | None = None) -> list[slice]:
    """Cut `count` items into a run for each worker, or into more if that exceeds `largest`."""
    parts = worker_count()
    if parts and largest:
        parts = max(parts, -(-count // largest))
    parts = max(min(parts, count), 1)
    return [slice(*ends) for ends in pairwise(i * count // parts for i in range(parts + 1))]


def map_shards(
    work: Callable[..., Result], tasks: Sequence[tuple[Any, ...]], *shared: Any
) -> Iterator[Result]:
    """Yield `work(*shared, *task)` in order. A lone task runs here."""
    if len(tasks) == 1 or not worker_count():
        yield from (work(*shared, *task) for task in tasks)
    elif (client := _client()) is None:
        yield from Parallel(return_as="generator")(delayed(work)(*shared, *task) for task in tasks)
    else:
        # The scheduler keeps a task's arguments, so it can rerun what a lost worker held.
        # Scattered data would die with the worker.
        common = client.submit(_Parcel(shared).open, pure=False)
        futures = [client.submit(_Parcel(task).call, work, common, pure=False) for task in tasks]
        while futures:
            yield futures.pop(0).result()


class _Parcel:
    """Arguments that Dask must not search for keys and futures, or rebuild."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments

    def open(self) -> "_Parcel":
        return self

    def call(self, work: Callable[..., Result], common: "_Parcel") -> Result:
        return work(*common.arguments, *self.arguments)
