"""Finds a live host in a range of ids, or finds that there is none."""

from overlay.core.contact import Contact, id_of
from overlay.core.wire import Message
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership
from overlay.membership.table import Route
from overlay.tree.shape import OnHost


class MemberSearch(Lookup):
    """The range holds the ids that differ from `key` in its last `free_bits` bits at most.

    It is empty if two outsiders know of nobody in it but hosts that have been declared failed.
    """

    def __init__(self, membership: Membership, key: int, free_bits: int, on_found: OnHost) -> None:
        super().__init__(membership.endpoint, membership.table, key, 2, lambda _: on_found(None))
        self._free_bits = free_bits
        self._on_found = on_found

    def read(self, entry: Route, reply: Message) -> bytes:
        entries = super().read(entry, reply)
        self._note_alive(entry)
        return entries

    def on_timeout(self, peer: Contact) -> None:
        if not self.done and not self.endpoint.has_failed(peer):
            self._note_alive(peer)
        super().on_timeout(peer)

    def _note_alive(self, host: Contact) -> None:
        if not (id_of(host) ^ self.target) >> self._free_bits:
            self.stop()
            self._on_found(host)
