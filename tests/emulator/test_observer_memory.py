"""Observers hold no more late in a run than early, by a count of the entries that they reach."""

import gc
from collections import deque
from functools import partial
from random import Random
from types import MethodType

from emulator.observers.distribution import Distribution
from emulator.run import run
from emulator.scenario import load

SCENARIO = """
duration = 200
measure.from = 5
nodes = { count = 6, join_over = 1, metrics.cpu.wave = { low = 20, high = 70, every = 10 } }
overlay.tree.standing = [{ name = "busy", expr = "avg(cpu)", above = 50 }]
events = [
  { at = 5, every = 4, do = "put" },
  { at = 6, every = 1, do = "get" },
  { at = 6, every = 1, do = "find", where = "cpu > 40" },
  { at = 6, every = 2, do = "aggregate" },
  { at = 6.05, every = 10, do = "kill", count = 1 },
  { at = 9, every = 10, do = "restart", count = 1 },
]
"""
TABLES = (dict, list, set, deque)


def entries_held(fleet):
    """In the journal, and in whatever of the observers and workloads listens to the fleet."""
    entries, seen, frontier = 0, set(), [fleet.engine.journal, fleet.on_change, fleet.on_down]
    while frontier:
        each = frontier.pop()
        module = type(each).__module__.removeprefix("emulator.").partition(".")[0]
        ours = module in ("journal", "observers", "workloads")
        leads_on = ours or isinstance(each, (*TABLES, tuple, partial, MethodType))
        if leads_on and id(each) not in seen and not isinstance(each, Distribution):
            seen.add(id(each))
            entries += len(each) if isinstance(each, TABLES) else 1
            frontier += gc.get_referents(each)
    return entries


def test_observers_hold_no_more_as_the_run_goes_on(tmp_path):
    (tmp_path / "long.toml").write_text(SCENARIO)
    fleets, held = [], {}

    def count(virtual_s):
        if virtual_s in (120, 180):  # at one phase of every cycle, and past the longest memory
            held[virtual_s] = entries_held(fleets[0])

    run(load(tmp_path / "long.toml"), tmp_path, count, on_fleet=fleets.append)
    assert 300 < held[180] < 1.02 * held[120]


def test_a_distribution_has_a_fixed_number_of_bins_a_decade():
    distribution, random = Distribution(), Random(1)
    for _ in range(20_000):
        distribution.add(random.uniform(1, 1.1))
    assert len(distribution._weights) == 101
