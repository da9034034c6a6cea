"""How others reach this node: at its own address, or through a *home* if they cannot dial it.

A node whose datagrams go unanswered knocks at a peer, which answers where the knock came from, and
also dials the node's own address. If only the first arrives, something translates addresses on the
way. The node then gives that peer's address in its contact, and keeps knocking, which holds the
router's mapping open. It still sends directly to everybody who can be dialled.

| Reached | On | Then |
| --- | --- | --- |
| Either way | Its own address changes, or is dialled | Directly |
| Directly | Admitted by a peer that could not dial it | Through that home |
| Through a home | Admitted by another, while the home is silent or far | Through the other |
"""

from collections.abc import Callable
from typing import Any

from overlay.core.contact import ADDRESS, BOOT, Address, Contact, id_of, is_dialable
from overlay.core.endpoint import Endpoint
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import Frame
from overlay.membership.messages import Dialled, Knock, Opened
from overlay.membership.table import RoutingTable

KNOCK_EVERY = 2 * SECOND
"""Short beside any router's memory, as it is also how a dead home is noticed."""
DIAL_EVERY = 30 * SECOND
ADDRESS_CHECK_EVERY = 500 * MILLISECOND
"""How often a driver reads its host's address, so that peers hear of a move before they give up."""
TEST_PAUSE = 500 * MILLISECOND
CANDIDATES = 3
CANDIDATES_IF_STRANDED = 12
"""Drawn from the whole table. With no home it hears no replies, so the table keeps its dead."""


class Reachability:
    __slots__ = (
        "_admitted_at",
        "_asked_at",
        "_dial_at",
        "_dialled_at",
        "_endpoint",
        "_on_change",
        "_own",
        "_proof",
        "_table",
        "_tested_at",
        "address",
        "home",
    )

    def __init__(
        self, endpoint: Endpoint, table: RoutingTable, on_change: Callable[[], object]
    ) -> None:
        self.home: Contact | None = None
        self.address = endpoint.me[ADDRESS]
        """The one for its contact: its own, or its home's."""
        self._endpoint = endpoint
        self._table = table
        self._on_change = on_change
        self._own = endpoint.runtime.address
        self._proof = b""
        long_ago = endpoint.runtime.now - DIAL_EVERY
        self._admitted_at = self._asked_at = self._dial_at = long_ago
        self._dialled_at = self._tested_at = long_ago
        endpoint.serve(Opened, self._on_opened)
        endpoint.serve(Dialled, self._on_dialled)

    def check(self) -> None:
        """Follow the host's address, and keep the home, or find another."""
        runtime = self._endpoint.runtime
        if runtime.address != self._own:
            self._own = runtime.address
            if self.home is None:
                self._settle(None, self._own)
            else:
                self._dial_at = self._admitted_at = runtime.now - KNOCK_EVERY
        if self.home and runtime.now - self._admitted_at >= KNOCK_EVERY:
            self._call_home()

    def test(self, addresses: list[Address]) -> None:
        """Replies from these addresses do not arrive. Find out whether the cause is at our end."""
        self.check()
        now = self._endpoint.runtime.now
        if now - self._tested_at >= TEST_PAUSE:
            self._tested_at = now
            if self.home:
                self._call_home()
            if not self.home or self._home_is_silent:
                for address in addresses:
                    self._knock(address, b"", dial=not self.home)

    def crossed_nat(self, frame: Frame[Any], source: Address) -> bool:
        """Whether a frame's last hop went into NAT or came out of it."""
        is_knock = frame.body.kind == Knock.__struct_config__.tag
        return (
            is_knock or not is_dialable(frame.sender) or bool(self.home and source == self.address)
        )

    @property
    def _home_is_silent(self) -> bool:
        assert self.home
        waited = self._endpoint.runtime.now - self._asked_at
        timeout = self._endpoint.round_trips.timeout(self.home)
        return self._asked_at > self._admitted_at and waited > timeout

    def _is_near(self, contact: Contact) -> bool:
        """Homes are neighbours, so that the seeds do not carry the whole fleet."""
        return self._table.bucket_of(id_of(contact)) <= self._table.radius

    def _candidates(self) -> list[Contact]:
        """Whom to ask to be the next home."""
        runtime, table = self._endpoint.runtime, self._table
        nearest = table.nearest(table.own_key, len(table))
        usable = [each for each in nearest if is_dialable(each) and each != self.home]
        count = CANDIDATES
        if not self._home_is_silent:
            usable = list(filter(self._is_near, usable))[: 2 * count]
        elif runtime.now - self._asked_at < SECOND:
            usable = usable[: 2 * count]
        else:
            count = CANDIDATES_IF_STRANDED
        return runtime.stream("membership").sample(usable, min(count, len(usable)))

    def _call_home(self) -> None:
        assert self.home
        now = self._endpoint.runtime.now
        if self._home_is_silent or not self._is_near(self.home):
            for each in self._candidates():
                self._knock(each[ADDRESS], b"", dial=False)
        if self._asked_at <= self._admitted_at:
            self._asked_at = now
        dial = now - self._dial_at >= DIAL_EVERY
        if dial:
            self._dial_at = now
        self._knock(self.address, self._proof, dial)

    def _knock(self, door: Address, proof: bytes, dial: bool) -> None:
        endpoint = self._endpoint
        knock = Knock(door, self._own if dial else None, proof)
        endpoint.runtime.send(door, endpoint.frame(b"", knock))

    def _on_opened(self, sender: Contact, opened: Opened) -> None:
        now = self._endpoint.runtime.now
        is_home = self.home is not None and opened.door == self.address
        if opened.seen_at == self._own:
            self._on_dialled(sender, Dialled())
        elif not is_dialable(sender) or not (is_home or self._would_take(sender)):
            return
        elif not opened.admitted:
            self._knock(opened.door, opened.seen_at + sender[BOOT], dial=not self.home)
        else:
            self._admitted_at, self._proof = now, opened.seen_at + sender[BOOT]
            self._settle(sender, opened.door)
            if not is_home:  # so that it hears our new contact
                self._knock(opened.door, self._proof, dial=False)

    def _would_take(self, offer: Contact) -> bool:
        if self.home is None:
            return self._endpoint.runtime.now - self._dialled_at > KNOCK_EVERY
        return self._home_is_silent or (self._is_near(offer) and not self._is_near(self.home))

    def _on_dialled(self, _: Contact, __: Dialled) -> None:
        self._dialled_at = self._endpoint.runtime.now
        self._settle(None, self._own)

    def _settle(self, home: Contact | None, address: Address) -> None:
        changed = address != self.address
        self.home, self.address = home, address
        if changed:
            self._on_change()
