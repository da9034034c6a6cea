"""The tables of a scenario, other than its events. A key that names a file holds its content."""

from collections.abc import Iterator
from heapq import merge
from itertools import count, groupby
from math import exp, gamma, inf
from random import Random
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from emulator.network import nat
from emulator.scenario.base import NODES_MAX, Share, Speed, Table
from emulator.scenario.datafiles import ChurnTrace, LatencyMatrix, MetricTrace
from emulator.scenario.limits import (
    QUEUE_DEFAULT,
    QUEUE_MAX,
    Bandwidth,
    ClockDrift,
    PerHost,
    Processing,
)
from overlay.core.attributes import ATTRIBUTES_MAX, Value
from overlay.core.runtime import MILLISECOND, Duration
from overlay.core.wording import quote, suggest
from overlay.expr import Expression
from overlay.files.config import format_duration
from overlay.files.inventory import Inventory
from overlay.files.tomltext import BadKey
from overlay.settings import Plugin

LINKS_MAX = 32
SEEDS_MAX = 100
SESSION_SCALE_MIN = 100 * MILLISECOND
WAVE_STEP_MIN = 10 * MILLISECOND
PROBE_STEP_MIN = 10 * MILLISECOND


class Measure(Table, frozen=True, kw_only=True):
    """As written; `Scenario.window` fills in the defaults."""

    start: Duration | None = field(default=None, name="from")
    end: Duration | None = field(default=None, name="to")


class Attribute(Table, frozen=True, kw_only=True):
    """A static attribute that each node draws once."""

    choice: tuple[Value, ...] | None = None
    uniform: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.require_one_of("choice", "uniform")
        if self.choice == ():
            raise BadKey("choice", "the array is empty; add a value")
        _require_rising(self.uniform)

    def draw(self, random: Random) -> Value:
        if self.uniform is not None:
            return random.uniform(*self.uniform)
        assert self.choice is not None
        return random.choice(self.choice)


class Wave(Table, frozen=True, kw_only=True):
    """All hosts swing from `low` to `high` and back, each with normal noise of its own."""

    low: float
    high: float
    every: Duration
    noise: Annotated[float, Meta(ge=0)] = 0.0
    step: Duration = Duration(1000 * MILLISECOND)

    def __post_init__(self) -> None:
        if not WAVE_STEP_MIN <= self.step <= self.every:
            raise BadKey("step", f"must be from {format_duration(WAVE_STEP_MIN)} to `every`")


class Metric(Table, frozen=True, kw_only=True):
    """An attribute that follows a trace or a wave, `speed` times faster than it is written."""

    trace: MetricTrace | None = None
    wave: Wave | None = None
    speed: Speed = 1.0

    def __post_init__(self) -> None:
        self.require_one_of("trace", "wave")


class Cooperation(Table, frozen=True, kw_only=True):
    """Settings of their own for some hosts: those that match `where`, or a `fraction` of all."""

    where: Expression | None = None
    fraction: Share | None = None
    lead: bool | None = None
    share: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self.require_one_of("where", "fraction")
        if self.lead is None and self.share is None:
            raise ValueError('add lead = false, or share = ["cores"]')


class BehindNat(Table, frozen=True, kw_only=True):
    """The hosts that match `where`, or a `fraction` of all. The seeds are never among them."""

    where: Expression | None = None
    fraction: Share | None = None
    kind: nat.NatKind = "symmetric"
    timeout: Duration = Duration(nat.TIMEOUT)

    def __post_init__(self) -> None:
        self.require_one_of("where", "fraction")
        if not self.timeout:
            raise BadKey("timeout", "must be longer than zero")


class Nodes(Table, frozen=True, kw_only=True):
    """Use `size` and `Scenario.join_over`, which fill in the defaults."""

    count: Annotated[int, Meta(ge=1, le=NODES_MAX)] | None = None
    inventory: Inventory | None = None
    join_over: Duration | None = None
    seeds: Annotated[int, Meta(ge=1, le=SEEDS_MAX)] | Literal["live"] = "live"
    nat: BehindNat | None = None
    attributes: dict[str, Attribute] = {}  # names are in lower case, here and in `metrics`
    metrics: dict[str, Metric] = {}
    cooperation: tuple[Cooperation, ...] = ()  # a later entry overrides an earlier one
    noise: Duration = Duration(0)
    drift: ClockDrift = ClockDrift(0)
    bandwidth: Bandwidth = Bandwidth()
    processing: Processing = Processing()
    queue: Annotated[int, Meta(ge=1, le=QUEUE_MAX)] = QUEUE_DEFAULT

    def __post_init__(self) -> None:
        if self.count is None and self.inventory is None:
            raise ValueError('add count = 1000, or inventory = "hosts.csv"')
        if self.size > NODES_MAX:
            raise BadKey("inventory", f"more hosts than the limit of {NODES_MAX:,}; set count")
        if (self.fixed_seeds or 0) > self.size:
            raise BadKey("seeds", f"the fleet starts with only {self.size:,} hosts; lower it")
        taken = {"name"}
        for key, table in (("attributes", self.attributes), ("metrics", self.metrics)):
            _lower_names(table, key, taken)
        if len(self.names) > ATTRIBUTES_MAX:
            raise ValueError(f"a host may have {ATTRIBUTES_MAX} attributes; remove some")
        for key, limit in self.limits.items():
            for place, value in self._values_of(key, limit.attribute):
                try:
                    limit.read(value)
                except ValueError as error:
                    raise BadKey(key, f"{place}: {error}") from None

    @property
    def fixed_seeds(self) -> int | None:
        return None if self.seeds == "live" else self.seeds

    @property
    def static_names(self) -> list[str]:
        """The attributes that hosts have from the start, and keep."""
        return [name for name in self.names if name not in self.metrics]

    @property
    def limits(self) -> dict[str, PerHost]:
        """Those that are set, by key."""
        limits = {
            "bandwidth.up": self.bandwidth.up,
            "bandwidth.down": self.bandwidth.down,
            "processing.datagram": self.processing.datagram,
        }
        return {key: limit for key, limit in limits.items() if limit.default or limit.attribute}

    def _values_of(self, key: str, name: str | None) -> Iterator[tuple[str, Value]]:
        """What a static attribute may hold, and where each value is written."""
        if name in self.attributes:
            drawn = self.attributes[name]
            values = drawn.choice or drawn.uniform or ()
            yield from ((f"attributes.{name}", value) for value in values)
        elif self.inventory and name in self.inventory.columns:
            for host, row in self.inventory.hosts.items():
                if name in row:
                    yield f"column {quote(name)} of the host {quote(host)}", row[name]
        elif name is not None:
            static = self.static_names[1:]
            cause = f"no node has a static attribute {quote(name)}; {suggest(name, static)}"
            raise BadKey(f"{key}.attribute", cause)

    @property
    def size(self) -> int:
        return self.count or (len(self.inventory.hosts) if self.inventory else 0)

    @property
    def names(self) -> list[str]:
        """Every attribute that some node may have."""
        listed = self.inventory.columns if self.inventory else []
        return list(dict.fromkeys(["name", *listed, *self.attributes, *self.metrics]))


class Latency(Table, frozen=True, kw_only=True):
    """One-way delays drawn for each pair, maybe `by` their sites, or measured round trips."""

    uniform: tuple[Duration, Duration] | None = None
    matrix: LatencyMatrix | None = None
    in_order: bool = False
    by: str | None = None
    within: tuple[Duration, Duration] | None = None
    between: tuple[Duration, Duration] | None = None

    def __post_init__(self) -> None:
        self.require_one_of("uniform", "matrix", "by")
        for key, span in (("within", self.within), ("between", self.between)):
            if span and self.by is None:
                raise BadKey(key, 'is about sites; replace the other keys with by = "site"')
            if not span and self.by is not None:
                raise ValueError(f'add the delays {key} sites, as in {key} = ["1ms", "2ms"]')
            _require_rising(span, key)
        if self.in_order and not self.matrix:
            raise BadKey("in_order", "is about the rows of a matrix, and there is none; remove it")
        _require_rising(self.uniform)


class Topology(Table, frozen=True, kw_only=True):
    """The columns of a grid, or the earlier hosts to which each new one is linked at random."""

    grid: Annotated[int, Meta(ge=1)] | None = None
    random: Annotated[int, Meta(ge=1, le=LINKS_MAX)] | None = None

    def __post_init__(self) -> None:
        self.require_one_of("grid", "random")


class Reordering(Table, frozen=True, kw_only=True):
    """A share of datagrams are held back, each for up to `by`, so that later ones overtake them."""

    share: Share
    by: Duration = Duration(100 * MILLISECOND)


class Network(Table, frozen=True, kw_only=True):
    latency: Latency = field(
        default_factory=lambda: Latency(
            uniform=(Duration(20 * MILLISECOND), Duration(80 * MILLISECOND))
        )
    )
    loss: Share = 0.0
    jitter: Duration = Duration(0)
    duplication: Share = 0.0
    reordering: Reordering | None = None
    topology: Topology | None = None


class ShapeAndScale(Table, frozen=True, kw_only=True):
    shape: Annotated[float, Meta(ge=0.1, le=100)]
    scale: Duration


class SessionLength(Table, frozen=True, kw_only=True):
    """How long a node stays up, or down. An exponential is given by its mean."""

    exponential: Duration | None = None
    weibull: ShapeAndScale | None = None
    pareto: ShapeAndScale | None = None

    def __post_init__(self) -> None:
        self.require_one_of("exponential", "weibull", "pareto")
        if self._scale < SESSION_SCALE_MIN:
            raise ValueError(f"too short; the limit is {format_duration(SESSION_SCALE_MIN)}")

    @property
    def _scale(self) -> int:
        shaped = self.weibull or self.pareto
        return shaped.scale if shaped else self.exponential or 0

    def draw(self, random: Random) -> int:
        """A length in microseconds, at least one."""
        if self.weibull:
            factor = random.weibullvariate(1, self.weibull.shape)
        elif self.pareto:
            factor = random.paretovariate(self.pareto.shape)
        else:
            factor = random.expovariate(1)
        return max(1, round(factor * self._scale))

    @property
    def mean(self) -> float:
        if self.pareto:
            shape = self.pareto.shape
            return self._scale * shape / (shape - 1) if shape > 1 else inf
        return self._scale * (gamma(1 + 1 / self.weibull.shape) if self.weibull else 1)

    def draw_remainder(self, random: Random) -> int:
        """What is left of the session that a random moment falls in, which is likelier a long one.

        With no finite mean there is no such session, and a whole one is drawn.
        """
        if self.exponential or self.mean == inf:
            return self.draw(random)
        if self.weibull:
            factor = random.gammavariate(1 + 1 / self.weibull.shape, 1) ** (1 / self.weibull.shape)
        else:
            assert self.pareto
            exponent = random.expovariate(self.pareto.shape - 1)
            factor = exp(min(exponent, 100))  # far beyond any run, and short of an overflow
        return max(1, round(random.random() * factor * self._scale))


class Churn(Table, frozen=True, kw_only=True):
    """Either a `trace`, replayed from `start`, or both `uptime` and `downtime`.

    With `replace`, a new host takes each dead one's place, after the `downtime` if there is one.
    """

    trace: ChurnTrace | None = None
    start: Duration = Duration(0)
    speed: Speed = 1.0
    uptime: SessionLength | None = None
    downtime: SessionLength | None = None
    replace: bool = False

    def __post_init__(self) -> None:
        self.require_one_of("trace", "uptime")
        if not self.replace:
            self.require_one_of("trace", "downtime")
        elif self.trace is not None:
            raise BadKey("replace", "cannot be combined with trace, which names who returns")
        if self.trace is None and self.start:
            raise BadKey("start", "is a point of a trace, and there is none; remove it")
        if self.trace is not None and not self.trace.up_at(self.start):
            first = min(sessions[0].up for sessions in self.trace.sessions.values())
            raise BadKey(
                "start",
                f"no node of the trace is up at {format_duration(self.start)}; "
                f"the first comes up at {format_duration(first)}",
            )


class Observer(Plugin, frozen=True, kw_only=True):
    """A class of the user's own, which looks at the nodes `at` given times, or at an interval."""

    every: Duration | None = None
    at: tuple[Duration, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.every is not None and self.every < PROBE_STEP_MIN:
            raise BadKey("every", f"too often; the limit is {format_duration(PROBE_STEP_MIN)}")

    def times(self) -> Iterator[int]:
        """In order, and each once. With neither key, every second."""
        every = self.every or (None if self.at else 1000 * MILLISECOND)
        regular = count(every, every) if every else ()
        return (when for when, _ in groupby(merge(sorted(self.at), regular)))


class Bounds(Table, frozen=True, kw_only=True):
    """What `[expect]` asks of one figure. Both ends are included."""

    min: int | float | None = None
    max: int | float | None = None

    def __post_init__(self) -> None:
        if self.min is None and self.max is None:
            raise ValueError("add a bound, as in { max = 10 }")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could meet it; swap them")


def _require_rising(span: tuple[float, float] | None, key: str = "uniform") -> None:
    if span is not None and span[0] > span[1]:
        raise BadKey(key, "the first value is above the second; swap them")


def _lower_names(table: dict[str, Any], key: str, taken: set[str]) -> None:
    for written in list(table):
        name = written.lower()
        if name in taken:
            raise BadKey(f"{key}.{written}", "nodes have this attribute already; rename it")
        taken.add(name)
        table[name] = table.pop(written)
