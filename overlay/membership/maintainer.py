"""The one maintainer of a routing table, in the id space and in the attribute space alike.

Its loop is level-triggered: each step compares the table with what it should hold, and asks a peer
for the difference. So the table converges with no news of events, which only hasten the loop. An
entry leaves the table on the failure detector's verdict, and follows its host to a new address.
"""

from abc import ABC, abstractmethod
from random import Random

from mypy_extensions import mypyc_attr

from overlay.core.backoff import Backoff
from overlay.core.contact import BOOT, CONTACT_BYTES, Contact
from overlay.core.endpoint import Endpoint
from overlay.core.listeners import Listeners
from overlay.core.runtime import SECOND
from overlay.membership.table import Route, RoutingTable


@mypyc_attr(allow_interpreted_subclasses=True)
class Maintainer(ABC):
    """A key space says what its table should hold, and in which words to ask for it."""

    def __init__(
        self, endpoint: Endpoint, table: RoutingTable, interval: int, random: Random
    ) -> None:
        self.endpoint = endpoint
        self.routes = table
        self.on_evicted: Listeners[[Route]] = Listeners()
        self._random = random
        self._pace = Backoff(endpoint.runtime, random, self._step, min(SECOND, interval), interval)
        self._running = False

    @abstractmethod
    def reconcile(self) -> None:
        """One step of the loop."""

    @abstractmethod
    def check(self, entry: Route) -> object:
        """Ask a host whether its entry is still true."""

    @abstractmethod
    def check_around(self, evicted: Route) -> None:
        """Failures come in groups, so look for more of them."""

    @abstractmethod
    def acquaintances(self) -> list[Route]:
        """The hosts that should hear at once when this one leaves or moves."""

    def start(self) -> None:
        self._running = True
        self._pace.wait()

    def stop(self) -> None:
        self._running = False
        self._pace.stop()

    def hasten(self) -> None:
        if self._running:
            self._pace.hasten()

    def entries_of(self, contact: Contact) -> list[Route]:
        """Those of the contact's boot, at any address."""
        boot = slice(BOOT.start - CONTACT_BYTES, BOOT.stop - CONTACT_BYTES)
        return [entry for entry in self.routes.entries.values() if entry[boot] == contact[BOOT]]

    def evict(self, entry: Route) -> None:
        key = self.routes.key_of(entry)
        if self.routes.entries.get(key) == entry:
            self.routes.remove(key)
            self.on_evicted(entry)

    def follow(self, contact: Contact) -> None:
        """A boot has a later contact."""
        for entry in self.entries_of(contact):
            self.routes.put(max(entry, entry[:-CONTACT_BYTES] + contact))

    def _step(self) -> None:
        self._pace.wait()
        self.reconcile()
