"""`overlay run --jobs`, and the forked ranks behind it."""

import json
import subprocess
import sys

import pytest

from emulator.playback.wiring import ranks_worth_having
from emulator.run import run
from emulator.scenario import load

SCENARIO = """
duration = 8
nodes = { count = 6, join_over = 1 }
events = [{ at = 5, do = "put" }, { at = 6, do = "kill", who = "root" }]
"""
SERVICE = """
import os

class Mishap:
    def __init__(self, node):
        if node.name == "node-4":
            {}
"""
WITH_SERVICE = SCENARIO + 'overlay.services.mishap = { file = "mishap.py", class = "Mishap" }'
LARGE_PARCELS = """
from emulator.engine.forks import forked

def trade(ranks):
    parcels = [bytes([ranks.number, to]) * 1_000_000 for to in range(4)]
    received = ranks.exchange("test", parcels)
    return ranks.gather(received == [bytes([by, ranks.number]) * 1_000_000 for by in range(4)])

with forked(4, trade) as ranks:
    assert trade(ranks) == [True] * 4
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def on_three(folder, text):
    (folder / "small.toml").write_text(text)
    return python("-m", "overlay", "run", folder / "small.toml", "--jobs", "3", "--json")


def test_the_digest_is_that_of_one_process(tmp_path):
    done = on_three(tmp_path, SCENARIO)
    assert json.loads(done.stdout)["digest"] == run(load(tmp_path / "small.toml"))["digest"]


def test_parcels_larger_than_a_pipe_block_nobody():
    assert python("-c", LARGE_PARCELS).returncode == 0


@pytest.mark.parametrize(
    "mishap,message", [("os._exit(9)", "has died"), ("1 / 0", "division by zero")]
)
def test_a_process_that_fails_ends_the_run(tmp_path, mishap, message):
    (tmp_path / "mishap.py").write_text(SERVICE.format(mishap))
    done = on_three(tmp_path, WITH_SERVICE)
    assert done.returncode in (1, 2) and message in done.stderr and not done.stdout


@pytest.mark.parametrize(
    "text,changes,ranks",
    [
        (SCENARIO, [], 1),
        (SCENARIO, ["nodes.count=1000"], 4),
        (SCENARIO, ["nodes.count=100000"], 8),
        (SCENARIO, ["nodes.count=1000", 'network.latency.uniform=["1ms","2ms"]'], 1),
        (WITH_SERVICE, ["nodes.count=1000"], 1),
    ],
)
def test_a_run_is_split_unasked_only_where_it_gains(tmp_path, text, changes, ranks):
    (tmp_path / "mishap.py").write_text(SERVICE.format("pass"))
    (tmp_path / "small.toml").write_text(text)
    assert ranks_worth_having(load(tmp_path / "small.toml", overrides=changes)) == ranks
