"""The `[[events]]` of a scenario: one Struct for each value of `do`."""

from typing import Annotated, Literal, Self

from msgspec import Meta, field

from emulator.network import MTU_MIN
from emulator.scenario.base import ACTIONS_MAX, NODES_MAX, Share, Table
from overlay.core.errors import InputError
from overlay.core.runtime import Duration
from overlay.core.wording import quote
from overlay.dht.records import LIFETIME_MAX, VALUE_BYTES_MAX
from overlay.discovery.order import Order
from overlay.expr import Expression, parse
from overlay.files.config import format_duration
from overlay.files.tomltext import BadKey
from overlay.tree.functions.selection import Question, compile_question

MIX_KEYS_MAX = 100_000

BROKEN_LINKS_MAX = 1_000_000  # by one event, each time

NodeCount = Annotated[int, Meta(ge=0, le=NODES_MAX)]
OperationCount = Annotated[int, Meta(ge=1, le=ACTIONS_MAX)]
KeyCount = Annotated[int, Meta(ge=1, le=MIX_KEYS_MAX)]
Exponent = Annotated[float, Meta(ge=0, le=10)]


def parse_where(text: object) -> Expression:
    if not isinstance(text, str):
        raise ValueError(f'expected an expression such as "cores >= 8", got {quote(text)}')
    return parse(text)


class Queries(tuple[Expression, ...]):
    """One expression or several, used in turn."""

    @classmethod
    def parse(cls, texts: object) -> Self:
        if texts == []:
            raise ValueError("the list is empty; add an expression")
        return cls(map(parse_where, texts if isinstance(texts, list) else [texts]))


class Event(Table, frozen=True, kw_only=True, tag_field="do", tag=str.lower):
    name: str
    at: Duration
    over: Duration = Duration(0)
    every: Duration | None = None

    def __post_init__(self) -> None:
        if not self.name or "." in self.name:
            raise BadKey("name", "must be neither empty nor dotted, as it becomes part of a key")
        if self.every == 0:
            raise BadKey("every", "must be longer than zero; leave it out for a single time")

    @property
    def do(self) -> str:
        return str(self.__struct_config__.tag)

    def starts(self, duration: int) -> range:
        """When the event begins: once, or repeatedly until the run ends."""
        return range(self.at, max(duration, self.at + 1), self.every or duration + 1)


class Fault(Event, frozen=True, kw_only=True):
    """An event that changes which nodes are up, or which can reach each other."""


class HostFault(Fault, frozen=True, kw_only=True):
    """Befalls live hosts. Exactly one of the four keys says which."""

    fraction: Share | None = None
    count: NodeCount | None = None
    where: Expression | None = None
    who: Literal["root"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("fraction", "count", "where", "who")


class Outage(HostFault, frozen=True, kw_only=True):
    """Takes live nodes down."""


class Kill(Outage, frozen=True, kw_only=True):
    """Nodes die silently. With `power`, their disks lose what was not synced."""

    power: bool = False


class Leave(Outage, frozen=True, kw_only=True):
    """Nodes depart politely."""


class Pause(Outage, frozen=True, kw_only=True):
    """Nodes freeze, then carry on."""

    length: Duration = field(name="for")


class Degrade(HostFault, frozen=True, kw_only=True):
    """Hosts' links get worse, both ways. With none of the three values, they recover."""

    loss: Share = 0.0
    delay: Duration = Duration(0)
    mtu: Annotated[int, Meta(ge=MTU_MIN, le=65_535)] | None = None
    length: Duration | None = field(default=None, name="for")


class Move(HostFault, frozen=True, kw_only=True):
    """Hosts take new addresses while they run."""


class Join(Fault, frozen=True, kw_only=True):
    """New nodes arrive. Exactly one of the two keys says how many."""

    fraction: Share | None = None
    count: NodeCount | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("fraction", "count")


class Restart(Fault, frozen=True, kw_only=True):
    """Dead nodes return, with their disks unless wiped. Exactly one of three keys says which."""

    fraction: Share | None = None
    count: NodeCount | None = None
    where: Expression | None = None
    wipe: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("fraction", "count", "where")


class Partition(Fault, frozen=True, kw_only=True):
    """Cuts some nodes off from the rest."""

    fraction: Share | None = None
    where: Expression | None = None
    one_way: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("fraction", "where")


class BreakLinks(Fault, frozen=True, kw_only=True, tag="break_links"):
    """Pairs of hosts cannot reach each other: a `count` of live pairs, or a `fraction` of all."""

    fraction: Share | None = None
    count: Annotated[int, Meta(ge=0, le=BROKEN_LINKS_MAX)] | None = None
    length: Duration | None = field(default=None, name="for")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("fraction", "count")


class Heal(Fault, frozen=True, kw_only=True):
    """Mends all cuts and broken links."""


class Forget(Fault, frozen=True, kw_only=True):
    """The longest-running host runs `overlay forget --failed`."""


class Workload(Event, frozen=True, kw_only=True):
    """Operations from random live nodes, or from `origins`: a count, a share or an expression."""

    origins: int | float | str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        highest = NODES_MAX if isinstance(self.origins, int) else 1
        if isinstance(self.origins, str):
            try:
                parse(self.origins)
            except InputError as error:
                raise BadKey("origins", str(error)) from None
        elif self.origins is not None and not 0 < self.origins <= highest:
            raise BadKey("origins", "write a count such as 10, or a fraction such as 0.1")

    @property
    def selector(self) -> Expression | None:
        return parse(self.origins) if isinstance(self.origins, str) else None


class Put(Workload, frozen=True, kw_only=True):
    """Each live node stores a record of its own. Or so many `keys` are, from random nodes."""

    keys: KeyCount | None = None
    bytes: Annotated[int, Meta(ge=0, le=VALUE_BYTES_MAX)] = 100


class Counted(Workload, frozen=True, kw_only=True):
    count: OperationCount = 1


class Get(Counted, frozen=True, kw_only=True):
    """Reads random records, those of dead nodes too: any, or the first `keys` to be stored."""

    keys: KeyCount | None = None
    zipf: Exponent = 0.0


class Cache(Counted, frozen=True, kw_only=True):
    """Stores records under new keys, which expire after `ttl`."""

    ttl: Duration
    bytes: Annotated[int, Meta(ge=0, le=VALUE_BYTES_MAX)] = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.ttl <= LIFETIME_MAX:
            raise BadKey("ttl", f"must be above zero, and {format_duration(LIFETIME_MAX)} at most")


class Job(Counted, frozen=True, kw_only=True):
    """Adds, changes and removes a few jobs of the job directory."""


class Rotate(Counted, frozen=True, kw_only=True):
    """Moves the fleet to a new cluster key."""


class Find(Counted, frozen=True, kw_only=True):
    """Asks for the hosts that match `where`, or random ranges of indexed attributes."""

    limit: Annotated[int, Meta(ge=1, le=NODES_MAX)] | None = None
    where: Queries | None = None
    order_by: Order | None = None
    selectivity: Annotated[float, Meta(gt=0, le=1)] | None = None
    dimensions: Annotated[int, Meta(ge=1)] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_one_of("where", "selectivity")
        if self.where is not None and self.dimensions != 1:
            raise BadKey("dimensions", "goes with selectivity, not with where; remove it")


class Aggregate(Counted, frozen=True, kw_only=True):
    """Asks a one-shot question, by an echo."""

    expr: str = "count()"
    where: Expression | None = None
    by: str | None = None
    who: Literal["root"] | None = None
    echo: Literal["parallel", "serial"] | None = None
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.who and self.origins is not None:
            raise BadKey("who", "cannot go with origins; remove one of them")
        compile_question(self.question)

    @property
    def question(self) -> Question:
        return Question(self.expr, self.where.text if self.where else None, self.by)


class Shares(Table, frozen=True, kw_only=True):
    """The weight of each kind of operation in a mix."""

    get: Share = 0
    put: Share = 0
    delete: Share = 0
    increment: Share = 0

    def __post_init__(self) -> None:
        if not self.get + self.put + self.delete + self.increment:
            raise ValueError("all are zero; give some operation a share, as in get = 0.5")


class Mix(Counted, frozen=True, kw_only=True):
    """Gets, puts, deletes and conditional increments of a few keys, judged as one history."""

    keys: KeyCount = 10
    zipf: Exponent = 0.0
    shares: Shares = Shares(get=0.5, put=0.25, delete=0.05, increment=0.2)


class Lookup(Counted, frozen=True, kw_only=True):
    """Finds the node that is responsible for a random id."""


AnyEvent = (
    Kill
    | Leave
    | Pause
    | Restart
    | Join
    | Partition
    | BreakLinks
    | Degrade
    | Move
    | Heal
    | Forget
    | Put
    | Get
    | Cache
    | Job
    | Rotate
    | Find
    | Aggregate
    | Mix
    | Lookup
)
