"""A node that has learnt that a host left never comes to hold that it failed."""

from functools import partial

from emulator.fleet import Host
from emulator.fuzz.checkers import Checker, Stage
from overlay.dht.records import HOSTS, Slot
from overlay.node import Node
from overlay.roster.service import FAILED, LEFT, UNSEEN


class Departures(Checker):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._witnesses: dict[str, set[Node]] = {}
        """For each host that has left and not returned, the nodes that have stored that."""
        self.fleet.on_down.append(self._on_down)

    def watch(self, host: Host) -> None:
        self._witnesses.pop(host.name, None)
        host.node.dht.store.on_change.append(partial(self._on_stored, host.node))

    def _on_down(self, host: Host, up_since: int) -> None:
        if host.machine.running and host.boots == 1:  # an earlier boot's end may yet be noted
            self._witnesses[host.name] = set()

    def _on_stored(self, node: Node, slot: Slot) -> None:
        _, namespace, name, _ = slot
        if namespace == HOSTS.name and name in self._witnesses:
            entry = node.dht.store.get(slot)
            if entry is None:  # it is no replica any more, and has handed the record off
                self._witnesses[name].discard(node)
            elif entry.value == LEFT:
                self._witnesses[name].add(node)
            elif entry.value in (FAILED, UNSEEN) and node in self._witnesses[name]:
                self.fail("left-stays-left", f"{node.name} had {name} as left, and now as failed")
