"""How events hasten membership's recovery. The fleet converges without any of them.

Nobody acts on hearsay: a hint only makes a node look for itself, sooner than its loops would have.
"""

from overlay.core.contact import Contact
from overlay.core.messages import Ping, Rejoin
from overlay.core.runtime import SECOND, Alarm
from overlay.membership.messages import Moved, Suspect
from overlay.membership.service import Membership

RETRIES_A_RETURN = 3
REFRESH_DELAY = 2 * SECOND
STALL_REFRESH_EVERY = 20 * SECOND
"""A starved host stalls again and again, and must not add to its own load each time."""
REJOIN_EVERY = 3 * SECOND
STRANGERS_OF_A_MERGE = 3
"""So many unknown close neighbours mean another overlay."""


class Hints:
    __slots__ = ("_endpoint", "_membership", "_refresh", "_rejoin_after", "_stalled_at")

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._endpoint = endpoint = membership.endpoint
        self._refresh = Alarm(endpoint.runtime, self._look_for_neighbours)
        self._rejoin_after = endpoint.runtime.now
        self._stalled_at = endpoint.runtime.now - STALL_REFRESH_EVERY
        membership.on_lost.append(lambda maintainer, entry: maintainer.check_around(entry))
        membership.on_removed.append(self._announce_if_heir)
        membership.on_returned.append(self._on_returned)
        membership.on_resumed.append(self._on_resumed)
        membership.on_restated.append(self._announce_move)
        membership.ids.on_sweep.append(self._refresh_soon)
        membership.ids.on_strangers.append(self._on_strangers)
        membership.on_left.append(membership.joining.await_seed)
        membership.joining.on_strangers.append(self._announce_merge)
        membership.relaying.on_unreached.append(self._suspect_if_heir)
        endpoint.serve(Suspect, self._on_suspect)
        endpoint.serve(Rejoin, self._on_rejoin)

    def _suspect_if_heir(self, contact: Contact) -> None:
        if self._membership.detector.is_heir(contact):
            for entry in self._membership.ids.entries_of(contact):
                self._endpoint.suspect(entry)

    def _announce_if_heir(self, gone: Contact) -> None:
        """The node nearest to one that has died or left tells the neighbourhood to check."""
        table = self._membership.table
        if self._endpoint.has_failed(gone) and self._membership.detector.is_heir(gone):
            for neighbour in table.subtree(table.own_key, table.radius):
                self._endpoint.send(table.entries[neighbour], Suspect(gone))

    def _on_suspect(self, sender: Contact, suspect: Suspect) -> None:
        self._membership.on_advice(sender, suspect)
        for maintainer in self._membership.maintainers:
            for entry in maintainer.entries_of(suspect.contact):
                maintainer.check(entry)

    def _announce_move(self, former: Contact) -> None:
        for contact in self._membership.acquaintances():
            self._endpoint.request(contact, Moved(former))

    def _on_returned(self, contact: Contact) -> None:
        """The sides of a partition merge as an epidemic spreads: each return prompts more."""
        self._endpoint.request(contact, Ping())  # a greeting taught it nothing of us
        self._membership.lost.retry(RETRIES_A_RETURN)
        self._refresh_soon()

    def _on_resumed(self) -> None:
        now = self._endpoint.runtime.now
        self._refresh.set_by(max(now, self._stalled_at + STALL_REFRESH_EVERY))
        self._stalled_at = now

    def _on_strangers(self, strangers: list[Contact]) -> None:
        self._membership.ids.hasten()
        self._announce_merge(strangers)

    def _announce_merge(self, strangers: list[Contact]) -> None:
        """Tell both overlays, near us and far away."""
        endpoint, table = self._endpoint, self._membership.table
        if len(strangers) >= STRANGERS_OF_A_MERGE:
            for stranger in strangers:
                endpoint.send(stranger, Rejoin(endpoint.me))
                if table:
                    anyone = endpoint.runtime.stream("membership").choice(table.keys)
                    endpoint.send(table.entries[anyone], Rejoin(stranger))

    def _on_rejoin(self, _: Contact, rejoin: Rejoin) -> None:
        now = self._endpoint.runtime.now
        if now >= self._rejoin_after:
            self._rejoin_after = now + REJOIN_EVERY
            self._membership.joining.enter(rejoin.guide)

    def _refresh_soon(self) -> None:
        self._refresh.set_by(self._endpoint.runtime.now + REFRESH_DELAY)

    def _look_for_neighbours(self) -> None:
        table = self._membership.table
        self._membership.joining.enter(*table.nearest(table.own_key, table.neighbours))
