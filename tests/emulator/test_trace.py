import json
from collections import Counter

import pytest
from click.testing import CliRunner

from overlay.cli import main

SCENARIO = """
duration = 8
nodes = { count = 6, join_over = 1, queue = 8, bandwidth.up = "1Mbit/s" }
network.loss = 0.02
overlay.roster = false
events = [
  { at = 3, do = "put", bytes = 2500 },
  { at = 5, do = "kill", where = 'name == "node-5"' },
  { at = 6, do = "partition", where = 'name == "node-4"' },
]
"""


@pytest.fixture
def overlay_run(tmp_path):
    (tmp_path / "small.toml").write_text(SCENARIO, "utf-8")
    return lambda *more: CliRunner().invoke(
        main, ["run", str(tmp_path / "small.toml"), "--json", *more], catch_exceptions=False
    )


@pytest.fixture
def traced(overlay_run, tmp_path):
    def traced(*options):
        file = tmp_path / "new" / "trace.jsonl"
        result = json.loads(overlay_run("--trace", str(file), *options).stdout)
        return result, [json.loads(line) for line in file.read_bytes().splitlines()]

    return traced


def test_a_trace_accounts_for_every_datagram(traced):
    result, lines = traced()
    sent = [line for line in lines if line["event"] == "sent" and "fragments" not in line]
    assert len(sent) == result["datagrams"]
    assert sum(line["bytes"] for line in sent) == result["bytes"]
    times = [line["time_s"] for line in lines]
    assert times == sorted(times)
    causes = {line["cause"] for line in lines if line["event"] == "dropped"}
    assert causes == {"loss", "partition", "host_down", "up_queue"}
    events = Counter(line["event"] for line in lines if "fragments" not in line)
    assert 0 <= events["sent"] - events["received"] - events["dropped"] < 20  # still on their way


def test_a_trace_changes_no_run(overlay_run, traced):
    unlimited = "--set", "nodes.bandwidth={}"
    plain = json.loads(overlay_run(*unlimited).stdout)
    result, _ = traced(*unlimited)
    assert (result["digest"], result["events"]) == (plain["digest"], plain["events"])


def test_contacts_are_named_and_fragments_put_together(traced):
    _, lines = traced("--trace-kinds", "core.Nodes,dht.Write")
    assert {line["kind"] for line in lines} == {"core.Nodes", "dht.Write"}
    assert any("node-1" in line["fields"].get("entries", ()) for line in lines)
    whole = [line for line in lines if line["kind"] == "dht.Write"]
    assert {line["event"] for line in whole} == {"sent", "received"}
    assert all(line["fragments"] == 3 and line["bytes"] > 2500 for line in whole)


def test_the_trees_summaries_are_decoded(traced):
    _, lines = traced("--trace-kinds=tree.Report")
    summaries = [each for line in lines for each in line["fields"]["summaries"].values()]
    assert any(isinstance(each, list) for each in summaries)


@pytest.mark.parametrize("choice", ["--trace-nodes=node-2", '--trace-where=name == "node-2"'])
def test_hosts_and_times_are_chosen(traced, choice):
    _, lines = traced(choice, "--trace-from", "5s", "--trace-to", "7")
    assert all(5 <= line["time_s"] < 7 for line in lines)
    assert {line["from"] for line in lines if line["event"] == "sent"} == {"node-2"}
    assert {line["to"] for line in lines if line["event"] == "received"} == {"node-2"}
    assert all("node-2" in (line["from"], line["to"]) for line in lines)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--trace-nodes=node2", "did you mean 'node-2'"),
        ("--trace-where=nme == 1", "did you mean 'name'"),
        ("--trace-kinds=dht.Writ", "did you mean 'dht.Write'"),
        ("--trace-from=1m", "the run's end"),
        ("--trace=--json", "say where to write"),
        ("--trace-to=soon", "not a duration"),
    ],
)
def test_a_bad_choice_leaves_an_earlier_trace_alone(overlay_run, tmp_path, option, message):
    (file := tmp_path / "trace.jsonl").write_text("kept")
    outcome = overlay_run("--trace", str(file), option)
    assert (outcome.exit_code, file.read_text()) == (2, "kept")
    assert message in outcome.stderr
