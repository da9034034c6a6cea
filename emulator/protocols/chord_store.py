"""Records on a Chord ring: each is kept by its key's successor, and by the next few nodes.

Nothing repairs or moves a copy. As with any soft state, a record lasts while it is put again.
"""

from emulator.protocols.chord import TIMEOUT, Ack, Chord, Few
from emulator.protocols.roles import Store
from overlay.core.contact import Contact, hash_id
from overlay.core.errors import InputError, Unreachable
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps
from overlay.core.wire import Message
from overlay.node import BareNode


class Keep(Message, tag=1020):
    key: str
    value: bytes


class Fetch(Message, tag=1021):
    key: str


class Fetched(Message, tag=1022):
    value: bytes | None


class ChordStore(Store):
    """List it after the service that runs `Chord`."""

    def __init__(self, node: BareNode, replicas: Few = 6) -> None:
        rings = [each for each in node.services.values() if isinstance(each, Chord)]
        if not rings:
            raise InputError("ChordStore needs a ring; list a service of class Chord before it")
        self._ring, self._replicas = rings[-1], replicas
        self.records: dict[str, bytes] = {}
        node.endpoint.serve(Keep, self._on_keep)
        node.endpoint.serve(Fetch, lambda _, fetch: Fetched(self.records.get(fetch.key)), Fetched)

    def put(self, key: str, value: bytes) -> Operation[None]:
        return Procedure(self._ring.runtime, TIMEOUT, self._put(key, value))

    def get(self, key: str) -> Operation[bytes | None]:
        return Procedure(self._ring.runtime, TIMEOUT, self._get(key))

    def _put(self, key: str, value: bytes) -> Steps[None]:
        ring = self._ring
        owner = (yield from ring.find(hash_id(key))).owner
        for replica in (yield from ring.successors_of(owner))[: self._replicas - 1]:
            ring.endpoint.request(replica, Keep(key, value))
        if not (yield from ring.ask(owner, Keep(key, value))):
            raise Unreachable("the key's successor has failed")

    def _get(self, key: str) -> Steps[bytes | None]:
        owner = (yield from self._ring.find(hash_id(key))).owner
        if (value := (yield from self._fetch(owner, key))) is not None:
            return value
        for replica in (yield from self._ring.successors_of(owner))[: self._replicas - 1]:
            if (value := (yield from self._fetch(replica, key))) is not None:
                return value
        return None

    def _fetch(self, peer: Contact, key: str) -> Steps[bytes | None]:
        reply = yield from self._ring.ask(peer, Fetch(key))
        return reply.value if isinstance(reply, Fetched) else None

    def _on_keep(self, _: Contact, keep: Keep) -> Ack:
        self.records[keep.key] = keep.value
        return Ack()
