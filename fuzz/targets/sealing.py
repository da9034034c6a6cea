"""A sealed datagram opens at most once and only unchanged, and no replay shuts a live sender out.

Each three bytes of an input send, replay, damage or splice a datagram, or change a sender's keys.
The receiver has fewer windows than there are senders, so epochs and challenges come into play.
"""

from contextlib import suppress
from random import Random

from overlay.host.network.sealing import WINDOW, Refused, Sealer, WrongEpoch
from overlay.keys.ring import KEY_BYTES

SEEDS = [Random(seed).randbytes(300) for seed in range(4)]
KEYS = [bytes([number]) * KEY_BYTES for number in range(2)]
ADDRESS = bytes(18)
SENDERS = 3


class _Link:
    """What is sent waits in `recorded`, from where it may arrive at any time, and many times."""

    def __init__(self) -> None:
        self.receiver = Sealer(KEYS, ADDRESS, windows_max=SENDERS - 1)
        self.senders = [Sealer(KEYS, bytes([n]) * 18) for n in range(1, SENDERS + 1)]
        self.recorded: list[bytes] = []
        self._frames: dict[bytes, tuple[bytes, bytes]] = {}

    def send(self, sender: Sealer) -> bytes:
        frame = b"frame %d" % len(self.recorded)
        self.recorded.append(datagram := sender.seal(ADDRESS, frame))
        self._frames[datagram] = frame, sender.key
        return datagram

    def deliver(self, datagram: bytes) -> bool:
        try:
            opened = self.receiver.open(datagram)
        except WrongEpoch as refusal:
            self.recorded.append(challenge := self.receiver.seal(b"", refusal.challenge))
            self.deliver_back(challenge)
            return False
        except Refused:
            return False
        assert opened == self._frames.pop(datagram)
        return True

    def deliver_back(self, datagram: bytes) -> None:
        for sender in self.senders:
            with suppress(Refused):
                sender.open(datagram)


def check(data: bytes) -> None:
    link = _Link()
    link.send(link.senders[0])
    for verb, first, second in zip(*[iter(data)] * 3, strict=False):
        sender = link.senders[first % SENDERS]
        old, other = (link.recorded[-1 - each % len(link.recorded)] for each in (first, second))
        at = second % len(old)
        match verb % 8:
            case 0:
                link.send(sender)
            case 1:
                assert link.deliver(link.send(sender)) or link.deliver(link.send(sender))
            case 2:
                link.deliver_back(old)
            case 3:
                link.deliver(old[:at] + bytes([verb]) + old[at + 1 :])
            case 4:
                link.deliver(old[:at] + other[at:] * (verb // 8 % 3))
            case 5:
                sender.set_keys(KEYS[:: 1 if second % 2 else -1])
            case 6:
                sender._counter += WINDOW - second % 4  # as if it had sent these to others
            case 7:
                link.deliver(old)
