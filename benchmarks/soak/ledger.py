"""What the manual's guarantees allow of the soak's records, counter and lock."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple


class Write(NamedTuple):
    value: str | None
    """None for a delete."""
    complete: bool
    """False too if it failed."""


class Ledger:
    """A key's writes never overlap, and one that failed is followed by one that succeeded."""

    def __init__(self) -> None:
        self._writes: dict[str, list[Write]] = defaultdict(lambda: [Write(None, True)])

    def record(self, key: str, write: Write) -> None:
        self._writes[key].append(write)

    def allowed(self, key: str, complete: bool, healed: bool) -> list[str | None]:
        """The values that a get may give, oldest first."""
        writes = self._writes[key]
        oldest = 0
        if healed:
            oldest = -1
        elif complete:
            oldest = max(at for at, write in enumerate(writes) if write.complete)
        return [write.value for write in writes[oldest:]]


class Increment(NamedTuple):
    count: int
    token: str
    succeeded: bool | None
    """None if it ended in an error, and may have taken effect."""


def judge_counter(increments: list[Increment], seen: set[str], final: int) -> Iterator[str]:
    """`seen` has the tokens that gets gave."""
    winners = Counter(each.count for each in increments if each.succeeded or each.token in seen)
    for count, number in winners.items():
        if number > 1:
            yield f"{number} conditional puts took the counter to {count}"
    for each in increments:
        if each.succeeded is False and each.token in seen:
            yield f"a put of {each.count} was refused, and yet it was read"
    possible = {each.count for each in increments if each.succeeded is not False}
    if final < max(winners, default=0) or not possible.issuperset(range(1, final + 1)):
        yield f"the counter ends at {final}, after {len(winners)} increments that are known"


class Hold(NamedTuple):
    """The time for which a client could count on a lock."""

    began: float
    ended: float
    fence: int


def judge_lock(holds: Iterable[Hold]) -> Iterator[str]:
    for earlier, later in pairwise(sorted(hold for hold in holds if hold.began < hold.ended)):
        if later.began < earlier.ended:
            yield f"two clients held the lock at once: {earlier} and {later}"
        elif later.fence <= earlier.fence:
            yield f"the fencing number did not rise: {earlier} and {later}"
