"""A scenario is refused in printable words, or has an outline; and a small one runs to its end."""

import json

from emulator.outline import outline
from emulator.run import run
from emulator.scenario import Scenario, load
from fuzz.reading import attempt, attempt_file
from overlay.core.runtime import SECOND

_FLEET = "duration = 2 | nodes.count = 3 | nodes.join_over = 0.1 | "
_SITES = 'nodes.attributes.site = { choice = ["a", "b"] } | '
_TEXTS = [
    'nodes.seeds = 1 | nodes.nat = { fraction = 0.5, kind = "symmetric", timeout = "30s" } | '
    '@ do = "move" | count = 1 | @ do = "break_links" | fraction = 0.5 | for = 0.5',
    _SITES + 'network.latency = { by = "site", within = [0, "1ms"], between = ["1ms", "9ms"] } | '
    '@ do = "degrade" | who = "root" | loss = 0.5 | delay = "1ms" | mtu = 576 | for = 1',
    'network.reordering = { share = 0.1, by = "5ms" } | network.duplication = 0.1 | '
    '@ do = "mix" | keys = 2 | zipf = 1 | count = 2 | shares = { get = 1, increment = 1 }',
    '@ do = "kill" | count = 2 | power = true | @ do = "forget" | '
    '@ do = "restart" | fraction = 1.0 | wipe = true',
    _SITES + '@ do = "put" | keys = 2 | origins = "site == \'a\'" | @ do = "get" | zipf = 1 | '
    '@ do = "cache" | ttl = 1 | bytes = 9',
    'churn = { replace = true, uptime = { exponential = 9 } } | @ do = "lookup" | every = 1',
    'overlay.routing.patience = "1s" | @ do = "job" | @ do = "rotate" | @ do = "join" | count = 1',
]
SEEDS = [
    (_FLEET + text).replace("@", "[[events]] | at = 1 |").replace(" | ", "\n").encode() + b"\n"
    for text in _TEXTS
]
WORDS = rb'inf nan false "" "live" "heal" "leave" "partition" "\u001b" "1us" over where [] {}'
NODES_MAX, DURATION_MAX, ACTIONS_MAX = 4, 3 * SECOND, 12


def check(data: bytes) -> None:
    if scenario := attempt_file(load, data):
        json.dumps(outline(scenario), allow_nan=False)
        if _is_small(scenario) and not scenario.plugins():  # those would run code
            json.dumps(attempt(run, scenario), allow_nan=False)


def _is_small(scenario: Scenario) -> bool:
    actions = sum(
        len(event.starts(scenario.duration))
        * max(getattr(event, size, None) or 1 for size in ("count", "keys"))
        for event in scenario.events
    )
    small = scenario.nodes.size <= NODES_MAX and scenario.duration <= DURATION_MAX
    return small and actions <= ACTIONS_MAX
