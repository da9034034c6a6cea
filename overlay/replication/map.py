"""One host's copy of a replicated map. Of two values for one key, the higher rank wins.

A removal is a value like any other, so that it outranks what it removes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Generic, TypeVar

from overlay.core.errors import InputError, OverlayError
from overlay.core.listeners import Listeners

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
E = TypeVar("E", bound=Hashable)
"""An entry: a key and its value, in the form in which they are sent and stored."""


class ReplicatedMap(ABC, Generic[K, V, E]):
    """A subclass says how entries are read, ranked and hashed, and may bound their number."""

    def __init__(self) -> None:
        self.held: dict[K, V] = {}
        self.digest = 0
        """Equal on two copies if they hold the same entries."""
        self.on_change: Listeners[[list[E]]] = Listeners()
        """Told which entries are new."""
        self.save: Callable[[list[E]], None] = lambda _: None
        """Replace it to store all the entries before each change. It may raise OverlayError."""

    @abstractmethod
    def read(self, entry: E) -> tuple[K, V]:
        """Raises InputError if the entry is not valid."""

    @abstractmethod
    def entry_of(self, value: V) -> E: ...

    @abstractmethod
    def rank(self, value: V) -> tuple[int, bytes]:
        """A version, and then bytes that tell any two values of one version apart."""

    @abstractmethod
    def hash_held(self) -> bytes:
        """Eight bytes. They are compared between hosts, so every release must give the same."""

    def require_room(self, held: dict[K, V], new: V) -> None:
        """Override to refuse a value, with InputError. It would replace any of its key."""

    def trimmed(self, held: dict[K, V]) -> dict[K, V]:
        """Override to drop values after a change."""
        return held

    def everything(self) -> list[E]:
        return [self.entry_of(value) for value in self.held.values()]

    def write(self, entry: E) -> None:
        """Take an entry made on this host, unless it is outranked. An error changes nothing."""
        held = dict(self.held)
        if self._insert(held, entry):
            held = self.trimmed(held)
            self._save(held)
            self._adopt(held, [entry])

    def merge(self, entries: Iterable[E]) -> None:
        """Take what is valid and newer from another copy, even if this host cannot store it."""
        held, known, taken = dict(self.held), set(self.everything()), []
        for entry in entries:
            with suppress(InputError):
                if entry not in known and self._insert(held, entry):
                    taken.append(entry)
        if taken and (held := self.trimmed(held)) != self.held:
            with suppress(OverlayError):
                self._save(held)
            self._adopt(held, taken)

    def _insert(self, held: dict[K, V], entry: E) -> bool:
        key, value = self.read(entry)
        if key in held and self.rank(value) <= self.rank(held[key]):
            return False
        self.require_room(held, value)
        held[key] = value
        return True

    def _save(self, held: dict[K, V]) -> None:
        self.save([self.entry_of(value) for value in held.values()])

    def _adopt(self, held: dict[K, V], taken: list[E]) -> None:
        self.held = held
        self.digest = int.from_bytes(self.hash_held())
        kept = set(self.everything())
        self.on_change([entry for entry in taken if entry in kept])
