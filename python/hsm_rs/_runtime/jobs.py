"""Progress bars, and the handles on which calls into the core run."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from hsm_rs._core import Job
from hsm_rs._runtime.memory import require_memory
from hsm_rs._runtime.threads import thread_count


def progress_bar(
    label: str, verbose: int, iterable: Iterable[object] | None = None, total: int | None = None
) -> tqdm:
    """Return a bar on stderr that shows only if `verbose`, and only on a terminal."""
    return tqdm(iterable, label, total, leave=False, disable=None if verbose else True)


def job(n_jobs: int | None) -> Job:
    return Job(thread_count(n_jobs), require_memory)


@contextmanager
def reporting_job(n_jobs: int | None, label: str, verbose: int) -> Iterator[Job]:
    """Yield a handle whose calls show a progress bar if `verbose`."""
    if not verbose:
        yield job(n_jobs)
        return
    with progress_bar(label, verbose) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield Job(thread_count(n_jobs), require_memory, report)
