"""Standing queries: questions that the tree keeps answering, and the fleet's register of them.

The register maps each name to its latest entry. Of two entries the greater counter wins, and then
the greater bytes, so copies agree whatever the order in which they merge. A removal is an entry
too. A query travels encoded, so a host passes on even those that only a later release can run.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Annotated, Any

from msgspec import Meta, Struct

from overlay.core import wire
from overlay.core.clock import Clock
from overlay.core.errors import InputError
from overlay.core.wording import quote
from overlay.replication.anti_entropy import Sync
from overlay.replication.map import ReplicatedMap
from overlay.tree.functions.base import Aggregate
from overlay.tree.functions.selection import Question, compile_question
from overlay.tree.standing.goals import Goal

REGISTERED_MAX = 64
WAITING_MAX = 32
"""Hosts that could not hear each other may pass the limit together. The newest then wait."""
REMOVALS_MAX = 512
"""A host that was away for more removals than this may bring an old query back."""
ENTRIES_MAX = REGISTERED_MAX + WAITING_MAX + REMOVALS_MAX
QUERY_BYTES_MAX = 2048
NAME_CHARACTERS_MAX = 64
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_REMOVED = b""


class StandingQuery(Goal, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    expr: str
    where: str | None = None
    by: str | None = None

    def __post_init__(self) -> None:
        if len(self.name) > NAME_CHARACTERS_MAX or not _NAME.fullmatch(self.name):
            raise InputError(
                f"{quote(self.name)} cannot name a standing query; use up to "
                f"{NAME_CHARACTERS_MAX} letters, digits, dots, dashes and underscores"
            )
        self.compile()

    @property
    def question(self) -> Question:
        return Question(self.expr, self.where, self.by)

    def compile(self) -> Aggregate[Any]:
        """What the tree keeps for it. Queries whose aggregates have one text share the work."""
        return self.apply(compile_question(self.question))


class QueryEntry(Struct, array_like=True, frozen=True, order=True):
    counter: Annotated[int, Meta(ge=1, lt=2**62)]
    """A reading of the fleet's clock, so the later write wins."""
    name: Annotated[str, Meta(max_length=NAME_CHARACTERS_MAX)]
    query: Annotated[bytes, Meta(max_length=QUERY_BYTES_MAX)]


Entries = Annotated[list[QueryEntry], Meta(max_length=ENTRIES_MAX)]


class Offer(Sync, tag=22):
    entries: Entries


class Holding(Sync, tag=23):
    entries: Entries


class Register(ReplicatedMap[str, QueryEntry, QueryEntry]):
    def __init__(self, listed: Sequence[StandingQuery], clock: Clock) -> None:
        super().__init__()
        self._clock = clock
        self._written_alone: list[QueryEntry] = []
        clock.on_first_contact.append(self._restamp)
        self.listed = {query.name: query for query in listed}
        """From this host's settings. They stay here, and hide registered ones of their names."""
        self.running = dict(self.listed)
        self.waiting: dict[str, StandingQuery] = {}
        self.on_change.append(self._decode_queries)

    def add(self, query: StandingQuery) -> None:
        """Register a query, in place of any other of its name."""
        self._refuse_listed(query.name)
        encoded = wire.encode(query)
        if len(encoded) > QUERY_BYTES_MAX:
            raise InputError(
                f"a standing query may take {QUERY_BYTES_MAX:,} bytes, not {len(encoded):,}; "
                "give the hosts an attribute, and select them by that"
            )
        taken = sum(bool(entry.query) for entry in self.held.values())
        if taken >= REGISTERED_MAX and not self._holds(query.name):
            raise InputError(
                f"the fleet has its limit of {REGISTERED_MAX} standing queries; remove one first"
            )
        self._write(query.name, encoded)

    def remove(self, name: str) -> bool:
        """False if there is no such query."""
        self._refuse_listed(name)
        if held := self._holds(name):
            self._write(name, _REMOVED)
        return held

    def read(self, entry: QueryEntry) -> tuple[str, QueryEntry]:
        return entry.name, entry

    def entry_of(self, value: QueryEntry) -> QueryEntry:
        return value

    def rank(self, value: QueryEntry) -> tuple[int, bytes]:
        return value.counter, value.query

    def hash_held(self) -> bytes:
        return blake2b(wire.encode(self.held), digest_size=8).digest()

    def trimmed(self, held: dict[str, QueryEntry]) -> dict[str, QueryEntry]:
        """The oldest queries and then the newest removals, in the same order on every host."""
        ordered = sorted(held.values())
        queries = [entry for entry in ordered if entry.query][: REGISTERED_MAX + WAITING_MAX]
        removals = [entry for entry in ordered if not entry.query][-REMOVALS_MAX:]
        return {entry.name: entry for entry in (*queries, *removals)}

    def _holds(self, name: str) -> bool:
        return name in self.held and self.held[name].query != _REMOVED

    def _refuse_listed(self, name: str) -> None:
        if name in self.listed:
            raise InputError(f"{quote(name)} is in the settings, as tree.standing; change it there")

    def _write(self, name: str, query: bytes) -> None:
        newest = max((entry.counter for entry in self.held.values()), default=0)
        self.write(entry := QueryEntry(self._clock.tick(after=newest), name, query))
        if not self._clock.has_met:
            self._written_alone = [
                *(each for each in self._written_alone if each.name != name),
                entry,
            ]

    def _restamp(self, leap: int) -> None:
        """What was written before the fleet's clock was heard takes its true place."""
        alone, self._written_alone = self._written_alone, []
        self.merge(QueryEntry(each.counter + leap, each.name, each.query) for each in alone)

    def _decode_queries(self, _: list[QueryEntry]) -> None:
        self.running, self.waiting = dict(self.listed), {}
        for position, entry in enumerate(self.held.values()):
            if entry.query and entry.name not in self.listed:
                with suppress(wire.Malformed, InputError):  # from a later release
                    query = wire.decode(entry.query, StandingQuery)
                    (self.running if position < REGISTERED_MAX else self.waiting)[entry.name] = (
                        query
                    )
