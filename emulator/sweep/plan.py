"""Checks a sweep in full, and then does those of its runs that are not yet in its folder.

A run's files lie under the fingerprints of the code and of its scenario. So there is no journal to
keep true: a whole result.json in the right place is a run that is done, and nothing else is.
"""

import fcntl
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from emulator.fingerprint import code_fingerprint, fingerprint
from emulator.grid import Job, run_grid
from emulator.run import Result
from emulator.scenario import Scenario, load
from emulator.sweep.axes import Axis, Cell, cells
from emulator.sweep.files import FILES, write_files
from emulator.sweep.outcome import Outcome, Run
from overlay.core.errors import InputError, OverlayError

RUNS_MAX = 100_000


class Sweep:
    def __init__(
        self,
        source: str,
        axes: Sequence[Axis],
        seeds: int = 1,
        overrides: Sequence[str] = (),
        out: Path | None = None,
    ) -> None:
        """Load every cell, or raise InputError. Seeds count up from the scenario's own."""
        grid = cells(axes)
        if not 1 <= seeds <= RUNS_MAX // len(grid):
            limit = f"a sweep has {RUNS_MAX:,} runs at most"
            raise InputError(f"--seeds: give from 1 to {RUNS_MAX // len(grid):,}, as {limit}")
        varied = {axis.key for axis in axes}
        overrides = [each for each in overrides if each.partition("=")[0].strip() not in varied]
        self._seeds = seeds
        self.warnings: dict[str, None] = {}
        self._source, self._axes, self._overrides, self._out = source, axes, overrides, out
        self._plan: list[tuple[Cell, Job]] = []
        jobs: dict[tuple[str, int], Job] = {}  # cells that mean the same share their runs
        code = code_fingerprint()
        for cell in grid:
            scenario = self._load(cell)
            self._name, mark = scenario.name, fingerprint(scenario)
            self.warnings |= dict.fromkeys(scenario.warnings())
            for seed in range(scenario.seed, scenario.seed + seeds):
                folder = out / "runs" / code / mark / f"seed-{seed}" if out else None
                job = Job(source, (*overrides, *cell.overrides), seed, folder, mark)
                self._plan.append((cell, jobs.setdefault((mark, seed), job)))
        self._results = {job: result for job in jobs.values() if (result := _stored(job))}
        self.reused = len(self._results)
        # Seed by seed, so that a cell that cannot run shows early.
        self.waiting = sorted(
            (job for job in jobs.values() if job not in self._results), key=lambda job: job.seed
        )

    def conduct(
        self, executor: Executor, progress: Callable[[int], object] = lambda _: None
    ) -> Outcome:
        """Do the waiting runs, and write the files. `progress` is told how many have ended."""
        errors: dict[Job, str] = {}
        with _reserved(self._out), closing(run_grid(self.waiting, executor)) as endings:
            for count, (job, future) in enumerate(endings, 1):
                if error := _failure(future):
                    errors[job] = error
                else:
                    self._results[job] = future.result()
                progress(count)
            runs = [
                Run(cell, job.seed, self._results.get(job), errors.get(job), job.out)
                for cell, job in self._plan
            ]
            outcome = Outcome(self._name, self._axes, self._overrides, runs, self._source)
            if self._out:
                write_files(outcome, self._out)
        return outcome

    def _load(self, cell: Cell) -> Scenario:
        try:
            return load(self._source, overrides=(*self._overrides, *cell.overrides))
        except InputError as error:
            message = str(error)
            for axis in self._axes:
                message = message.replace(f"{axis.key} (from --set)", f"{axis.key} (from --vary)")
            raise InputError(f"{message} (with {cell})" if self._axes else message) from None


def _stored(job: Job) -> Result | None:
    if job.out:
        with suppress(OSError, ValueError):  # absent, or cut short
            result = json.loads((job.out / "result.json").read_bytes())
            if isinstance(result, dict) and result.get("partial") is False:
                return result
    return None


def _failure(future: Future[Result]) -> str | None:
    if (error := future.exception()) is None:
        return "the run was interrupted" if future.result()["partial"] else None
    return str(error) if isinstance(error, OverlayError) else f"{type(error).__name__}: {error}"


@contextmanager
def _reserved(folder: Path | None) -> Iterator[None]:
    """Keep other sweeps out of the folder, and clear the summaries of the last one."""
    if folder is None:
        yield
        return
    try:
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        with (folder / "runs" / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{folder}: a sweep is running there; change --out") from None
            except OSError:
                pass  # some cluster file systems have no locks
            for name in FILES:
                (folder / name).unlink(missing_ok=True)
            yield
    except OSError as error:
        raise InputError(f"{error.filename or folder}: {error.strerror}; check --out") from None
