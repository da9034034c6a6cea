"""What a listing asks of each host: the names of the entries that it holds, in order.

Keys lie at their hashes, so no host has a range of names, and every host must be asked.
"""

from heapq import nsmallest
from typing import Annotated, NamedTuple, TypeAlias

from msgspec import Meta

from overlay.core.contact import Contact
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.errors import Unreachable
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.core.wire import Message, expect
from overlay.dht.inheritance import IN_SYNC, JOINING, LEAVING, Inheritance
from overlay.dht.neighbours import Neighbours
from overlay.dht.records import Name, Replicas, Version
from overlay.dht.store import Store

TIMEOUT = 15 * SECOND
PAGE_NAMES_MAX = 2048
PAGE_BYTES = 96 * 1024
_FIXED_BYTES = 32

FullName: TypeAlias = tuple[Name, Name, Name]
"""A namespace, a key and a sub-key."""


class Listed(NamedTuple):
    name: FullName
    version: Version
    deleted: bool


class Scan(Message, tag=95):
    namespace: Name | None
    """None asks for everything. Otherwise, only that namespace's keys, without their sub-keys."""
    replicas: Replicas
    """The fewest that any of those keys has."""
    prefix: Name = ""
    after: FullName = ("", "", "")


class Scanned(Message, tag=96):
    listed: Annotated[list[Listed], Meta(max_length=PAGE_NAMES_MAX)]
    more: bool
    sure: bool
    """Whether no write can be missing from the hosts that answer, as far as this one can tell."""


def serve_scans(
    endpoint: Endpoint, store: Store, neighbours: Neighbours, inheritance: Inheritance
) -> None:
    def on_scan(_: Contact, scan: Scan) -> Scanned:
        wanted = (held for held in store if _selects(scan, held.slot[1:]))
        first = nsmallest(PAGE_NAMES_MAX, wanted, key=lambda held: held.slot[1:])
        listed: list[Listed] = []
        size_bytes = 0
        for held in first:
            entry = held.at(endpoint.runtime.now)
            listed.append(Listed(held.slot[1:], entry.version, entry.value is None))
            size_bytes += _FIXED_BYTES + len("".join(held.slot[1:]).encode())
            if size_bytes >= PAGE_BYTES:
                break
        more = size_bytes >= PAGE_BYTES or len(listed) == PAGE_NAMES_MAX
        return Scanned(listed, more, _is_sure(neighbours, inheritance, scan.replicas))

    endpoint.serve(Scan, on_scan, Scanned)


def _is_sure(neighbours: Neighbours, inheritance: Inheritance, replicas: int) -> bool:
    """Whether the live hosts near this one include a majority of every key's replicas."""
    others = [each for each in neighbours if each.is_replica]
    silent = sum(each.silent_since is not None for each in others)
    if inheritance.state in (JOINING, LEAVING):  # the replicas that are in sync speak for it
        return 2 * silent < min(replicas, len(others))
    return inheritance.state is IN_SYNC and 2 * silent < min(replicas, len(others) + 1)


def _selects(scan: Scan, name: FullName) -> bool:
    namespace, key, sub = name
    if scan.namespace is not None and (sub or namespace != scan.namespace):
        return False
    return name > scan.after and key.startswith(scan.prefix)


class Scanning(Operation[Scanned], Caller):
    """One page from one host."""

    def __init__(self, endpoint: Endpoint, host: Contact, scan: Scan) -> None:
        super().__init__(endpoint.runtime, TIMEOUT)
        endpoint.request(host, scan, self)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        self.finish(expect(reply, Scanned))

    def on_timeout(self, peer: Contact) -> None:
        self.fail(Unreachable("a host fell silent during the listing"))
