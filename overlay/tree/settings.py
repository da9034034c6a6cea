"""The `tree` table of the settings. Every host of a fleet should use the same values."""

from functools import cached_property
from typing import Literal

from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.runtime import MILLISECOND, SECOND, Duration
from overlay.files.duration import parse_duration
from overlay.tree.functions.calls import parse_call
from overlay.tree.messages import QUERIES_MAX
from overlay.tree.plan import Plan
from overlay.tree.standing.register import StandingQuery

ORDERED_SHAPES = ("star", "chain", "kary")
FAN_OUTS = (2, 4, 8, 16, 32, 64)
PERIOD_MIN = 50 * MILLISECOND

EchoOrder = Literal["parallel", "serial"]
TOTALS = ("sum(cores)", "sum(memory_gib)", "sum(memory_free_gib)", "avg(cpu_pct)", "max(load1)")


class TreeSettings(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    shape: Literal["zones", "gap", "star", "chain", "kary", "file", "none"] = "zones"
    pattern: Literal["push", "pull", "voluntary", "gossip"] = "push"

    period: Duration = Duration(SECOND)
    """Between reports. Traffic goes as its inverse; a death is noticed a period later."""

    fan_out: int = 8
    """The most children of one leader. More of them make the tree shallower and leaders busier."""

    phasing: int | float | str = "auto"
    """When a child acts: just in time for its leader, at random ("off"), or a duration sooner."""

    echo: Literal["parallel", "serial", "voluntary"] = "parallel"
    """How a one-shot question travels from a vertex to its neighbours."""

    root: str | None = None
    """The name of the designated root. By default, the first of `members`."""

    members: tuple[str, ...] = ()
    """The hosts of a `chain` or `kary` tree, from the top down. A `star` needs no list."""

    file: Plan | None = None
    """A CSV file of `name,parent`, for the shape `file`."""

    gap_policy: Literal["conservative", "cache"] = "cache"
    """Whether a host that moves in the `gap` tree discards its children's reports or keeps them."""

    neighbours: tuple[str, ...] = ()
    """This host's own: the only addresses that it can reach. Needs the shape `gap`."""

    lead: bool = True
    """This host's own: whether it is willing to lead a zone."""

    totals: tuple[str, ...] = TOTALS
    """Aggregates that are kept standing, beside `count()`."""

    standing: tuple[StandingQuery, ...] = ()
    """Like `totals`, with a name, `where` and `by`. More can be registered at run time."""

    @property
    def sleep(self) -> int | None:
        """How long each level sleeps after the one below it, if `phasing` fixes that."""
        return None if self.phasing in ("auto", "off") else parse_duration(self.phasing)

    @property
    def root_name(self) -> str | None:
        return self.file.root_name if self.file else self.root or next(iter(self.members), None)

    @cached_property
    def plan(self) -> Plan:
        """The tree of a fixed shape."""
        assert self.root_name
        fan_out = {"star": len(self.members), "chain": 1}.get(self.shape, self.fan_out)
        return self.file or Plan.in_order(self.root_name, self.members, fan_out)

    def _check_shape(self) -> None:
        if self.fan_out < 1:
            raise ValueError(f"fan_out must be at least 1, not {self.fan_out}")
        if (self.shape == "file") != bool(self.file):
            raise ValueError('shape = "file" and file = "tree.csv" go together; give both')
        if self.root and self.root != self.root_name:
            raise ValueError("root is not the root of the file's tree; remove it")
        if self.neighbours and self.shape != "gap":
            raise ValueError('only one shape works between listed neighbours; add shape = "gap"')

    def __post_init__(self) -> None:
        self._check_shape()
        try:
            _ = self.sleep
        except ValueError:
            raise ValueError(
                f'phasing must be "auto", "off" or a duration such as "3s", not {self.phasing!r}'
            ) from None
        if self.period < PERIOD_MIN:
            raise ValueError(f"period must be at least {PERIOD_MIN // MILLISECOND}ms")
        if self.shape == "zones" and self.fan_out not in FAN_OUTS:
            raise ValueError(f"fan_out must be a power of two from 2 to 64, not {self.fan_out}")
        if (listed := len(self.totals) + len(self.standing)) > QUERIES_MAX:
            raise ValueError(f"totals and standing may list {QUERIES_MAX} in all, not {listed}")
        if len({query.name for query in self.standing}) < len(self.standing):
            raise ValueError("two standing queries have one name; rename one")
        for text in self.totals:
            try:
                parse_call(text)
            except InputError as error:
                raise ValueError(f"totals: {error}") from None
        if self.pattern == "gossip":
            self._check_gossip()

    def _check_gossip(self) -> None:
        from overlay.tree.alternatives.gossip import require_linear

        if self.shape != "zones":
            raise ValueError("gossip uses no tree; remove shape")
        chosen = () if self.totals == TOTALS else map(parse_call, self.totals)
        try:
            for aggregate in (*chosen, *(query.compile() for query in self.standing)):
                require_linear(aggregate)
        except InputError as error:
            raise ValueError(str(error)) from None
