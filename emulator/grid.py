"""Many runs at once, on any `concurrent.futures` executor.

A worker gets only the name of a scenario and its overrides, and loads it itself. So a result is the
one that `overlay run` gives, whichever process computed it. Each run has a new process: its peak
memory is its own, and its death harms no other run.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
)
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread
from typing import NamedTuple, ParamSpec, TypeVar, cast

from emulator.engine.forks import usable_cores
from emulator.fingerprint import fingerprint
from emulator.mpi import has_peers, world
from emulator.run import Result, run
from emulator.scenario import load
from overlay.core.errors import OverlayError

P = ParamSpec("P")
T = TypeVar("T")

JOBS_MAX = 1024
MPI_POLL_S = 0.02


class Job(NamedTuple):
    scenario: str
    overrides: tuple[str, ...]
    seed: int
    out: Path | None = None
    fingerprint: str | None = None
    """If given, the run is refused when its input no longer has this fingerprint."""


def run_grid(
    jobs: Iterable[Job], executor: Executor
) -> Generator[tuple[Job, Future[Result]], None, None]:
    """Yield each job as it ends. Its future holds the result, or the error that it alone met."""
    task = _run_job if isinstance(executor, _ProcessEach) else _run_job_apart
    pending: dict[Future[Result], Job] = {}
    try:
        for job in jobs:
            pending[executor.submit(task, job)] = job
        for future in as_completed(pending):
            yield pending[future], future
    finally:
        for future in pending:
            future.cancel()


@contextmanager
def local_cores(workers: int | None = None) -> Iterator[Executor]:
    """A process a core. Leaving the block, for any reason, ends those that still run."""
    executor = _ProcessEach(workers or usable_cores())
    try:
        yield executor
    finally:
        executor.abandon()


@contextmanager
def all_cores(workers: int | None = None) -> Iterator[Executor | None]:
    """The local cores; or under `mpiexec`, the other ranks, which serve and are then given None."""
    if not has_peers():
        with local_cores(workers) as executor:
            yield executor
        return
    world()  # says what is wrong, if MPI cannot be used
    from mpi4py.futures import MPICommExecutor

    usual = signal.signal(signal.SIGINT, signal.SIG_DFL)  # else each rank would wait for the others
    try:
        with MPICommExecutor(backoff=MPI_POLL_S) as ranks:
            yield cast(Executor | None, ranks)
    finally:
        signal.signal(signal.SIGINT, usual)


class _ProcessEach(ThreadPoolExecutor):
    """Each thread waits for a pool of one process, as a death breaks the whole of a pool."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers)
        # A child of the small fork server inherits neither our threads nor our peak memory.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__])
        self._lifeline, self._holding = self._context.Pipe(duplex=False)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(self._call, partial(fn, *args, **kwargs))

    def abandon(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        self._holding.close()
        self.shutdown()
        self._lifeline.close()

    def _call(self, task: Callable[[], T]) -> T:
        with ProcessPoolExecutor(1, self._context, _hold_on, (self._lifeline,)) as pool:
            try:
                return pool.submit(task).result()
            except BrokenExecutor:
                cause = "a run's process was killed, perhaps for lack of memory; run fewer at once"
                raise OverlayError(cause) from None


def _hold_on(lifeline: Connection) -> None:
    """Live only while the owner holds the other end, so that even `kill -9` leaves no orphan."""

    def exit_when_dropped() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the owner to act on
    Thread(target=exit_when_dropped, daemon=True).start()


def _run_job(job: Job) -> Result:
    scenario = load(job.scenario, job.seed, job.overrides)
    if job.fingerprint and fingerprint(scenario) != job.fingerprint:
        raise OverlayError(f"{job.scenario}, or a file that it names, has changed; start again")
    return run(scenario, job.out)


def _run_job_apart(job: Job) -> Result:
    with local_cores(1) as executor:
        return executor.submit(_run_job, job).result()
