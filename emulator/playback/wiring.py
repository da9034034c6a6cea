"""Builds a scenario's fleet and its network, as they are before any host is added."""

from emulator.engine.ranks import Ranks
from emulator.fleet import Fleet
from emulator.network import Network
from emulator.network.delays import Delays, MatrixDelays, SiteDelays, UniformDelays
from emulator.network.topology import Links, grid, random_links
from emulator.scenario import Scenario
from emulator.scenario.events import Rotate
from emulator.scenario.tables import Latency, Topology
from overlay.core.runtime import SECOND

RANK_WORK_MIN = 5 * SECOND
"""A rank's nodes, times the delay between meetings. With less, meeting costs more than it gains."""
RANKS_BY_DEFAULT_MAX = 8
"""Every rank meets every other, and repeats the observers' work."""


def ranks_worth_having(scenario: Scenario) -> int:
    """How many cores make this run faster. Users' own code is never split unasked."""
    if scenario.plugins() or any(isinstance(event, Rotate) for event in scenario.events):
        return 1
    work = scenario.nodes.size * _delays(scenario.seed, scenario.network.latency).shortest
    return max(1, min(work // RANK_WORK_MIN, RANKS_BY_DEFAULT_MAX))


def fleet_for(scenario: Scenario, ranks: Ranks | None = None) -> Fleet:
    seed, table = scenario.seed, scenario.network
    network = Network(seed, _delays(seed, table.latency), table.loss, _links(seed, table.topology))
    return Fleet(seed, scenario.overlay, network, ranks, seeds=scenario.nodes.fixed_seeds)


def _delays(seed: int, latency: Latency) -> Delays:
    if latency.matrix:
        one_way = [[trip // 2 for trip in row] for row in latency.matrix.round_trips]
        return MatrixDelays(seed, one_way, latency.in_order)
    if latency.uniform:
        return UniformDelays(seed, *latency.uniform)
    assert latency.by is not None
    within, across = (
        UniformDelays(seed, *span) for span in (latency.within, latency.between) if span
    )
    return SiteDelays(latency.by.lower(), within, across)


def _links(seed: int, topology: Topology | None) -> Links | None:
    if topology and topology.grid:
        return grid(topology.grid)
    return random_links(seed, topology.random) if topology and topology.random else None
