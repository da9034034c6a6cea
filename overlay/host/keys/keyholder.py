"""One node's part in a rotation: it obeys orders about its keys, and helps those who missed one.

Each change is on disk before it is in force or acknowledged. Only a key that a rotation made ever
travels: one from an operator's file stays on the host, which is how a thief is shut out.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from overlay.core.contact import Contact
from overlay.core.endpoint import Endpoint
from overlay.core.errors import OverlayError
from overlay.core.wire import Message, Natural, peek
from overlay.host.keys.keyring import KEYS_MAX, Keyring, fingerprint
from overlay.host.network.sealing import KEY_BYTES
from overlay.host.network.udp import UdpRuntime

Key = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]

log = logging.getLogger(__name__)


class ListKeys(Message, tag=68):
    """Asks for a report, as every order does."""


class InstallKey(Message, tag=69):
    """Accept this key too."""

    key: Key


class UseKey(Message, tag=70):
    """Seal with this key, unless a later rotation has come first."""

    key: Key
    generation: Natural


class RetireKeys(Message, tag=71):
    """Accept no other key, if this is the one in use."""

    fingerprint: str


class KeyReport(Message, tag=72):
    fingerprints: Annotated[list[str], Meta(min_length=1, max_length=KEYS_MAX)]
    generation: Natural
    error: str = ""


class KeyHolder:
    def __init__(self, ring: Keyring, path: Path, endpoint: Endpoint, runtime: UdpRuntime) -> None:
        self.ring = ring
        self._path = path
        self._endpoint = endpoint
        self._sealer = runtime.sealer
        runtime.on_other_key = self._teach
        for kind in (ListKeys, InstallKey, UseKey, RetireKeys):
            endpoint.serve(kind, self._on_order, KeyReport)

    def adopt(self, ring: Keyring) -> None:
        """Put in force keys that are on disk already."""
        if ring.keys != self.ring.keys:
            self._sealer.set_keys(ring.keys)
            used, *others = map(fingerprint, ring.keys)
            log.info("using key %s; also accepting %s", used, ", ".join(others) or "no other")
        self.ring = ring

    def _on_order(self, _: Contact, order: Message) -> KeyReport:
        error = ""
        try:
            if (ring := self._after(order)) != self.ring:
                ring.save(self._path)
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

    def _teach(self, frame: bytes, its_key: bytes) -> None:
        """A peer that missed a rotation can read nothing but the key that it still uses."""
        ring, heard = self.ring, peek(frame)
        # A lesson travels under the old key too, so answering one would never end.
        if ring.generation and heard.body.kind != UseKey.__struct_config__.tag:
            self._sealer.key = its_key
            try:
                self._endpoint.send(heard.sender, UseKey(ring.keys[0], ring.generation))
            finally:
                self._sealer.key = ring.keys[0]
