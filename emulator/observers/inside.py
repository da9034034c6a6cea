"""What an observer's `inspect` is shown: any node's state, by the host's name.

It only reads, and draws no randomness, so a run has the same digest with it as without. Under MPI
each call asks the rank that runs the node, so all ranks must make the same calls.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from emulator.fleet import Fleet, Host
from emulator.protocols.builtin import Builtin
from emulator.protocols.roles import Detector, Router
from overlay.core.contact import Contact, hash_id, id_of
from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.node import Node

T = TypeVar("T")


class Place(NamedTuple):
    """A host's part in the tree, as the host itself sees it."""

    role: str
    """One of root, leader, leaf and none."""
    parent: str | None
    children: list[str]
    depth: int | None
    """Of its highest vertex."""


class Inside:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._names: dict[int, str] = {}

    @property
    def time_s(self) -> float:
        return self._fleet.now_s

    @property
    def live(self) -> list[str]:
        return [host.name for host in self._fleet.live]

    def read(self, name: str, question: Callable[[Node], T]) -> T | None:
        """Whatever the function makes of a node, or None if the host is not up."""
        return self._ask(name, lambda host: question(host.node))

    def contacts(self, name: str) -> list[str] | None:
        """Those of its routing table, or of the service that stands in for it."""
        return self._ask(name, self._contacts_of)

    def place(self, name: str) -> Place | None:
        return self._ask(name, self._place_of)

    def _ask(self, name: str, question: Callable[[Host], T | None]) -> T | None:
        hosts = self._fleet.hosts
        if name not in hosts:
            raise InputError(f"no host is called {quote(name)}; {suggest(name, hosts)}")
        return self._fleet.ask([hosts[name]], question).get(hosts[name]) if hosts[name].up else None

    def _contacts_of(self, host: Host) -> list[str]:
        players = filter(None, (host.playing(Router), host.playing(Detector)))
        stand_ins_first = sorted(players, key=lambda each: isinstance(each, Builtin))
        return self._names_of(stand_ins_first[0].contacts()) if stand_ins_first else []

    def _place_of(self, host: Host) -> Place:
        if not (host.builtin and host.node.tree.vertices):
            return Place("none", None, [], None)
        tree = host.node.tree
        top = min(tree.vertices.values(), key=lambda vertex: vertex.depth)
        slots = [slot for vertex in tree.vertices.values() for slot in vertex.slots.values()]
        children = self._names_of(slot.child for slot in slots if slot.child)
        parent = self._names_of([top.parent])[0] if top.parent else None
        return Place(tree.role, parent, [each for each in children if each != host.name], top.depth)

    def _names_of(self, contacts: Iterable[Contact]) -> list[str]:
        """An id that is no host's, as a liar may make up, is given in hexadecimal."""
        for host in self._fleet.numbered[len(self._names) :]:
            self._names[hash_id(host.name)] = host.name
        return sorted({self._names.get(key, f"{key:016x}") for key in map(id_of, contacts)})
