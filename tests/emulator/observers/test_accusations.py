"""A node is blamed for overlooking a host only if that host had long been within its reach."""

from dataclasses import replace

import pytest

from emulator.fleet import Fleet
from emulator.observers.reachability import Reachability
from emulator.playback.timeline import Timeline
from emulator.run import run
from emulator.scenario import load
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.discovery.query import Query
from overlay.tree.functions.answer import Answer

ASKING = """
duration = 50
nodes = { count = 5, join_over = 1 }
events = [
  { name = "early", at = 15, do = "find", where = "true" },
  { name = "find", at = 40, do = "find", where = "true" },
  { name = "sum", at = 40, do = "aggregate" },
]
"""


def test_a_host_is_steady_only_since_the_last_fault_between_the_two():
    fleet = Fleet()
    timeline = Timeline(fleet.engine)
    steady = Reachability(fleet, timeline).steady
    a, b, c, d = fleet.join(4)
    timeline.at(2 * SECOND + 1, 0, lambda: fleet.partition(c))
    timeline.at(2 * SECOND + 9, 0, fleet.heal)
    timeline.at(3 * SECOND, 0, lambda: fleet.restart(d))
    timeline.run_until(5 * SECOND)
    assert [steady(a, other, SECOND) for other in (b, c, d)] == [True, False, False]
    assert [steady(a, other, 3 * SECOND) for other in (b, c, d)] == [True, True, True]
    fleet.partition(b)
    assert not steady(a, b, 4 * SECOND)


@pytest.mark.parametrize("at_s, count", [(20, 0), (40, 1)])
def test_a_verdict_on_a_healthy_host_is_a_false_failure(tmp_path, at_s, count):
    def accuse(fleet):
        first, second = fleet.live
        first.node.endpoint.on_failed(second.node.endpoint.me)

    def plant(fleet):
        fleet.engine.call_at(at_s * SECOND, lambda: accuse(fleet))

    (path := tmp_path / "s.toml").write_text("duration = 41\nnodes = { count = 2, join_over = 1 }")
    assert run(load(path), on_fleet=plant)["membership"]["false_failures"] == count


def test_verdicts_on_the_dead_and_the_cut_off_are_true(emulate):
    result, _ = emulate("""
        duration = 70
        nodes = { count = 6, join_over = 1 }
        events = [
          { at = 35, do = "kill", count = 1 },
          { at = 45, do = "partition", fraction = 0.4 },
          { at = 60, do = "heal" },
        ]
    """)
    assert result["membership"]["false_failures"] == 0


def test_a_complete_answer_that_lacks_a_steady_host_is_counted(emulate, monkeypatch):
    def false_complete():
        return [event["false_complete"] for event in emulate(ASKING)[0]["events"].values()]

    def forgetful(operation, result, finish=Operation.finish):
        if isinstance(result, Answer):
            result = replace(result, nodes=result.nodes - 1)
        elif isinstance(operation, Query):
            result.hosts.pop()
        finish(operation, result)

    assert false_complete() == [0, 0, 0]
    monkeypatch.setattr(Operation, "finish", forgetful)
    assert false_complete() == [0, 1, 1]
