"""Gives an emulated fleet cluster keys, so that it can rotate them as a real one does.

Nothing is encrypted. A datagram carries a short label of its key, and a host that lacks that key
drops it. Traces cannot decode labelled datagrams, so a fleet has keys only if it asks for them.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from emulator.engine.events import Receiver
from emulator.fleet import Fleet, Host
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps, result_of
from overlay.core.runtime import Runtime
from overlay.keys.holder import KeyHolder
from overlay.keys.ring import KEY_BYTES, Keyring, fingerprint
from overlay.keys.service import TIMEOUT, KeyListing, Keys
from overlay.node import Node

LABEL_BYTES = 4


class Keyrings:
    """Make it before any host starts, in a fleet that runs in one process."""

    def __init__(self, fleet: Fleet) -> None:
        self.stored: dict[Host, Keyring] = {}
        """What is on each host's disk. A host with none copies that of the longest-running host."""
        self.dropped: Counter[Host] = Counter()
        """Datagrams that came under a key which their receiver lacked."""
        self._fleet = fleet
        self._random = Random(f"keys {fleet.engine.seed}")
        first = self.new_key()
        self._founding = Keyring((first,), fingerprint(first))
        fleet.on_boot.append(self._equip)
        fleet.on_wipe.append(lambda host: self.stored.pop(host, None))

    def new_key(self) -> bytes:
        return self._random.randbytes(KEY_BYTES)

    def service(self, host: Host) -> Keys:
        keys: Keys = host.node.services["keys"]
        return keys

    def rotate(self, host: Host) -> Operation[KeyListing]:
        """`overlay keys rotate`, on that host."""
        return self.service(host).rotate(self.new_key())

    def _equip(self, host: Host) -> None:
        live, node = self._fleet.live, host.node
        ring = self.stored.setdefault(host, self.stored[live[0]] if live else self._founding)
        sealer = _LabellingRuntime(host, ring.keys)
        holder = KeyHolder(node.membership, ring, sealer, partial(self.stored.__setitem__, host))
        node.add("keys", partial(Keys, holder=holder))
        node.endpoint.runtime = node.endpoint.paths.runtime = sealer
        host.machine.deliver = partial(self._open, host, holder, node.receive)

    def _open(
        self, host: Host, holder: KeyHolder, deliver: Receiver, datagram: bytes, source: bytes
    ) -> None:
        label, frame = datagram[:LABEL_BYTES], datagram[LABEL_BYTES:]
        key = next((key for key in holder.ring.keys if key.startswith(label)), None)
        if key is None:
            self.dropped[host] += 1
            return
        if key != holder.ring.keys[0]:
            holder.on_other_key(frame, source, key)
        deliver(frame, source)


def rotate(node: Node, key: bytes) -> Operation[KeyListing]:
    """`Keys.rotate`, except that a refusal fails the operation and is not raised."""
    return Procedure(node.runtime, TIMEOUT, _rotating(node.services["keys"], key))


def _rotating(keys: Keys, key: bytes) -> Steps[KeyListing]:
    return (yield from result_of(keys.rotate(key)))


class _LabellingRuntime(Runtime):
    """Stands between an endpoint and its machine, where a real host has its sealer."""

    def __init__(self, host: Host, keys: Sequence[bytes]) -> None:
        self._machine = host.machine
        self.set_keys(keys)

    @property
    def address(self) -> bytes:
        return self._machine.address

    @property
    def now(self) -> int:
        return self._machine.now

    def stream(self, service: str) -> Random:
        return self._machine.stream(service)

    def call_at(self, when: int, callback: Callable[[], object]) -> None:
        self._machine.call_at(when, callback)

    def set_keys(self, keys: Sequence[bytes]) -> None:
        self.key = keys[0]

    def send(self, address: bytes, datagram: bytes) -> None:
        self._machine.send(address, self.key[:LABEL_BYTES] + datagram)
