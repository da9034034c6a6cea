"""The soak's judges allow what the manual's guarantees do, and no more."""

import pytest

from benchmarks.soak.ledger import Hold, Increment, Ledger, Write, judge_counter, judge_lock

WRITES = [Write("old", True), Write("sure", True), Write("cut off", False), Write("last", False)]


@pytest.mark.parametrize(
    ("writes", "complete", "healed", "allowed"),
    [
        ([], True, False, [None]),
        (WRITES, True, True, ["last"]),
        (WRITES, False, True, ["last"]),
        (WRITES, True, False, ["sure", "cut off", "last"]),
        (WRITES, False, False, [None, "old", "sure", "cut off", "last"]),
        ([*WRITES, Write(None, True)], True, False, [None]),
    ],
)
def test_the_values_that_a_get_may_give(writes, complete, healed, allowed):
    ledger = Ledger()
    for write in writes:
        ledger.record("key", write)
    assert ledger.allowed("key", complete, healed) == allowed


@pytest.mark.parametrize(
    ("second", "seen", "final", "fault"),
    [
        (Increment(2, "b", True), "ab", 2, None),
        (Increment(1, "b", False), "a", 1, None),
        (Increment(2, "b", None), "a", 1, None),
        (Increment(2, "b", None), "ab", 2, None),
        (Increment(1, "b", True), "a", 1, "2 conditional puts"),
        (Increment(1, "b", None), "b", 1, "2 conditional puts"),
        (Increment(2, "b", False), "b", 2, "refused"),
        (Increment(2, "b", True), "a", 1, "ends at 1"),
        (Increment(2, "b", False), "a", 2, "ends at 2"),
    ],
)
def test_the_counter(second, seen, final, fault):
    found = next(judge_counter([Increment(1, "a", True), second], set(seen), final), None)
    assert fault in found if fault else found is None


@pytest.mark.parametrize(
    ("second", "fault"),
    [
        (Hold(2, 3, 11), None),
        (Hold(1.5, 1.4, 9), None),  # its answer came after its lease had ended
        (Hold(1.9, 3, 11), "at once"),
        (Hold(2, 3, 10), "did not rise"),
    ],
)
def test_the_lock(second, fault):
    found = next(judge_lock([second, Hold(1, 2, 10)]), None)
    assert fault in found if fault else found is None
