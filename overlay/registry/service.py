"""The services that this host lists, and queries for those of the fleet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from overlay.consensus.quorum import Quorum
from overlay.core.attributes import Attributes, Value
from overlay.core.contact import hash_id
from overlay.core.errors import InputError
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import SECOND
from overlay.core.wire import encode
from overlay.expr import parse
from overlay.registry.records import Offer, Service
from overlay.tree.functions.base import Aggregate, Summary, headcount
from overlay.tree.functions.selection import Question
from overlay.tree.service import Tree

DRAINED = "drained"
"""A host that has this attribute, and not as zero, lists no service."""
BUCKETS = 32
"""Names are hashed into these, each with a checksum, so a change outdates few answers."""
PAGE_BYTES_MAX = 192 * 1024
FIND_TIMEOUT = 100 * SECOND
UNCONFIRMED_LIFETIME = SECOND
"""How long an answer may be used again while the totals have yet to bear it out."""

Marks = Annotated[dict[int, Annotated[int, Meta(ge=0)]], Meta(max_length=BUCKETS)]
"""By bucket, the XOR of the hashes of its services."""


def bucket_of(name: str) -> int:
    return hash_id(name.lower()) % BUCKETS


class Query(Struct, frozen=True, omit_defaults=True):
    bucket: int | None = None
    name: str | None = None
    where: str = "true"
    with_attributes: bool = True
    after: tuple[str, str] = ("", "")


class Row(Struct, array_like=True, frozen=True):
    service: Service
    at_host: bool
    """Whether it has its host's own address."""

    @property
    def key(self) -> tuple[str, str]:
        return self.service.name, self.service.host


class Checksums(Summary, frozen=True):
    marks: Marks


class Page(Checksums, frozen=True):
    rows: Annotated[list[Row], Meta(max_length=PAGE_BYTES_MAX)]
    more: bool


@dataclass(frozen=True, slots=True)
class FoundRows:
    query: Query
    rows: list[Row]
    """In order of name and host."""
    complete: bool
    marks: Marks
    """Of the hosts that answered."""
    marks_before: Marks | None
    """Those in the totals when the query began."""
    found_at: int


class Registry:
    def __init__(self, tree: Tree, quorum: Quorum, attributes: Attributes) -> None:
        self._tree = tree
        self._quorum = quorum
        self._attributes = attributes
        self._runtime = tree.membership.runtime
        self._offers: dict[str, tuple[Offer, int]] = {}
        """With the hash of each."""
        self._marks: Marks = {}
        self.leaving = False
        self._checksums = _Checksums(self)
        tree.vertices.keep(self._checksums)
        tree.offer_family(".services", lambda question: _Pages(self, question))
        attributes.on_change.append(self._refresh)

    # This host

    @property
    def drained(self) -> bool:
        return bool(self._attributes.own.get(DRAINED))

    @property
    def marks(self) -> Marks:
        return self._marks

    def show(self, offer: Offer) -> None:
        self._offers[offer.name] = offer, hash_id(encode(offer).hex())
        self._refresh()

    def hide(self, name: str) -> None:
        self._offers.pop(name, None)
        self._refresh()

    def withdraw(self) -> None:
        """The node is leaving."""
        self.leaving = True
        self._refresh()
        self._tree.vertices.resample(urgent=True)

    def describe(self, offer: Offer) -> Service:
        host = str(self._attributes.own["name"])
        return Service(
            offer.name, host, offer.address or self._address, offer.port, offer.attributes
        )

    def rows(self) -> Iterator[Row]:
        for offer, _ in self._listed():
            yield Row(self.describe(offer), offer.address in (None, self._address))

    @property
    def _address(self) -> str:
        values = self._attributes.values
        return str(values.get("address", values["name"]))

    def _listed(self) -> list[tuple[Offer, int]]:
        return [] if self.leaving or self.drained else list(self._offers.values())

    def _refresh(self, _: bool = False) -> None:
        marks: Marks = {}
        for offer, digest in self._listed():
            bucket, host = bucket_of(offer.name), self._attributes.own["name"]
            marks[bucket] = marks.get(bucket, 0) ^ hash_id(f"{digest} {self._address} {host}") >> 1
        if marks != self._marks:
            self._marks = marks
            self._tree.vertices.resample(urgent=True)

    # The fleet

    def find(self, query: Query) -> Operation[FoundRows]:
        return Procedure(self._runtime, FIND_TIMEOUT, self._find(query))

    def hosts_staying(self) -> int | None:
        """The fleet's size, less the hosts that have begun to leave."""
        summary = self._tree.totals.summary(self._checksums)
        return summary.covered if summary else None

    def still_holds(self, found: FoundRows) -> bool:
        """As far as the services go. A change in a host's own attributes does not show."""
        marks = self._fleet_marks(found.query)
        if found.complete and marks == found.marks:
            return True
        age = self._runtime.now - found.found_at
        return marks == found.marks_before and age < UNCONFIRMED_LIFETIME

    def _find(self, query: Query) -> Steps[FoundRows]:
        # An echo on the small side of a fresh partition looks whole, so the voters are asked too.
        confined = self._tree.membership.confined
        confirming = None if confined or self._quorum.cut_off else self._quorum.confirm()
        before, rows, complete = self._fleet_marks(query), list[Row](), True
        marks: Marks | None = None
        while True:
            question = Question(".services", by=msgspec.json.encode(query).decode())
            answer = yield from result_of(self._tree.echo(question, order="parallel"))
            page: Page = answer.value
            rows += page.rows
            complete &= answer.complete
            marks = _part(page.marks, query) if marks is None else marks
            if not (page.more and page.rows):
                break
            query = structs.replace(query, after=page.rows[-1].key)
        if confirming:
            yield confirming
        complete &= not confirming.error if confirming else confined and before is not None
        return FoundRows(query, rows, complete, marks, before, self._runtime.now)

    def _fleet_marks(self, query: Query) -> Marks | None:
        answer = self._tree.answer(self._checksums)
        return _part(answer.value, query) if answer and answer.complete else None


def _part(marks: Marks, query: Query) -> Marks:
    return {bucket: mark for bucket, mark in marks.items() if query.bucket in (None, bucket)}


def _merge_marks(summaries: Sequence[Checksums]) -> Marks:
    merged: Marks = {}
    for summary in summaries:
        for bucket, mark in summary.marks.items():
            merged[bucket % BUCKETS] = merged.get(bucket % BUCKETS, 0) ^ mark
    return dict(sorted(merged.items()))


class _Checksums(Aggregate[Checksums]):
    summary_type = Checksums

    def __init__(self, registry: Registry) -> None:
        super().__init__(".service-checksums")
        self._registry = registry

    def sample(self, attributes: Mapping[str, Value]) -> Checksums:
        leaving = self._registry.leaving
        return Checksums(int(not leaving), int(leaving), self._registry.marks)

    def merge(self, summaries: Sequence[Checksums]) -> Checksums:
        return Checksums(*headcount(summaries), _merge_marks(summaries))

    def value(self, summary: Checksums) -> Marks:
        return summary.marks


class _Pages(Aggregate[Page]):
    """The first services that match, as many as fit in a message."""

    summary_type = Page

    def __init__(self, registry: Registry, question: Question) -> None:
        super().__init__(question.expr)
        try:
            self._query = msgspec.json.decode(question.by or "", type=Query)
        except msgspec.DecodeError:
            raise InputError("this is not a query for services") from None
        self._where = parse(self._query.where)
        self._registry = registry

    def sample(self, attributes: Mapping[str, Value]) -> Page:
        query, rows = self._query, []
        for row in self._registry.rows():
            service = row.service
            named = query.name in (None, service.name)
            wanted = named and query.bucket in (None, bucket_of(service.name))
            if wanted and row.key > query.after:
                if not self._where.matches({**attributes, **service.facts()}):
                    continue
                bare = Row(structs.replace(service, attributes={}), row.at_host)
                rows.append(row if query.with_attributes else bare)
        return self.merge([Page(1, 0, _part(self._registry.marks, query), rows, False)])

    def merge(self, summaries: Sequence[Page]) -> Page:
        by_key = {row.key: row for page in summaries for row in page.rows}
        # Past the end of a page that was cut, some of its rows would be missing.
        end = min(
            (page.rows[-1].key for page in summaries if page.more and page.rows), default=None
        )
        rows = [by_key[key] for key in sorted(by_key) if end is None or key <= end]
        fitting = sum(size <= PAGE_BYTES_MAX for size in accumulate(len(encode(r)) for r in rows))
        hosts, more = sum(page.covered for page in summaries), bool(end) or fitting < len(rows)
        return Page(hosts, 0, _merge_marks(summaries), rows[:fitting], more)

    def value(self, summary: Page) -> Page:
        return summary
