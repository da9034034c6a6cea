"""A value lasts as long as its lifetime says, and keys that have expired keep no live one out."""

from functools import partial

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Stage, spy
from overlay.core.operation import Operation
from overlay.core.runtime import SECOND
from overlay.dht.records import Slot, Version, make_slot
from overlay.dht.store import StoreFull
from overlay.node import Node

SLACK = 10 * SECOND
"""A lifetime stands still while a copy is on its way, which may be slow."""
DRIFT = 0.03
"""Of a lifetime, as each host measures it on its own clock."""
ENTRY_BYTES_MAX = 1000
"""What an entry may cost beyond its names and value."""


class Lifetimes(Checker):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._puts: dict[Slot, tuple[int, int]] = {}
        """When each put of a value with a lifetime began, and that lifetime."""
        self._ended: dict[Slot, int] = {}
        self._paused_for = 0
        """All pauses so far. A copy may have waited through each in a socket's buffer."""
        stage.every(SECOND, self._note_pauses)

    def watch(self, host: Host) -> None:
        node = host.node
        for held in node.dht.store:  # from its disk
            self._on_stored(node, held.slot)
        node.dht.store.on_change.append(partial(self._on_stored, node))
        spy(node.dht, "put", self._on_put)

    def _note_pauses(self) -> None:
        self._paused_for += SECOND * any(host.machine.paused for host in self.fleet.numbered)

    def _on_put(
        self, put: Operation[Version], key: str, _: bytes, ttl: int | None = None, **more: object
    ) -> None:
        slot = make_slot("", key, "")
        if ttl and not more:
            self._puts[slot] = self.fleet.engine.now, ttl
        put.when_done(partial(self._on_written, slot))

    def _on_written(self, slot: Slot, put: Operation[Version]) -> None:
        if slot in self._puts:
            self._ended[slot] = self.fleet.engine.now
        if isinstance(put.error, StoreFull) and not any(map(_is_crowded, self.fleet.running())):
            self.fail("no-false-full", f"a put of {slot[2]!r} finds no room, with few live keys")

    def _on_stored(self, node: Node, slot: Slot) -> None:
        if slot not in self._puts or not (entry := node.dht.store.get(slot)):
            return
        (began, ttl), now = self._puts[slot], self.fleet.engine.now
        what = f"{node.name}'s copy of {slot[2]!r}"
        if entry.value is None:
            if now < began + ttl * (1 - DRIFT) - SLACK:
                self.fail("exact-lifetimes", f"{what} has expired early")
            return
        latest = self._ended.get(slot, now) + ttl * (1 + DRIFT) + SLACK + self._paused_for
        if entry.ttl is None or now + entry.ttl > latest:
            self.fail("exact-lifetimes", f"{what} will outlast its lifetime")


def _is_crowded(host: Host) -> bool:
    store = host.node.dht.store
    live = (held.entry for held in store if held.entry.value is not None)
    return 2 * sum(entry.size_bytes + ENTRY_BYTES_MAX for entry in live) > store.capacity_bytes
