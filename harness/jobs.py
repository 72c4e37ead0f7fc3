"""Running jobs: from the cache where possible, and otherwise here or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness.cache import code_digest, keep, recall
from harness.inputs import InputError
from workloads.progress import progress

_CONNECT_S, _WORKERS_S = 10, 60


class Job(Protocol):
    @property
    def key(self) -> str:
        """A digest of everything that the result depends on."""

    @property
    def title(self) -> str: ...

    def __call__(self) -> bytes: ...


@dataclass
class Runner:
    """Runs each job once. A result is cached as soon as it arrives, so a killed run resumes."""

    scheduler: str | None = None
    failures: dict[str, tuple[str, str]] = field(default_factory=dict)  # by key: the job's title and the cause
    _results: dict[str, bytes] = field(default_factory=dict)

    def __contains__(self, key: str) -> bool:
        """Whether this run has had that result."""
        return key in self._results

    def run(self, jobs: Iterable[Job], doing: str) -> dict[str, bytes]:
        """The results by key, without those that failed."""
        unique = {job.key: job for job in jobs}
        self._results |= {key: kept for key in unique if key not in self and (kept := recall(key)) is not None}
        waiting = [job for key, job in unique.items() if key not in self and key not in self.failures]
        with progress(doing, len(unique), len(unique) - len(waiting), quiet=not waiting) as bar:
            for index, outcome in outcomes_of(waiting, self.scheduler):
                job = waiting[index]
                if isinstance(outcome, Exception):
                    self.failures[job.key] = (
                        job.title,
                        str(outcome) if isinstance(outcome, ValueError) else repr(outcome),
                    )
                else:
                    keep(job.key, outcome)
                    self._results[job.key] = outcome
                bar.advance()
        return {key: self._results[key] for key in unique if key in self}


def outcomes_of[T](calls: Sequence[Callable[[], T]], scheduler: str | None) -> Iterator[tuple[int, T | Exception]]:
    """Each call's position, with its result or its error, in the order that they finish."""
    if scheduler and calls:
        yield from _on_cluster(calls, scheduler)
    else:
        yield from enumerate(map(_attempt, calls))


def _attempt[T](call: Callable[[], T]) -> T | Exception:
    try:
        return call()
    except Exception as error:  # one job's failure must not lose the others
        return error


def _same_code[T](expected: str, call: Callable[[], T]) -> T:
    if code_digest() != expected:
        raise InputError("a worker has another version of orbitbench; install the same one on all")
    return call()


def _on_cluster[T](calls: Sequence[Callable[[], T]], scheduler: str) -> Iterator[tuple[int, T | Exception]]:
    try:
        import distributed
    except ImportError:
        raise InputError('a cluster needs Dask: run `pip install ".[cluster]"` in the orbitbench folder') from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: no Dask scheduler answers there: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, _WORKERS_S)
        except TimeoutError:
            raise InputError(f"{scheduler}: no worker joined in {_WORKERS_S} s") from None
        # Dask hands a dead worker's jobs to another.
        futures = client.map(_same_code, [code_digest()] * len(calls), calls, pure=False)
        positions = {future.key: index for index, future in enumerate(futures)}
        for future, result in distributed.as_completed(
            futures, loop=client.loop, with_results=True, raise_errors=False
        ):
            yield positions[future.key], result[1] if future.status == "error" else result
