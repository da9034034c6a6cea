"""Sealing: what opens, what does not, and that nothing opens twice."""

import pytest

from overlay.core.contact import pack_address
from overlay.core.wire import DATAGRAM_BYTES_MAX, ENVELOPE_BYTES, FRAME_BYTES_MAX
from overlay.host.network.sealing import WINDOW, Refused, Sealer, WrongEpoch

KEY, OTHER_KEY = bytes(32), bytes([1] * 32)
HERE, THERE = pack_address("127.0.0.1", 1), pack_address("127.0.0.1", 2)


def outcome(sealer, datagram):
    try:
        return sealer.open(datagram)[0]
    except Refused as refusal:
        return refusal.reason


def test_the_envelope_is_the_size_that_the_emulator_charges():
    frame = b"secret".ljust(FRAME_BYTES_MAX)
    datagram = Sealer([KEY], HERE).seal(THERE, frame)
    assert len(datagram) == len(frame) + ENVELOPE_BYTES == DATAGRAM_BYTES_MAX
    assert b"secret" not in datagram
    assert Sealer([OTHER_KEY, KEY], THERE).open(datagram) == (frame, KEY)


def test_no_altered_cut_or_foreign_datagram_opens_or_spoils_the_true_one():
    datagram, receiver = Sealer([KEY], HERE).seal(THERE, b"frame"), Sealer([KEY], THERE)
    number, size = int.from_bytes(datagram), len(datagram)
    altered = [(number ^ 1 << bit).to_bytes(size) for bit in range(8 * size)]
    cut = [datagram[:length] for length in range(size)]
    others = [datagram + b"\0", Sealer([OTHER_KEY], HERE).seal(THERE, b"frame")]
    assert {outcome(receiver, each) for each in altered + cut + others} == {"unsealed"}
    assert outcome(receiver, datagram) == b"frame"


def test_datagrams_open_once_in_any_order_within_the_window():
    sender, receiver = Sealer([KEY], HERE), Sealer([KEY], THERE)
    stale, *datagrams = [sender.seal(THERE, b"frame") for _ in range(WINDOW + 1)]
    assert {outcome(receiver, each) for each in datagrams[1::2] + datagrams[::2]} == {b"frame"}
    assert {outcome(receiver, each) for each in [stale, *datagrams]} == {"replayed"}


def test_a_replay_fails_after_its_window_was_evicted_but_its_sender_carries_on():
    sender, receiver = Sealer([KEY], HERE), Sealer([KEY], THERE, windows_max=2)
    recorded, challenges = [], []
    for _ in range(3):
        recorded.append(sender.seal(THERE, b"frame"))
        assert outcome(receiver, recorded[-1]) == b"frame"
        for _ in range(2):
            outcome(receiver, Sealer([KEY], HERE).seal(THERE, b"crowd"))
        with pytest.raises(WrongEpoch) as refusal:
            receiver.open(sender.seal(THERE, b"frame"))
        challenges.append(receiver.seal(HERE, refusal.value.challenge))
        assert {outcome(sender, each) for each in reversed(challenges)} == {"challenge"}
        assert {outcome(receiver, each) for each in recorded} == {"wrong_epoch"}
    assert outcome(receiver, sender.seal(THERE, b"frame")) == b"frame"


def test_a_change_of_keys_keeps_the_windows_and_forgets_the_old_key():
    sender, receiver = Sealer([KEY], HERE), Sealer([KEY], THERE)
    datagram = sender.seal(THERE, b"frame")
    receiver.open(datagram)
    receiver.set_keys([OTHER_KEY, KEY])
    assert outcome(receiver, datagram) == "replayed"
    receiver.set_keys([OTHER_KEY])
    assert outcome(receiver, sender.seal(THERE, b"frame")) == "unsealed"
