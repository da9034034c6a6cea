"""The last release's scenarios, settings, policies, models and results, on this code."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
import tomlkit

from emulator.run import run
from emulator.scenario import load
from overlay.host.policy.local import describe_conflicts, read_policies
from overlay.host.settings import load_settings
from tests.support.release import CHECKOUT, at_home, example, examples

NODES_MAX = 24
SCENARIOS = [
    *("accuracy", "alerts", "binary-tree", "chain", "churn", "consistency", "echo", "fan-out"),
    *("faults", "get-latency", "gossip", "hotspot", "inventory", "range-queries", "recall"),
    *("search", "shapes-churn", "shapes-faults", "storage"),
]


def overlay(source, folder, *arguments):
    command = [*at_home(folder, source), sys.executable, "-m", "overlay", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def scaled_down(path):
    """The scenario must also load at its full size."""
    load(str(path))
    count = tomllib.loads(path.read_text())["nodes"].get("count", 0)
    return [f"nodes.count={NODES_MAX}"] if count > NODES_MAX else []


def test_no_scenario_is_left_out(release):
    assert sorted(path.stem for path in release.glob("scenarios/*.toml")) == sorted(SCENARIOS)


@pytest.mark.parametrize("name", [*(f"scenarios/{each}" for each in SCENARIOS), "examples/highest"])
def test_a_scenario_meets_its_expectations(release, name):
    path = release / f"{name}.toml"
    result = run(load(str(path), overrides=scaled_down(path)))
    assert {name: each for name, each in result["expect"].items() if not each["met"]} == {}


def test_the_scenarios_in_the_manual_load(release, tmp_path):
    whole, *parts = examples(release, "scenarios.md", "toml")
    (tmp_path / "hosts.csv").write_text("name,uplink,net_gbit\na,1Gbit/s,25\nb,,10\n")
    (tmp_path / "uptime.csv").write_text("node,up_s,down_s\nnode-0,0,200000\nnode-1,0,190000\n")
    two = {"count": 2, "attributes": {"cores": {"choice": [4]}}}
    for part in ["", *parts]:
        scenario, changes = tomllib.loads(whole), tomllib.loads(part)
        if "inventory" not in part:
            changes["nodes"] = two | changes.get("nodes", {})
        (tmp_path / "scenario.toml").write_text(tomlkit.dumps(scenario | changes))
        assert load(str(tmp_path / "scenario.toml")).events


def test_the_policies_in_the_manual_are_consistent(release, tmp_path):
    for text in examples(release, "policies.md", "toml"):
        (tmp_path / "policy.toml").write_text(tomlkit.dumps({"name": "p"} | tomllib.loads(text)))
        assert describe_conflicts(read_policies([tmp_path / "policy.toml"])) == []


@pytest.mark.parametrize(
    "page",
    ["aggregation", "dht", "discovery", "expressions", "http", "rollout", "settings", "tree"],
)
def test_the_settings_in_the_manual_load(release, tmp_path, page):
    (tmp_path / "tree.csv").write_text(example(release, "tree.md", "csv", "parent"))
    for text in examples(release, f"{page}.md", "toml"):
        (tmp_path / "node.toml").write_text(f'name = "mine"\n{text}')
        assert load_settings(tmp_path / "node.toml", {}, {}).name == "mine"


def test_the_models_are_solved(release):
    commands = re.findall(r"(?m)^overlay (.*)", example(release, "solve.md", "sh", "overlay solve"))
    assert len(commands) == 3
    for command in commands:
        answer = overlay(CHECKOUT, release / "examples/solve", *command.split(), "--json")
        assert json.loads(answer)["status"] == "optimal"


def test_a_run_and_a_sweep_of_the_release_open(release, tmp_path):
    new = ("scenario", "new", "crash.toml", "--nodes", "9", "--duration", "60s", "--kill", "0.33")
    sweep = ("sweep", "crash.toml", "--vary", "overlay.tree.fan_out=2,8", "--jobs", "1")
    overlay(release, tmp_path, *new)
    overlay(release, tmp_path, "run", "crash.toml", "--out", "run")
    overlay(release, tmp_path, *sweep, "--out", "sweep")
    one_run, *_ = tmp_path.glob("sweep/runs/*/*/*/")
    for folder in (tmp_path / "run", tmp_path / "sweep", one_run):
        (folder / "report.html").unlink(missing_ok=True)
        overlay(CHECKOUT, tmp_path, "report", folder)
        assert "crash" in (folder / "report.html").read_text()

    resumed = json.loads(overlay(CHECKOUT, tmp_path, *sweep, "--out", "sweep", "--json"))
    assert [each["result"]["format"] for each in resumed["runs"]] == [2, 2]
