"""A scenario: everything that a run needs, loaded and checked before the run starts.

The tables are in `tables` and `events`, and the content of data files in `datafiles`.
All times are integer microseconds. Loading imports none of the code that a scenario names.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from math import comb, inf
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, field

from emulator.scenario.base import ACTIONS_MAX, DURATION_MAX, EVENTS_MAX, NODES_MAX, Table
from emulator.scenario.datafiles import ChurnTrace, LatencyMatrix, MetricTrace
from emulator.scenario.events import (
    BROKEN_LINKS_MAX,
    Aggregate,
    AnyEvent,
    BreakLinks,
    Counted,
    Find,
    Get,
    HostFault,
    Join,
    Lookup,
    Move,
    Partition,
    Put,
    Queries,
    Restart,
    Workload,
    parse_where,
)
from emulator.scenario.figures import figure_names, is_of_a_kind
from emulator.scenario.limits import ClockDrift, Cost, Rate
from emulator.scenario.naming import first_names
from emulator.scenario.policies import (
    AnyPolicyEvent,
    PolicyEvent,
    PolicyFile,
    PolicyTerms,
    rehearse,
)
from emulator.scenario.tables import Bounds, Churn, Measure, Network, Nodes, Observer
from overlay.core.errors import InputError
from overlay.core.runtime import SECOND, Duration
from overlay.core.wording import lookalikes, quote, suggest
from overlay.discovery.order import Order
from overlay.expr import Expression
from overlay.files.config import Document, format_duration
from overlay.files.inventory import Inventory
from overlay.files.tomltext import BadKey
from overlay.loading.planfile import read_plan
from overlay.settings import Plugin, Settings
from overlay.tree.plan import Plan

JOIN_OVER_DEFAULT = 20 * SECOND
SETTLING_TIME = 10 * SECOND
_SELECTING = (Find, Aggregate, HostFault, Restart, Partition)


class Source(NamedTuple):
    """What a scenario was loaded from."""

    overrides: tuple[str, ...]
    resolved: dict[str, Any]
    """Its TOML data, with the overrides applied and absolute paths."""


class Scenario(Table, frozen=True, kw_only=True, dict=True):
    name: str  # by default, the file's name without its suffix
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 1
    duration: Duration
    measure: Measure = Measure()
    nodes: Nodes
    network: Network = field(default_factory=Network)
    churn: Churn | None = None
    overlay: Settings = field(default_factory=Settings)
    policy: PolicyTerms = PolicyTerms()
    events: tuple[AnyEvent | AnyPolicyEvent, ...] = ()  # in file order
    observers: dict[str, Observer] = {}
    expect: dict[str, Bounds] = {}  # by the figure's dotted name

    @property
    def source(self) -> Source | None:
        """None if it was built, or changed, in Python."""
        return vars(self).get("source")

    @property
    def join_over(self) -> int:
        if self.nodes.join_over is not None:
            return self.nodes.join_over
        return min(JOIN_OVER_DEFAULT, self.duration // 2)

    @property
    def window(self) -> tuple[int, int]:
        """When the tree and the load are measured. Empty if the run ends before it settles."""
        end = self.duration if self.measure.end is None else self.measure.end
        if self.measure.start is not None:
            return self.measure.start, end
        return min(self.join_over + SETTLING_TIME, end), end

    def plugins(self) -> dict[str, Plugin]:
        """The user's code that a run would execute, by key."""
        services: dict[str, Plugin] = {
            f"overlay.services.{name}": each for name, each in self.overlay.services.items()
        }
        return services | {f"observers.{name}": each for name, each in self.observers.items()}

    def warnings(self) -> Iterator[str]:
        """What is valid, yet most likely a slip."""
        if self.nodes.inventory:
            yield from (f"nodes.inventory: {text}" for text in self.nodes.inventory.warnings())
        yield from self._misspelt_hosts()
        if self.measure.end is not None and not range(*self.window):
            yield "measure.to: nothing is measured, as the window starts later; add measure.from"
        first_put = min((event.at for event in self.events if isinstance(event, Put)), default=inf)
        for event in self.events:
            if isinstance(event, Get) and event.starts(self.duration)[-1] + event.over <= first_put:
                yield f"events.{event.name}: there is nothing to read; add a put before it"
            where = event.where if isinstance(event, _SELECTING) else None
            selectors = (where,) if isinstance(where, Expression) else where or ()
            yield from self._unknown_attributes(f"events.{event.name}.where", selectors)
            if isinstance(event, Workload) and event.selector:
                yield from self._unknown_attributes(
                    f"events.{event.name}.origins", [event.selector]
                )
            own = isinstance(event, Workload) and not isinstance(event, Lookup | Put | Get)
            if not self.overlay.builtin and (own or (isinstance(event, HostFault) and event.who)):
                yield f"events.{event.name}: it needs Overlay's own services, so it does nothing"
        for name, service in self.overlay.services.items():
            selectors = (parse_where(service.where),) if service.where else ()
            yield from self._unknown_attributes(f"overlay.services.{name}.where", selectors)

    def _unknown_attributes(self, key: str, selectors: Iterable[Expression]) -> Iterator[str]:
        known = self.nodes.names
        for name in sorted({name for each in selectors for name in each.names}.difference(known)):
            yield f"{key}: no node has the attribute {quote(name)}; {suggest(name, known)}"

    def _misspelt_hosts(self) -> Iterator[str]:
        """A trace's name that is no host's goes to some other host, which hides a slip."""
        hosts = self.nodes.inventory.hosts if self.nodes.inventory else {}
        traced = {
            f"nodes.metrics.{name}.trace": list(metric.trace.columns)
            for name, metric in self.nodes.metrics.items()
            if metric.trace
        }
        if self.churn and self.churn.trace:
            traced["churn.trace"] = list(self.churn.trace.sessions)
        for key, names in traced.items():
            if alike := lookalikes([*hosts, *names]):
                yield f"{key}: {alike}"

    def __post_init__(self) -> None:
        if not 0 < self.duration <= DURATION_MAX:
            raise BadKey("duration", "must be longer than zero, and 366 days at most")
        self._require_within_run("nodes.join_over", self.join_over)
        start, end = self.window
        self._require_within_run("measure.to", end)
        if self.measure.start is not None and start >= end:
            raise BadKey("measure.from", f"must be before the window's end, {format_duration(end)}")
        self._check_events()
        self._check_root()
        self._check_topology()
        self._check_static_attributes()
        self._check_plugins()
        figures = dict.fromkeys(figure_names(self.events, self.overlay.tree.standing))
        of_observers = tuple(f"observers.{name}." for name in self.observers)  # known at import
        for name in self.expect:
            if not (name in figures or name.startswith(of_observers) or is_of_a_kind(name)):
                raise BadKey(f"expect.{name}", f"no such figure; {suggest(name, figures)}")

    def _check_plugins(self) -> None:
        for name, observer in self.observers.items():
            if "." in name:
                raise BadKey("observers", f"the name {quote(name)} has a dot; use an underscore")
            self._require_within_run(f"observers.{name}.at", max(observer.at, default=0))
        for key, plugin in self.plugins().items():
            if plugin.file and not os.path.isfile(plugin.file):
                raise BadKey(f"{key}.file", f"there is no file {plugin.file}; correct the path")

    def _check_root(self) -> None:
        root = self.overlay.tree.root_name
        if root and root not in (names := first_names(self.nodes)):
            cause = f"the root, {quote(root)}, is not a host; {suggest(root, names)}"
            raise BadKey("overlay.tree", cause)

    def _check_topology(self) -> None:
        if self.overlay.tree.neighbours:
            raise BadKey("overlay.tree.neighbours", "is for real nodes; set network.topology")
        if not self.network.topology:
            return
        if self.overlay.tree.shape != "gap":
            raise BadKey("network.topology", 'only one shape works here; set tree.shape = "gap"')
        for key, given in (("seeds", self.nodes.fixed_seeds), ("nat", self.nodes.nat)):
            if given:
                raise BadKey(f"nodes.{key}", "cannot be combined with network.topology; remove one")
        for event in self.events:
            if isinstance(event, Move):
                cause = "neighbours are listed by address; remove it, or network.topology"
                raise BadKey(f"events.{event.name}", cause)
            if isinstance(event, Workload) and not isinstance(event, Aggregate):
                cause = "needs every host to reach every other; remove it, or network.topology"
                raise BadKey(f"events.{event.name}", cause)

    def _check_static_attributes(self) -> None:
        nat, site = self.nodes.nat, self.network.latency.by
        needed = {
            "nodes.nat.where": sorted(nat.where.names) if nat and nat.where else [],
            "network.latency.by": [] if site is None else [site.lower()],
        }
        static = self.nodes.static_names
        for key, names in needed.items():
            for name in (name for name in names if name not in static):
                cause = f"no node has a static attribute {quote(name)}; {suggest(name, static)}"
                raise BadKey(key, cause)

    def _check_events(self) -> None:
        if len(self.events) > EVENTS_MAX:
            raise BadKey("events", f"more than the limit of {EVENTS_MAX:,}; repeat one with every")
        uses = Counter(event.name for event in self.events)
        for event in self.events:
            key = f"events.{event.name}"
            if uses[event.name] > 1:
                raise BadKey(key, "two events have this name; rename one")
            self._require_within_run(f"{key}.at", event.at)
            self._require_within_run(f"{key}.over", event.at + event.over)
            if isinstance(event, PolicyEvent) and not self.overlay.builtin:
                raise BadKey(key, "bare nodes have no policies; remove it, or overlay.builtin")
            each_time = event.count if isinstance(event, Counted) else 1
            each_time = event.keys or 1 if isinstance(event, Put) else each_time
            if each_time * len(event.starts(self.duration)) > ACTIONS_MAX:
                raise BadKey(f"{key}.every", f"too often; the limit is {ACTIONS_MAX:,} actions")
        self._check_events_fit_fleet()
        rehearse(self.events)

    def _check_events_fit_fleet(self) -> None:
        most = float(self.nodes.size)
        for join in (event for event in self.events if isinstance(event, Join)):
            times = len(join.starts(self.duration))
            most += times * (join.count or (join.fraction or 0) * most)
            if most > NODES_MAX:
                raise BadKey(f"events.{join.name}", f"passes the limit of {NODES_MAX:,} nodes")
        indexed = [name for name in self.overlay.discovery.index if name in self.nodes.names]
        for event in self.events:
            key = f"events.{event.name}"
            if isinstance(event, HostFault) and (event.count or 0) > most:
                raise BadKey(f"{key}.count", f"the fleet has only {most:,.0f} nodes; lower it")
            if isinstance(event, BreakLinks):
                _check_pairs(event, comb(round(most), 2))
            if isinstance(event, HostFault) and event.who and self.overlay.tree.shape == "none":
                raise BadKey(f"{key}.who", 'there is no root, as overlay.tree.shape is "none"')
            if isinstance(event, Aggregate) and self.overlay.tree.shape == "none":
                raise BadKey(f"{key}.do", 'there is no tree, as overlay.tree.shape is "none"')
            if isinstance(event, Aggregate) and self.overlay.tree.pattern == "gossip":
                raise BadKey(f"{key}.do", 'gossip has no tree to ask; set tree.pattern = "push"')
            if isinstance(event, Find) and event.selectivity and event.dimensions > len(indexed):
                raise BadKey(
                    f"{key}.dimensions",
                    f"needs {event.dimensions} indexed attributes, and the nodes have "
                    f"{len(indexed)}; name more of theirs in overlay.discovery.index",
                )

    def _require_within_run(self, key: str, time: int) -> None:
        if time > self.duration:
            raise BadKey(
                key,
                f"reaches {format_duration(time)}, but the run ends at "
                f"{format_duration(self.duration)}; make it earlier, or raise duration",
            )


def _check_pairs(event: BreakLinks, pairs: int) -> None:
    key = f"events.{event.name}"
    if (event.count or 0) > pairs:
        raise BadKey(f"{key}.count", f"the fleet has only {pairs:,} pairs of hosts; lower it")
    if (event.fraction or 0) * pairs > BROKEN_LINKS_MAX:
        raise BadKey(f"{key}.fraction", f"passes the limit of {BROKEN_LINKS_MAX:,} links; lower it")


def shipped() -> dict[str, Path]:
    """The scenarios that run by name: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "shipped" if (package / "shipped").is_dir() else package.parent / "scenarios"
    return {path.stem: path for path in sorted(folder.rglob("*.toml"), key=lambda it: it.name)}


def load(
    name_or_path: str | Path, seed: int | None = None, overrides: Iterable[str] = ()
) -> Scenario:
    """Read a scenario and every file that it names, or raise InputError."""
    document = Document(
        _locate(name_or_path),
        parsers={Expression: parse_where, Queries: Queries.parse, Order: Order.parse}
        | {kind: kind.parse for kind in (Rate, Cost, ClockDrift)},
        readers={kind: kind.read for kind in (Inventory, ChurnTrace, LatencyMatrix, MetricTrace)}
        | {Plan: read_plan, PolicyFile: PolicyFile.read},
    )
    document.data.setdefault("name", document.path.stem)
    document.data.setdefault("nodes", {})
    _name_events(document.data.get("events"))
    document.override(overrides := tuple(overrides))
    if seed is not None:
        document.data["seed"] = seed
    if isinstance(expect := document.data.get("expect"), dict):
        document.data["expect"] = _by_figure(expect)
    scenario = document.convert(Scenario)
    vars(scenario)["source"] = Source(overrides, document.resolved() | {"seed": scenario.seed})
    return scenario


def _locate(name_or_path: str | Path) -> Path:
    path, name = Path(name_or_path), str(name_or_path)
    if os.path.isfile(path) or path.name != name:
        return path
    known = shipped()
    if name not in known:
        fix = suggest(name, [f"{name}.toml"] if os.path.isfile(f"{name}.toml") else known)
        raise InputError(f"{name}: neither a file nor a shipped scenario; {fix}")
    return known[name]


def _name_events(events: object) -> None:
    """An event with no name is called after its verb: kill, kill_2 and so on."""
    uses: Counter[str] = Counter()
    for event in events if isinstance(events, list) else ():
        if isinstance(event, dict) and "name" not in event:
            verb = str(event.get("do", "event"))
            uses[verb] += 1
            event["name"] = verb if uses[verb] == 1 else f"{verb}_{uses[verb]}"


def _by_figure(expect: dict[str, Any]) -> dict[str, Any]:
    """Join nested tables, so that a figure's dotted name works with or without quotes."""
    flat: dict[str, Any] = {}

    def gather(name: str, table: object) -> None:
        if not isinstance(table, dict) or not table:
            flat[name] = table
            return
        for key, value in table.items():
            if isinstance(value, dict):
                gather(f"{name}.{key}", value)
            elif isinstance(flat.setdefault(name, {}), dict):
                flat[name][key] = value

    for name, table in expect.items():
        gather(name, table)
    return flat
