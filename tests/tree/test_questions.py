"""Questions as users put them: by command, HTTP and Python on real nodes, and in scenarios."""

import json
import signal
import subprocess

import pytest
import trio

from emulator.observers.answers import _Truth
from overlay.core.errors import InputError
from overlay.tree.functions.selection import Question
from tests.cli.test_commands import document, run
from tests.host.test_monitoring import scrape
from tests.support.hosts import OVERLAY, node_process, open_fleet, until

QUICK = {"http": "127.0.0.1:0", "overlay": {"tree": {"period": "100ms"}}}


def answered(fleet, name):
    trees = [agent.local.tree for agent in fleet.agents]
    return all(name in tree.standing.running for tree in trees) and all(
        (answer := tree.answer(name)) and answer.complete and answer.nodes == len(trees)
        for tree in trees
    )


async def test_a_standing_query_is_exported_and_survives_a_crash_of_every_node(tmp_path):
    async with open_fleet(tmp_path, 2, **QUICK) as fleet:
        for gpus, agent in enumerate(fleet.agents, 1):
            await agent.handle.set_attributes({"gpus": gpus, "site": "lyon"})
        first, second = fleet.agents
        await document(first, "standing", "add", "big", "top(1, gpus)", "--by", "site")
        await document(first, "standing", "add", "gone", "stddev(gpus)")
        await document(second, "standing", "remove", "gone")
        await document(second, "standing", "list")
        assert (await run(second, "standing", "remove", "gone")).exit_code == 1
        await until(lambda: answered(fleet, "big") and len(first.local.tree.standing.running) == 1)
        for agent in (first, second):
            await fleet.crash(agent)
        first = await fleet.start("n0", **QUICK)
        await fleet.start("n1", **QUICK)
        await until(lambda: answered(fleet, "big"))

        answer = await document(first, "aggregate", "top(1,gpus)", "--by", "site")
        assert answer["standing"] and answer["value"] == {"lyon": [{"name": "n1", "value": 2}]}
        assert ["lyon", "n1", "2"] in map(
            str.split, (await run(first, "aggregate", "big")).stdout.splitlines()
        )
        listing = (await run(first, "standing", "list")).stdout
        assert "big" in listing and "gone" not in listing
        series = "overlay_fleet_aggregate", "top(1, gpus) by site", "lyon", "n1", "big"
        assert (await scrape(first))[series] == 2
        await first.handle.unregister("big")
        assert not [key for key in await scrape(first) if "big" in key]


async def test_empty_answers_and_refusals(tmp_path):
    async with open_fleet(tmp_path, 1, **QUICK) as fleet:
        (agent,) = fleet.agents
        answer = await document(agent, "aggregate", "sum(gpus)")
        assert (answer["value"], answer["nodes"], answer["excluded"]) == (None, 0, 1)
        assert (
            "no host has a number for gpus" in (await run(agent, "aggregate", "sum(gpus)")).stdout
        )
        for arguments, advice in {
            ("aggregate", "stdev(x)", "--watch"): "try stddev",
            ("aggregate", ".outline"): "not an aggregate",
            ("standing", "add", "a/b", "count()"): "cannot name",
            ("standing", "add", "a", "count()", "--where", "x = 1"): "write ==",
        }.items():
            result = await run(agent, *arguments)
            assert result.exit_code == 2 and advice in result.stderr, result.output


async def test_a_watch_follows_changes(tmp_path):
    async with open_fleet(tmp_path, 2, attributes={"gpus": 0}, **QUICK) as fleet:
        first, second = (agent.handle for agent in fleet.agents)
        await first.register("gpus", "max(gpus)")
        with trio.fail_after(30):
            async for answer in first.watch("gpus"):
                if answer.value == 3 and answer.standing:
                    break
                await second.set_attributes({"gpus": min(answer.value + 1, 3)})


def test_the_command_watches_until_interrupted_or_the_node_stops(tmp_path):
    with node_process(tmp_path, "n0") as node:
        command = [*OVERLAY, "aggregate", "count()", "--watch", "--json"]
        command += ["--state-dir", node.state_dir]
        for stop, status in (
            (lambda: watcher.send_signal(signal.SIGINT), 130),
            (node.terminate, 3),
        ):
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
                values = [json.loads(watcher.stdout.readline())["value"] for _ in range(2)]
                stop()
                assert (values, watcher.wait(30)) == ([1, 1], status)
        assert "Traceback" not in node.log


SCENARIO = """
duration = "20s"
nodes.count = 20
nodes.join_over = "2s"
nodes.attributes = { x.uniform = [-9, 9], r.choice = [1, 2] }
overlay.tree.standing = [{ name = "spread", expr = "stddev(x)" }]
"""


def test_the_aggregate_event_checks_every_function_against_the_truth(emulate):
    calls = ["count()", "sum(x)", "avg(x)", "max(x)", "stddev(x)", "quantile(0.3, x)", "top(2, x)"]
    event = '[[events]]\ndo = "aggregate"\nat = {}\nexpr = "{}"\nwhere = "x < 7"\nby = "r"\n'
    text = "".join(event.format(10 + turn, call) for turn, call in enumerate(calls))
    result, _ = emulate(f'{SCENARIO}{text}who = "root"')
    for figures in result["events"].values():
        assert [figures[key] for key in ("recall", "complete", "checked", "wrong")] == [1, 1, 1, 0]
        assert 1 < figures["workload"] < 20 and figures["latency_s"]["max"] < 1.5
    with pytest.raises(InputError, match=r"events\.aggregate: unknown function"):
        emulate(SCENARIO + event.format(10, "frob(x)"))


@pytest.mark.parametrize("seed", [3, 6, 11])
def test_echoes_count_nobody_twice_while_zones_close(emulate, seed):
    result, _ = emulate(f"""
        seed = {seed}
        duration = "28s"
        nodes = {{ count = 30, join_over = "3s" }}
        events = [
            {{ do = "kill", at = 19, fraction = 0.3 }},
            {{ do = "aggregate", at = 19, over = 4, count = 60 }},
        ]""")
    figures = result["events"]["aggregate"]
    assert (figures["checked"], figures["wrong"]) == (60, 0)


@pytest.mark.parametrize(("expr", "right"), [("sum(x)", 60), ("quantile(0.5, x)", 20.1)])
def test_the_judge_notices_a_wrong_value(expr, right):
    truth = _Truth(Question(expr))
    says = [truth.say({"name": str(x), "x": x}) for x in (10, 20, 30)]
    assert truth.agrees(right, says)
    assert not any(truth.agrees(wrong, says) for wrong in (right * 1.01, None, 0))
