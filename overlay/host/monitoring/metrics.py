"""The node's own metrics and the fleet's totals, in Prometheus's terms.

A scrape reads what the node already holds and sends no datagram. What is not known is left out,
never given as zero, and no series outlives the fact that it reports.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from overlay import __version__
from overlay.core.wire import Message, kind_name
from overlay.dht.inheritance import IN_SYNC
from overlay.host.agent import Agent
from overlay.host.monitoring.lookups import BOUNDS_S, LookupTimes
from overlay.node import Node
from overlay.roster.connectivity import connectivity
from overlay.roster.service import NAMED_MAX
from overlay.tree.functions.answer import Answer
from overlay.tree.functions.base import COUNT
from overlay.tree.functions.calls import parse_call
from overlay.tree.service import Tree

ROLES = ("root", "leader", "leaf", "none")
POLICY_STATES = ("kept", "repaired", "failed", "refusing", "behind", "waiting", "unmatched")

Sample = tuple[dict[str, str], float]


def build_registry(agent: Agent) -> CollectorRegistry:
    """One for each node, as a process may hold many."""
    registry = CollectorRegistry()
    registry.register(_Readings(agent))
    ProcessCollector(registry=registry)
    return registry


class _Readings(Collector):
    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def collect(self) -> Iterator[Metric]:
        yield from _own(self._agent.local)
        yield from _links(self._agent.local)
        yield from _voters(self._agent)
        yield from _traffic(self._agent)
        yield from _fleet(self._agent.local)
        yield from _policies(self._agent)
        yield _lookups(self._agent.lookup_times)


def _lookups(times: LookupTimes) -> Metric:
    return HistogramMetricFamily(
        "overlay_lookup_duration_seconds",
        "Time that lookups took, those for upkeep included.",
        buckets=list(zip(map(floatToGoString, BOUNDS_S), accumulate(times.counts), strict=True)),
        sum_value=times.total_s,
    )


def _own(node: Node) -> Iterator[Metric]:
    store, roles = node.dht.store, {role: role == node.tree.role for role in ROLES}
    yield _family("build_info", "The version of Overlay.", _by("version", {__version__: 1}))
    yield _family("node_info", "The name of this node.", _by("name", {node.name: 1}))
    yield _family("cut_off", "1 if a majority of the voters is out of reach.", node.cut_off)
    yield _family("routing_contacts", "Contacts in the routing table.", len(node.membership.table))
    yield _family("tree_role", "1 for this node's highest role in the tree.", _by("role", roles))
    yield _family("store_records", "Records and tombstones held here.", len(store))
    yield _family("store_used_bytes", "Size of the records held here.", store.used_bytes)
    yield _family("store_capacity_bytes", "Size at which puts are refused.", store.capacity_bytes)
    in_sync = node.dht.inheritance.state is IN_SYNC
    yield _family("store_in_sync", "1 if this node counts towards complete answers.", in_sync)
    yield _family(
        "store_overridden_writes_total", "Writes that lost in a merge here.", store.overridden
    )


def _links(node: Node) -> Iterator[Metric]:
    links = connectivity(node.membership, node.roster)
    named = _by("peer", dict.fromkeys(links.relayed_peers[:NAMED_MAX], 1))
    yield _family("reached_directly", "0 if peers reach it through a home.", not links.home)
    yield _family("relayed_peers", "Peers that need a relay.", len(links.relayed_peers))
    yield _family("relayed_peer_info", "The first few peers that need a relay.", named)
    yield _family("narrow_peers", "Peers that get only small datagrams.", len(links.narrow_peers))
    yield _family("unwell", "1 if it loses many datagrams or is short of CPU.", bool(links.ailment))
    passed_on = node.membership.relaying.passed_on
    yield _family("relayed_datagrams_total", "Datagrams sent on others' behalf.", passed_on)


def _voters(agent: Agent) -> Iterator[Metric]:
    view, present = agent.local.consensus.group.view, agent.local.quorum.present
    regroupings = agent.voter_news.regroupings
    yield _family(
        "voters", "Hosts that decide conditional writes.", len(view.voters) if view else 0
    )
    yield _family("voters_present", "Voters within reach at the last count.", present or 0)
    yield _family(
        "regroupings_total", "Times this node took other voters for its own.", regroupings
    )


def _traffic(agent: Agent) -> Iterator[Metric]:
    endpoint, traffic = agent.local.endpoint, agent.traffic
    for way, kinds, datagrams, size in (
        ("sent", endpoint.sent_by_kind, traffic.sent, traffic.sent_bytes),
        ("received", endpoint.received_by_kind, traffic.received, traffic.received_bytes),
    ):
        yield _family(f"{way}_messages_total", f"Messages {way}.", _by_kind(kinds))
        yield _family(f"{way}_datagrams_total", f"UDP datagrams {way}.", datagrams)
        yield _family(f"{way}_bytes_total", f"UDP payload {way}, with sealing.", size)
    drops = _by("reason", endpoint.dropped + traffic.dropped)
    yield _family("dropped_total", "Datagrams that were dropped.", drops)


def _fleet(node: Node) -> Iterator[Metric]:
    answers = node.tree.answers()
    count = answers.get(COUNT.text)
    if count is None:
        return
    yield _family("fleet_nodes", "Hosts in the fleet.", count.value)
    yield _family("fleet_age_seconds", "Age of the oldest sample in the totals.", count.age_s)
    yield _family(
        "fleet_missing_nodes",
        "Hosts that left or failed, and are not forgotten.",
        _by("state", dict((node.roster.missing_count() or {}).items())),
    )
    failed = _by("host", dict.fromkeys(node.roster.failed_names(), 1))
    yield _family("fleet_failed_node_info", "The names of the first few hosts that failed.", failed)
    labelled = _labelled(node.tree, answers)
    values = (sample for labels, answer in labelled for sample in _values(labels, answer.value))
    yield _family("fleet_aggregate", "The value of a standing aggregate.", values)
    for suffix, field, description in (
        ("nodes", "nodes", "Hosts whose values are in it."),
        ("excluded_nodes", "excluded", "Hosts that have no number for it."),
        ("complete", "complete", "1 if it is fresh and accounts for every host."),
    ):
        figures = [(labels, getattr(answer, field)) for labels, answer in labelled]
        yield _family(f"fleet_aggregate_{suffix}", description, figures)
    errors = [(labels, each.error_max) for labels, each in labelled if each.error_max is not None]
    yield _family("fleet_aggregate_error_max", "The most that filters can be hiding.", errors)
    alerts = [(labels, each.alert == "raised") for labels, each in labelled if each.alert]
    yield _family("fleet_alert", "1 while a standing query's alert is raised.", alerts)


def _policies(agent: Agent) -> Iterator[Metric]:
    site, totals = agent.site, agent.local.policies.totals()
    if site.passes:
        yield _family("policy_passes_total", "Passes over this host's policies.", site.passes)
        yield _family("policy_pass_seconds_total", "Time that those passes took.", site.passes_s)
    if totals is None:
        return
    labelled = [
        ({"policy": each.name, "signer": each.signer}, each)
        for each in totals.policies
        if not each.withdrawn
    ]
    counts = [
        (labels | {"state": state}, getattr(each, state))
        for labels, each in labelled
        for state in POLICY_STATES
    ]
    yield _family("policy_hosts", "Hosts, by how they stand with a policy.", counts)
    failing = [
        (labels | {"host": host}, 1)
        for labels, each in labelled
        for host in sorted({trouble.host for trouble in each.troubles})
    ]
    yield _family("policy_failed_host_info", "The names of a few of the failed hosts.", failing)
    for suffix, field, description in (
        ("fighting_hosts", "fighting", "Those of the failed hosts that have stopped a fight."),
        ("version", "version", "The latest version that this node knows."),
        ("share", "share", "The share of the hosts that are to get it."),
    ):
        figures = [(labels, getattr(each, field)) for labels, each in labelled]
        yield _family(f"policy_{suffix}", description, figures)


def _labelled(tree: Tree, answers: Mapping[str, Answer]) -> list[tuple[dict[str, str], Answer]]:
    """Each of the totals, and then each standing query, which also carries its name."""
    totals = dict.fromkeys([COUNT.text, *(parse_call(text).text for text in tree.settings.totals)])
    series = [{"aggregate": text} for text in totals]
    for name, query in tree.standing.running.items():
        series.append({"aggregate": query.compile().text, "query": name})
    return [(each, answers[each["aggregate"]]) for each in series if each["aggregate"] in answers]


def _values(labels: dict[str, str], value: Any) -> Iterator[Sample]:
    if isinstance(value, dict):
        # The number 8 and the text "8" are two groups, but can only be one series.
        for group, part in {str(group): part for group, part in value.items()}.items():
            yield from _values(labels | {"group": group}, part)
    elif isinstance(value, list):
        for host, number in {each["name"]: each["value"] for each in value}.items():
            yield labels | {"host": host}, number
    elif value is not None:
        yield labels, value


def _by(label: str, values: Mapping[str, float]) -> list[Sample]:
    return [({label: key}, value) for key, value in values.items()]


def _by_kind(counts: Mapping[type[Message], int]) -> list[Sample]:
    return _by("kind", {kind_name(kind): count for kind, count in counts.items()})


def _family(name: str, description: str, samples: float | Iterable[Sample]) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    family = Metric(f"overlay_{name.removesuffix('_total')}", description, kind)
    for labels, value in [({}, samples)] if isinstance(samples, int | float) else samples:
        family.add_sample(f"overlay_{name}", labels, value)
    return family
