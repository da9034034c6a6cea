"""A node loads a part of Overlay, or a library, only when it comes to use it."""

import json
import subprocess
import sys

from msgspec import convert

from emulator.fleet import Fleet
from overlay.baselines import messages
from overlay.core.wire import Message
from overlay.node import BASELINE_TAGS
from overlay.settings import Settings

PROGRAM = """
import json, sys
from msgspec import convert
from emulator.fleet import Fleet
from overlay.settings import Settings
import overlay.host.agent

for table in json.loads(sys.argv[1]):
    before = set(sys.modules) if table else set()
    fleet = Fleet(1, convert(table, Settings))
    fleet.join(3)
    fleet.run_for(3)
    new = (name.split(".") for name in sys.modules.keys() - before)
    print(*sorted(name[-1] for name in new if {"baselines", "alternatives"} & {*name}))
"""

IDLE_NODE = """
import sys, trio
import overlay.cli.node.node_run
from overlay.host import open_node

async def main():
    async with open_node("n", bind="127.0.0.1:0", http="127.0.0.1:0"):
        print(*sys.modules)

trio.run(main)
"""


def test_an_idle_node_loads_nothing_for_features_that_it_does_not_use():
    loaded = subprocess.check_output([sys.executable, "-c", IDLE_NODE], text=True).split()
    unused = {"asyncio", "csv", "dns", "h11", "jinja2", "prometheus_client", "rich", "tomli", "xml"}
    unused |= {"overlay.execution.service", "overlay.host.http.api", "overlay.policy.model"}
    assert "overlay.node" in loaded and not unused.intersection(loaded)


def test_only_the_chosen_methods_are_loaded():
    choices = [
        {},
        {"tree": {"pattern": "pull"}},
        {"tree": {"pattern": "gossip"}},
        {"tree": {"echo": "voluntary"}},
        {"tree": {"shape": "gap"}},
        {"tree": {"shape": "star"}},
        {"discovery": {"method": "sword"}},
    ]
    command = [sys.executable, "-c", PROGRAM, json.dumps(choices)]
    usual, *others = subprocess.check_output(command, text=True).splitlines()
    assert usual == ""
    expected = ["pull", "gossip", "voluntary", "gap", "fixed", "sword"]
    for module, loaded in zip(expected, others, strict=True):
        assert module in loaded.split()


def test_every_message_of_a_baseline_makes_a_node_load_them():
    kinds = [kind for kind in Message.__subclasses__() if kind.__module__ == messages.__name__]
    assert kinds and all(kind.__struct_config__.tag in BASELINE_TAGS for kind in kinds)


def test_a_host_that_walks_answers_the_first_request_of_a_baseline():
    fleet = Fleet(1, convert({"discovery": {"method": "two-phase"}}, Settings))
    (asker,) = fleet.join(1)
    fleet.reconfigure(Settings().discovery)
    (walker,) = fleet.join(1)
    fleet.run_for(3)
    assert messages.Fetch not in walker.node.endpoint.kinds
    asker.node.endpoint.request(walker.node.endpoint.me, messages.Fetch(1, "x", 1, 0), tries=1)
    fleet.run_for(1)
    assert asker.node.endpoint.received_by_kind[messages.Fetched] == 1
    assert not walker.node.endpoint.dropped
