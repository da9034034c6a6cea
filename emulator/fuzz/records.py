"""No acknowledged record is lost while a replica lives, and every replica comes to hold it.

The checker follows every copy in every store. A version survives in any copy that is as new.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

from emulator.fleet import Fleet, Host
from emulator.fuzz.checker import Checker, spy
from overlay.core.contact import hash_id
from overlay.core.errors import Unreachable
from overlay.core.operation import Operation
from overlay.dht.records import ABSENT, Record, Slot, Version, make_slot
from overlay.node import Node

SUCCESSORS = 3
"""A node is a replica until this many nearer ones have held the record; fewer with few replicas.
Not imported from the DHT, so that a change there cannot weaken its own check."""


@dataclass(slots=True)
class _History:
    values: set[bytes] = field(default_factory=set)
    acknowledged: list[Version] = field(default_factory=list)
    """Less those whose replicas have all stopped."""
    copies: dict[Node, Version] = field(default_factory=dict)
    """What running nodes hold now."""
    held: dict[Node, Version] = field(default_factory=dict)
    """The newest that each node has ever held."""

    @property
    def newest(self) -> Version:
        return max(self.copies.values(), default=ABSENT)


class Records(Checker):
    goal = "records-repaired"

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet)
        self._replicas = fleet.settings.dht.replicas
        self._histories: defaultdict[Slot, _History] = defaultdict(_History)
        self._running: dict[str, Node] = {}
        fleet.on_killed.append(self._on_killed)

    def watch(self, host: Host) -> None:
        self._running[host.name] = node = host.node
        node.dht.store.on_change.append(partial(self._on_stored, node))
        for held in node.dht.store:  # from its disk
            self._on_stored(node, held.slot)
        spy(node.dht, "put", self._on_put)
        spy(node.dht, "get", self._on_get)

    def unmet(self) -> str | None:
        for slot, history in self._histories.items():
            nearest = sorted(self._running.values(), key=partial(_distance, slot))
            for node in nearest[: self._replicas]:
                if history.copies.get(node, ABSENT) != history.newest:
                    return f"{node.name} is a replica of {slot[2]!r}, and lacks its newest version"
        return None

    def probe(self) -> str | None:
        readers = zip(self._histories, cycle(reversed(self.fleet.live)))
        for slot, host, get in [(slot, host, host.node.dht.get(slot[2])) for slot, host in readers]:
            record, what = self.await_result(get), f"a get of {slot[2]!r} from {host.name}"
            if isinstance(record, Unreachable):
                return f"{what} fails"
            if (record.version if record else ABSENT) != self._histories[slot].newest:
                self.fail(self.goal, f"{what} gives {'an old version' if record else 'nothing'}")
        return None

    def _on_put(
        self, put: Operation[Version], key: str, value: bytes, *rest: object, **more: object
    ) -> None:
        if not rest and not more:  # else it is a service's own, which may expire or be deleted
            slot = make_slot("", key, "")
            self._histories[slot].values.add(value)
            put.when_done(partial(self._on_written, slot))

    def _on_written(self, slot: Slot, put: Operation[Version]) -> None:
        if not put.error:
            self._histories[slot].acknowledged.append(put.result())
            self._require_copies(slot)

    def _on_get(self, get: Operation[Record | None], key: str, **more: object) -> None:
        if not more:
            get.when_done(partial(self._on_read, make_slot("", key, "")))

    def _on_read(self, slot: Slot, get: Operation[Record | None]) -> None:
        record = None if get.error else get.result()
        if record and slot in self._histories and record.value not in self._histories[slot].values:
            self.fail("no-lost-record", f"a get of {slot[2]!r} gives a value that nobody put")

    def _on_stored(self, node: Node, slot: Slot) -> None:
        if history := self._histories.get(slot):
            if entry := node.dht.store.get(slot):
                history.copies[node] = entry.version
                history.held[node] = max(history.held.get(node, ABSENT), entry.version)
            else:
                del history.copies[node]
            self._require_copies(slot)

    def _on_killed(self, host: Host) -> None:
        if node := self._running.pop(host.name, None):
            for slot, history in self._histories.items():
                if history.copies.pop(node, None):
                    self._require_copies(slot)

    def _require_copies(self, slot: Slot) -> None:
        history = self._histories[slot]
        for version in [each for each in history.acknowledged if each > history.newest]:
            holders = [node for node, held in history.held.items() if held >= version]
            if not holders:
                self.fail("no-lost-record", f"a put of {slot[2]!r} is acknowledged, and not stored")
            holders.sort(key=partial(_distance, slot))
            for node in holders[: min(self._replicas, SUCCESSORS)]:
                if self._running.get(node.name) is node:
                    what = f"version {version.counter} of {slot[2]!r}"
                    self.fail(
                        "no-lost-record", f"{what} is gone, though {node.name} had it and lives"
                    )
            history.acknowledged.remove(version)


def _distance(slot: Slot, node: Node) -> int:
    return hash_id(node.name) ^ slot[0]
