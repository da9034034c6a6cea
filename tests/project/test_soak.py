"""The soak's judge of reads allows what the DHT's guarantees do, and no more."""

import pytest

from benchmarks.soak.ledger import Ledger, Write

BEFORE = Write("before", 0, 0)
BOTH_SIDES = [BEFORE, Write("left 1", 1, 0), Write("right", 1, 1), Write("left 2", 1, 0)]


@pytest.mark.parametrize(
    ("writes", "allowed"),
    [
        ([], [None]),
        ([BEFORE, Write("after", 0, 0)], ["after"]),
        ([BEFORE, Write(None, 1, 0)], [None]),
        ([BEFORE, Write("failed", 1, None)], ["before", "failed"]),
        ([BEFORE, Write("failed", 1, None), Write("after", 1, 0)], ["failed", "after"]),
        (BOTH_SIDES, ["right", "left 2"]),
        ([*BOTH_SIDES, Write("healed", 2, 0)], ["healed"]),
    ],
)
def test_the_values_that_a_key_may_hold(writes, allowed):
    ledger = Ledger()
    for write in writes:
        ledger.record("key", write)
    assert ledger.allowed("key") == allowed
