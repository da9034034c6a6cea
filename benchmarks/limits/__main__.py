"""Tries the limits of docs/reference/limits.md: `python -m benchmarks.limits [WORD]...`.

Each trial runs at its limit, which must be accepted, and past it, which must be refused quickly
with an InputError, or be curbed as the page says. Every attempt has a process of its own, under a
cap on memory and time. Words choose the trials whose names hold one. Exits 1 if any trial fails.
"""

import contextlib
import multiprocessing
import resource
import sys
import time
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

from benchmarks.limits import SECTIONS
from benchmarks.limits.kit import Curbed, Trial
from overlay.core.errors import InputError

MEMORY_BYTES_MAX = 2 << 30
CPU_S_MAX = 60
WALL_S_MAX = 600
REFUSAL_CPU_S_MAX = 3
"""With the time taken to make the input."""
MESSAGE_CHARACTERS_MAX = 400


class Ending(NamedTuple):
    kind: str
    message: str = ""
    cpu_s: float = 0
    peak_mib: int = 0

    def __str__(self) -> str:
        return f"{self.kind} in {self.cpu_s:.2f} s, {self.peak_mib} MiB"


def attempt(trial: Trial, size: int) -> Ending:
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        child = context.Process(target=_under_caps, args=(trial, size, writer))
        child.start()
        writer.close()
        try:
            return reader.recv() if reader.poll(WALL_S_MAX) else Ending("hung")
        except EOFError:
            return Ending("killed at a cap")
        finally:
            child.kill()
            child.join()


def _under_caps(trial: Trial, size: int, writer: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES_MAX, MEMORY_BYTES_MAX))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S_MAX, CPU_S_MAX))
    try:
        trial.use(size)
        kind, message = "accepted", ""
    except* InputError as group:
        kind, message = "refused", str(_first(group))
    except* Curbed as group:
        kind, message = "curbed", str(_first(group))
    except* Exception as group:
        kind, message = "crashed", repr(_first(group))
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    writer.send(Ending(kind, message, time.process_time(), peak_mib))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _is_stopped(past: Ending, trial: Trial) -> bool:
    quickly = trial.gradual or past.cpu_s <= REFUSAL_CPU_S_MAX
    stopped = past.kind == "curbed" or (past.kind == "refused" and quickly)
    return stopped and len(past.message) <= MESSAGE_CHARACTERS_MAX


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
def main(words: tuple[str, ...]) -> None:
    named = {
        f"{section}: {row}: {trial.unit}": trial
        for section, rows in SECTIONS.items()
        for row, trials in rows.items()
        for trial in trials
    }
    chosen = [name for name in named if not words or any(word in name for word in words)]
    if not chosen:
        raise click.UsageError(f"no trial's name holds that; try one of: {', '.join(SECTIONS)}")
    failures = 0
    for name in chosen:
        trial = named[name]
        at, past = attempt(trial, trial.limit), attempt(trial, trial.limit + trial.beyond)
        held = at.kind == "accepted" and _is_stopped(past, trial)
        failures += not held
        click.echo(f"{'ok' if held else 'FAILED'}: {name}, {trial.limit:,}: {at}; {past}")
        for message in filter(None, (at.message, past.message)):
            click.echo(f"    {message[:MESSAGE_CHARACTERS_MAX].splitlines()[0]}")
    click.echo(f"{len(chosen) - failures} of {len(chosen)} limits held.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
