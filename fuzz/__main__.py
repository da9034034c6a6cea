"""Runs one target under atheris. It goes on past a fault, and keeps one input for each."""

import os
import signal
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from random import Random

import atheris
import click

from fuzz.targets import TARGETS
from fuzz.words import Words

HANG_CPU_S = 3
INPUT_BYTES_MAX = 4096


class Hang(BaseException):
    """Not an Exception, so that no target can swallow it."""


class Campaign:
    def __init__(self, check, folder: Path, cpu_s: float, wall_s: float) -> None:
        self._check = check
        self._folder = folder
        self._until_s = time.process_time() + cpu_s
        self._deadline_s = time.monotonic() + wall_s
        self._executions = 0
        self._faults: set[str] = set()
        signal.signal(signal.SIGVTALRM, self._on_hang)

    def execute(self, data: bytes) -> None:
        self._executions += 1
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_CPU_S)
        try:
            self._check(data)
        except (Exception, Hang) as error:
            self._record(error, data)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if time.process_time() > self._until_s or time.monotonic() > self._deadline_s:
            print(f"{self._executions:,} executions, {len(self._faults)} faults", flush=True)
            os._exit(bool(self._faults))  # libFuzzer takes any other way out for a crash

    def _record(self, error: BaseException, data: bytes) -> None:
        last = traceback.extract_tb((error.__context__ or error).__traceback__)[-1]
        name = f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
        if name not in self._faults:
            self._faults.add(name)
            (self._folder / name).write_bytes(data)
            print(self._folder / name, *traceback.format_exception(error, limit=-6), sep="\n")

    def _on_hang(self, *_: object) -> None:
        raise Hang


def mutator(words: Words):
    def mutate(data: bytes, size_max: int, seed: int) -> bytes:
        if seed % 4 == 0:
            return atheris.Mutate(data, size_max)
        return words.mutate(data, Random(seed))[:size_max]

    return mutate


@click.command()
@click.argument("name", type=click.Choice(TARGETS))
@click.option("--cpu", "cpu_s", default=60.0, help="Seconds of CPU time.")
@click.option("--wall", "wall_s", default=3600.0, help="Seconds by the clock, if that is sooner.")
@click.option("--out", type=click.Path(path_type=Path), default="out/fuzz")
@click.option("--replay", type=click.File("rb"), help="Check this one input.")
def main(name: str, cpu_s: float, wall_s: float, out: Path, replay) -> None:
    if replay:
        import_module(f"fuzz.targets.{name}").check(replay.read())
        return
    with atheris.instrument_imports(include=["overlay", "emulator.scenario", "emulator.report"]):
        target = import_module(f"fuzz.targets.{name}")
    corpus = out / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = {}
    if hasattr(target, "WORDS"):
        options["custom_mutator"] = mutator(Words(target.SEEDS, target.WORDS))
    flags = [f"-max_len={INPUT_BYTES_MAX}", f"-artifact_prefix={corpus.parent}/", "-verbosity=0"]
    campaign = Campaign(target.check, corpus.parent, cpu_s, wall_s)
    atheris.Setup([sys.argv[0], str(corpus), *flags], campaign.execute, **options)
    atheris.Fuzz()


main()
