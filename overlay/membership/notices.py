"""Tells the neighbourhood of a neighbour's death, so that each host checks for itself.

Gossip alone takes minutes to lead every host to a dead contact. Until then, a host lists it
in queries, and does not take over its records. The first to speak silences the others, so a death
costs about one notice a neighbour, however many hosts have seen it. A host that has left counts
too, as its goodbye may have been lost.
"""

from functools import partial

from overlay.core.contact import Contact, id_of
from overlay.core.runtime import SECOND
from overlay.membership.messages import Suspect
from overlay.membership.service import Membership

WAIT = SECOND, 6 * SECOND
"""Drawn between these: long beside a round trip, and within the endpoint's memory of a failure."""
HEARD_MAX = 32


class Notices:
    __slots__ = ("_heard", "_membership")

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._heard: tuple[Contact, ...] = ()
        membership.on_removed.append(self._on_removed)

    def on_heard(self, contact: Contact) -> None:
        """Another host has given notice of this death."""
        if contact not in self._heard:
            self._heard = (contact, *self._heard[: HEARD_MAX - 1])

    def _on_removed(self, contact: Contact) -> None:
        table, runtime = self._membership.table, self._membership.runtime
        # The first bucket beyond the neighbourhood may still share keys with it.
        if not any(table.sizes[table.radius + 1 : table.bucket_of(id_of(contact))]):
            runtime.call_at(
                runtime.now + runtime.random.randrange(*WAIT), partial(self._give, contact)
            )

    def _give(self, contact: Contact) -> None:
        table, endpoint = self._membership.table, self._membership.endpoint
        if contact not in self._heard and endpoint.has_failed(contact):
            for key in table.subtree(table.own_key, table.radius):
                endpoint.send(table.entries[key], Suspect(contact, notice=True))
