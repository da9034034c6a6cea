"""No acknowledged record is lost while a replica lives, and every replica comes to hold it.

The checker follows every copy in every store. A version survives in any copy that is as new.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Group, Stage, spy
from emulator.observers.history.recorder import is_complete
from overlay.core.contact import hash_id
from overlay.core.errors import OverlayError
from overlay.core.operation import Operation
from overlay.dht.records import ABSENT, Record, Slot, Version, make_slot
from overlay.node import Node

SUCCESSORS = 3
"""A node is a replica until this many nearer ones have held the record; fewer with few replicas.
Not imported from the DHT, so that a change there cannot weaken its own check."""


@dataclass(slots=True)
class _History:
    values: set[bytes] = field(default_factory=set)
    deletions: set[Version] = field(default_factory=set)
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

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._replicas = self.fleet.settings.dht.replicas
        self._histories: defaultdict[Slot, _History] = defaultdict(_History)
        self._running: dict[str, Node] = {}
        self._full: set[Node] = set()
        """Those that have had to drop tombstones for room, as they may."""
        self.fleet.on_killed.append(self._on_killed)

    def watch(self, host: Host) -> None:
        self._running[host.name] = node = host.node
        node.dht.store.on_change.append(partial(self._on_stored, node))
        node.dht.store.on_evicted.append(lambda *_: self._full.add(node))
        for held in node.dht.store:  # from its disk
            self._on_stored(node, held.slot)
        spy(node.dht, "put", self._on_put)
        spy(node.dht, "delete", self._on_write)
        spy(node.dht, "get", self._on_get)

    def unmet(self, group: Group) -> str | None:
        for slot, history in self._histories.items():
            nearest = sorted((host.node for host in group), key=partial(_distance, slot))
            for node in nearest[: self._replicas]:
                if history.copies.get(node, ABSENT) != history.newest:
                    return f"{node.name} is a replica of {slot[2]!r}, and lacks its newest version"
        return None

    def probe(self, group: Group) -> str | None:
        readers = zip(self._histories, cycle(reversed(group)))
        for slot, host, get in [(slot, host, host.node.dht.get(slot[2])) for slot, host in readers]:
            record, what = self.await_result(get), f"a get of {slot[2]!r} from {host.name}"
            if isinstance(record, OverlayError) or not is_complete(get):
                return f"{what} fails or is incomplete"
            history = self._histories[slot]
            due = ABSENT if history.newest in history.deletions else history.newest
            if (record.version if record else ABSENT) != due:
                self.fail(self.goal, f"{what} gives {'an old version' if record else 'nothing'}")
        return None

    def _on_put(
        self, put: Operation[Version], key: str, value: bytes, *ttl: object, **more: object
    ) -> None:
        if not ttl and _is_plain(more):
            self._histories[make_slot("", key, "")].values.add(value)
            self._on_write(put, key)

    def _on_write(self, write: Operation[Version], key: str, **more: object) -> None:
        if _is_plain(more):
            self._histories.setdefault(slot := make_slot("", key, ""), _History())
            write.when_done(partial(self._on_written, slot))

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
                if entry.value is None:
                    history.deletions.add(entry.version)
                history.held[node] = max(history.held.get(node, ABSENT), entry.version)
            else:
                history.copies.pop(node, None)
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
                self.fail(
                    "no-lost-record", f"a write of {slot[2]!r} is acknowledged, and not stored"
                )
            holders.sort(key=partial(_distance, slot))
            for node in holders[: min(self._replicas, SUCCESSORS)]:
                made_room = history.held[node] in history.deletions and node in self._full
                if self._running.get(node.name) is node and not made_room:
                    what = f"version {version.counter} of {slot[2]!r}"
                    self.fail(
                        "no-lost-record", f"{what} is gone, though {node.name} had it and lives"
                    )
            history.acknowledged.remove(version)


def _is_plain(options: Mapping[str, object]) -> bool:
    """A write with other options is a service's own, and may expire."""
    return options.keys() <= {"expect"}


def _distance(slot: Slot, node: Node) -> int:
    return hash_id(node.name) ^ slot[0]
