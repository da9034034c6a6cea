"""One node's part in a rotation: it obeys orders about its keys, and updates peers that missed one.

Only a key that a rotation made is ever sent. One from an operator's file stays on the host, so an
operator can shut out a stolen host by giving the others a new file.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from overlay.core.contact import BOOT, Address, Contact
from overlay.core.errors import OverlayError
from overlay.core.listeners import Listeners
from overlay.core.wire import Message, peek
from overlay.keys.messages import InstallKey, KeyReport, ListKeys, RetireKeys, UseKey
from overlay.keys.ring import KEYS_MAX, Keyring, fingerprint
from overlay.membership.service import Membership


class Sealing(Protocol):
    """The driver's layer below the endpoint."""

    key: bytes
    """The one that it seals with."""

    def set_keys(self, keys: Sequence[bytes]) -> None:
        """Seal with the first, and open with any."""


class KeyHolder:
    def __init__(
        self,
        membership: Membership,
        ring: Keyring,
        sealer: Sealing,
        save: Callable[[Keyring], None],
    ) -> None:
        """`save` stores a ring durably, or raises OverlayError."""
        self.ring = ring
        self.on_change: Listeners[[Keyring]] = Listeners()
        self._endpoint = endpoint = membership.endpoint
        self._reachability = membership.reachability
        self._sealer = sealer
        self._save = save
        for kind in (ListKeys, InstallKey, UseKey, RetireKeys):
            endpoint.serve(kind, self._on_order, KeyReport)

    def adopt(self, ring: Keyring) -> None:
        """Put in force keys that are stored already."""
        old, self.ring = self.ring, ring
        if ring.keys != old.keys:
            self._sealer.set_keys(ring.keys)
            self.on_change(ring)

    def on_other_key(self, frame: bytes, source: Address, its_key: bytes) -> None:
        """The driver calls this for a frame under a key that we accept but do not seal with.

        Its sender may have missed a rotation, so send it our key, sealed under the one it uses.
        """
        heard, endpoint = peek(frame), self._endpoint
        # Such a UseKey itself comes under an old key. Two hosts must not keep answering each other.
        if self.ring.generation and heard.body.kind != UseKey.__struct_config__.tag:
            with self._sealing_with(its_key) as order:
                if self._reachability.crossed_nat(heard, source):
                    endpoint.runtime.send(source, endpoint.frame(heard.sender[BOOT], order))
                else:
                    endpoint.send(heard.sender, order)

    def on_silent(self, peer: Contact) -> None:
        """A peer that missed a rotation cannot open what we send, and may have nothing to say."""
        for older in self.ring.keys[1:] if self.ring.generation else ():
            with self._sealing_with(older) as order:
                self._endpoint.send(peer, order)

    @contextmanager
    def _sealing_with(self, older: bytes) -> Iterator[UseKey]:
        """Yields the order that brings a user of the older key up to date."""
        ring = self.ring
        self._sealer.key = older
        try:
            yield UseKey(ring.keys[0], ring.generation)
        finally:
            self._sealer.key = ring.keys[0]

    def _on_order(self, _: Contact, order: Message) -> KeyReport:
        error = ""
        try:
            if (ring := self._after(order)) != self.ring:
                self._save(ring)
                self.adopt(ring)
        except OverlayError as failure:
            error = str(failure)
        return KeyReport(list(map(fingerprint, self.ring.keys)), self.ring.generation, error)

    def _after(self, order: Message) -> Keyring:
        ring = self.ring
        match order:
            case InstallKey(key):
                ring = ring.with_keys(*ring.keys, key)
            case UseKey(key, generation) if (generation, key) > (ring.generation, ring.keys[0]):
                ring = replace(ring.with_keys(key, *ring.keys), generation=generation)
            case RetireKeys(kept) if kept == fingerprint(ring.keys[0]):
                ring = ring.with_keys(ring.keys[0])
        if len(ring.keys) > KEYS_MAX:
            raise OverlayError(f"it holds {KEYS_MAX} keys already; run `overlay keys retire`")
        return ring
