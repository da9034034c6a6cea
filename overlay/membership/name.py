"""Keeps a node's right to its name.

If another boot goes by the name and answers at its address, the lesser contact stops. A node that
finds its rival gone takes an incarnation above the rival's.
"""

from collections.abc import Callable

from overlay.core import contact as contacts
from overlay.core.contact import ADDRESS, BOOT, FLAGS, ID, Address, Contact, is_dialable, is_guest
from overlay.core.endpoint import Caller, Endpoint
from overlay.core.errors import Conflict
from overlay.core.listeners import Listeners
from overlay.core.messages import NameConflict
from overlay.core.wire import Malformed, Message


class Name(Caller):
    """Settles which boot keeps our name: a member beats a guest, and else the greater contact."""

    def __init__(self, endpoint: Endpoint, on_settled: Callable[[], object]) -> None:
        self._endpoint = endpoint
        self._on_settled = on_settled
        self._rival: Contact | None = None
        self._highest = 0
        self.lost: Conflict | None = None
        self.on_lost: Listeners[[Conflict]] = Listeners()
        endpoint.serve(NameConflict, lambda _, conflict: self.dispute(conflict.contact))

    @property
    def disputed(self) -> bool:
        return self._rival is not None or self.lost is not None

    def dispute(self, rival: Contact) -> None:
        me = self._endpoint.me
        if rival[ID] != me[ID]:
            raise Malformed("a conflict over another name")
        if rival[BOOT] == me[BOOT] or rival < me or self.disputed:
            return
        self._rival = rival
        if rival[ADDRESS] == me[ADDRESS] and is_dialable(me) and is_dialable(rival):
            self._outlive_rival()  # we have its address, so it is gone
        else:
            self._endpoint.greet(rival, self)

    def claim(self) -> None:
        """Take an incarnation above every earlier boot that we have heard of."""
        me = self._endpoint.me
        self._take_contact(self._next_incarnation(), me[ADDRESS], me[FLAGS])

    def restate(self, address: Address, flags: int) -> None:
        """Take a contact that replaces our present one."""
        incarnation = 0 if is_guest(self._endpoint.me) else self._next_incarnation()
        self._take_contact(incarnation, address, flags)

    def on_reply(self, peer: Contact, reply: Message) -> None:
        me = self._endpoint.me
        if peer[ID] != me[ID] or peer[BOOT] == me[BOOT] or peer < me:
            self._outlive_rival()
            return
        self.lost = Conflict(
            f"a live node at {contacts.format_address(peer[ADDRESS])} already has this name; "
            "give this one another with --name"
        )
        self.on_lost(self.lost)

    def on_timeout(self, peer: Contact) -> None:
        self._outlive_rival()

    def _next_incarnation(self) -> int:
        highest = max(self._highest, contacts.incarnation_of(self._endpoint.me))
        return min(highest + 1, contacts.INCARNATION_MAX)

    def _take_contact(self, incarnation: int, address: Address, flags: int) -> None:
        me = self._endpoint.me
        self._endpoint.me = contacts.make_contact(
            contacts.id_of(me), incarnation, me[BOOT], address, flags
        )

    def _outlive_rival(self) -> None:
        assert self._rival
        self._highest = max(self._highest, contacts.incarnation_of(self._rival))
        self._rival = None
        if not is_guest(self._endpoint.me):
            self.claim()
        self._on_settled()
