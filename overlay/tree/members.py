"""Finds a live host in a range of ids, or finds that there is none."""

from overlay.core.contact import id_of
from overlay.core.wire import Message
from overlay.membership.lookup import Lookup
from overlay.membership.service import Membership
from overlay.membership.table import Entry
from overlay.tree.shape import OnHost


class MemberSearch(Lookup):
    """The range holds the ids that differ from `key` in its last `free_bits` bits at most.

    It takes two outsiders to say that the range is empty.
    """

    def __init__(self, membership: Membership, key: int, free_bits: int, on_found: OnHost) -> None:
        super().__init__(membership.endpoint, membership.table, key, 2, lambda _: on_found(None))
        self._free_bits = free_bits
        self._on_found = on_found

    def read(self, entry: Entry, reply: Message) -> bytes:
        entries = super().read(entry, reply)
        if not (id_of(entry) ^ self.target) >> self._free_bits:
            self.stop()
            self._on_found(entry)
        return entries
