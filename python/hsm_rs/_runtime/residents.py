"""Shards that stay on a Dask cluster's workers from one round of work to the next.

They are sent straight to the workers, so the scheduler holds none of them and cannot replace one.
If a worker is lost, its shards are sent again from here.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING

from hsm_rs._runtime.cluster import Parcel

if TYPE_CHECKING:
    from distributed import Client, Future


#: How often one shard is sent, in one round, before the cluster is given up.
_ATTEMPTS = 4
_POLL_SECONDS = 1.0


def _apply[Result, Shard](
    work: Parcel[Callable[..., Result]], shard: Parcel[Shard], own: Parcel[tuple]
) -> Result:
    return work.content(shard.content, *own.content)


class Residents[Shard]:
    """`shards` should be views, which take no memory until they are pickled."""

    def __init__(self, client: Client, shards: Sequence[Shard]) -> None:
        self.client = client
        self.shards = shards
        self.kept: dict[int, Future] = {}

    def _send_missing(self) -> None:
        self.kept = {i: kept for i, kept in self.kept.items() if kept.status == "finished"}
        if len(self.kept) == len(self.shards):
            return
        self.client.wait_for_workers(1, timeout=60)
        homes = self.client.who_has(list(self.kept.values())) if self.kept else {}
        self.kept = {i: kept for i, kept in self.kept.items() if homes.get(kept.key)}
        threads = self.client.nthreads()
        loads = {name: sum(name in home for home in homes.values()) for name in threads}
        for i in sorted(set(range(len(self.shards))) - set(self.kept)):
            worker = min(threads, key=lambda name: loads[name] / threads[name])
            loads[worker] += 1
            parcel = Parcel(self.shards[i])
            self.kept[i] = self.client.scatter(parcel, workers=[worker], direct=True, hash=False)

    def _result(self, index: int, future: Future) -> object:
        """Wait for it, unless its shard is lost: the task would then never run."""
        while True:
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                if self.kept[index].status != "finished":
                    raise CancelledError from None
            except Exception as error:
                if future.status == "error":
                    raise
                raise CancelledError from error  # Dask reports a loss by errors of several types

    def map[Result](
        self, work: Callable[..., Result], arguments: Sequence[tuple]
    ) -> Iterator[Result]:
        """Yield `work(shard, *own)` in order, for each shard and its own arguments."""
        from distributed import KilledWorker

        done = 0
        failures = 0
        while done < len(self.shards):
            try:
                self._send_missing()
                common = self.client.submit(Parcel(work).itself, pure=False)
                futures = [
                    self.client.submit(_apply, common, self.kept[i], Parcel(own), pure=False)
                    for i, own in enumerate(arguments)
                    if i >= done
                ]
                while futures:
                    yield self._result(done, futures.pop(0))  # type: ignore[misc]
                    done += 1
                    failures = 0
            except (CancelledError, KilledWorker, OSError) as error:
                failures += 1
                if failures == _ATTEMPTS:
                    raise OSError(
                        "The cluster keeps losing its workers. Give them more memory."
                    ) from error
                time.sleep(_POLL_SECONDS)  # for the scheduler to notice the loss
