"""Whatever pieces arrive, only whole frames are delivered, each once, and nothing is held for ever.

Each four bytes of an input are a piece, a request to resend, a frame to send, or a pause.
"""

from random import Random

from emulator.engine.events import Engine
from overlay.core.contact import make_contact
from overlay.core.fragments import HELD_FRAGMENTS_MAX, Fragments
from overlay.core.messages import FRAGMENT_BYTES, FRAGMENTS_MAX, Fragment, Resend
from overlay.core.round_trips import RoundTrips
from overlay.core.runtime import MILLISECOND, SECOND
from overlay.core.wire import Malformed, decode, encode

SEEDS = [bytes([0, 1, 0, 0, 0, 1, 1, 0]), *(Random(seed).randbytes(400) for seed in range(4))]
PEERS = [make_contact(number, 1, bytes(8), bytes(18)) for number in range(2)]
TOTALS = (2, 3, 4, FRAGMENTS_MAX)


def check(data: bytes) -> None:
    engine = Engine(1)
    machine = engine.add_machine()
    machine.boot()
    delivered: list[bytes] = []
    fragments = Fragments(
        machine, RoundTrips(), _check_sent, lambda frame, _: delivered.append(frame)
    )
    for verb, transfer, index, size in zip(*[iter(data)] * 4, strict=False):
        peer, total = PEERS[transfer % 2], TOTALS[size % 4]
        match verb % 8:
            case 5:
                fragments.on_resend(peer, Resend(transfer // 2, [index, size]))
            case 6:
                fragments.split(peer, bytes(FRAGMENT_BYTES * (2 + size % 4)))
            case 7:
                engine.run_until(engine.now + size * 10 * MILLISECOND)
            case _:
                label = bytes([transfer, size % 4, index % 5])
                try:
                    fragments.on_fragment(peer, Fragment(transfer // 2, index % 5, total, label))
                except Malformed:
                    continue
        assert fragments._incoming.currsize <= HELD_FRAGMENTS_MAX
    for frame in delivered:
        assert frame == b"".join(frame[:2] + bytes([n]) for n in range(TOTALS[frame[1]]))
    assert len({frame[0] for frame in delivered}) == len(delivered)
    engine.run_until(engine.now + 60 * SECOND)
    assert fragments._incoming.currsize == fragments._outgoing.currsize == 0


def _check_sent(_: bytes, message: Fragment | Resend) -> None:
    assert decode(encode(message), type(message)) == message
