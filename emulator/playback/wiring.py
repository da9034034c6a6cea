"""Builds a scenario's fleet and its network, as they are before any host is added."""

from emulator.engine.ranks import Ranks
from emulator.fleet import Fleet
from emulator.network import Network
from emulator.network.delays import Delays, MatrixDelays, SiteDelays, UniformDelays
from emulator.network.topology import Links, grid, random_links
from emulator.scenario import Scenario
from emulator.scenario.tables import Latency, Topology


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
