"""What is timed of the emulator's studies: lookups, harsh networks, fault checks and reports."""

from functools import partial

from benchmarks.interfaces.features import Bench, Calls, Feature
from emulator.report import write_report
from emulator.run import run
from emulator.scenario import load

BARE = """duration = "40s"
nodes = {{ count = {size}, join_over = "10s" }}
churn = {{ replace = true, uptime = {{ exponential = "600s" }} }}
events = [{event}]
[overlay]
builtin = false
services.{module} = {{ module = "emulator.protocols.{module}", class = "{name}" }}
"""
LOOKUPS = '{ name = "lookup", at = "25s", over = "10s", do = "lookup", count = 100 }'
CRASH = '{ name = "crash", at = "20s", do = "kill", fraction = 0.1 }'
HARSH = """duration = "30s"
nodes = {{ count = {size}, join_over = "5s" }}
network = {{ loss = 0.02 }}
events = [
  {{ name = "mix", at = "12s", over = "10s", do = "mix", count = 50 }},
  {{ name = "crash", at = "15s", do = "kill", fraction = 0.2 }},
]
"""


def reference_overlay(name: str, event: str, b: Bench, size: int) -> Calls:
    text = BARE.format(size=size, event=event, module=name.lower(), name=name)
    file = str(b.file("scenario.toml", text))
    return Calls(["run", file], python=lambda: run(load(file)))


def mixed_writes(b: Bench, size: int) -> Calls:
    file = _harsh(b, size)
    return Calls(["run", file], python=lambda: run(load(file)))


def fuzz_replay(b: Bench, size: int) -> Calls:
    return Calls(["fuzz", "--replay", _harsh(b, size)])


def redraw(b: Bench, size: int) -> Calls:
    """The page alone, from the folder of a run."""
    run(load(_harsh(b, size)), out := b.folder / "out")
    return Calls(["report", out], python=partial(write_report, out))


def _harsh(b: Bench, size: int) -> str:
    return str(b.file("scenario.toml", HARSH.format(size=size)))


FEATURES = [
    Feature(name, prepare, 10, "nodes", needs_fleet=False)
    for name, prepare in {
        "lookups": partial(reference_overlay, "Kademlia", LOOKUPS),
        "chord": partial(reference_overlay, "Chord", LOOKUPS),
        "swim": partial(reference_overlay, "Swim", CRASH),
        "mix": mixed_writes,
        "fuzz": fuzz_replay,
        "redraw": redraw,
    }.items()
]
