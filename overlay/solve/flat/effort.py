"""What a search may spend, and what it gives back."""

import math
import threading
import time
from collections.abc import Callable

from msgspec import Struct, structs

from overlay.core.errors import InputError


class TooLarge(InputError):
    """The model would not fit in memory."""


class OutOfTime(Exception):
    """The time limit or a stop came while the model was being compiled."""


def _ignore(cost: int | None, bound: float) -> None:
    pass


class Effort(Struct, frozen=True):
    deadline: float
    """By `time.monotonic`."""
    stop: threading.Event
    workers: int | None
    report: Callable[[int | None, float], None] = _ignore
    """Told of the cost of a new solution, or None, and of a proved bound."""
    preferred: dict[int, int] = {}
    """The bin of each item in the previous solution."""

    def left_s(self) -> float:
        return self.deadline - time.monotonic()

    def spent(self) -> bool:
        return self.stop.is_set() or self.left_s() <= 0

    def within(self, seconds: float) -> "Effort":
        return structs.replace(self, deadline=min(self.deadline, time.monotonic() + seconds))

    def grace(self, seconds: float) -> "Effort":
        """An effort for a last step, which gets at least this long despite a stop or the time
        limit.
        """
        deadline = max(self.deadline, time.monotonic() + seconds)
        stop = threading.Event() if self.stop.is_set() else self.stop
        return structs.replace(self, deadline=deadline, stop=stop)

    def silent(self) -> "Effort":
        return structs.replace(self, report=_ignore)

    def without_bounds(self) -> "Effort":
        """For a restriction of the model, whose bounds say nothing of the whole."""
        return structs.replace(self, report=lambda cost, _: self.report(cost, -math.inf))


class Result(Struct, frozen=True):
    """The best that a search found, and what it proved."""

    values: list[int] | None = None
    cost: float = math.inf
    bound: float = -math.inf
    """No solution costs less. Infinite if there is none."""
    reason: str | None = None
    """Why the search ended unproved, if not for time."""

    @property
    def proved(self) -> bool:
        return self.bound >= self.cost

    def with_solution(self, other: "Result") -> "Result":
        """The better solution of the two, with this one's bound."""
        if other.cost >= self.cost:
            return self
        return structs.replace(self, values=other.values, cost=other.cost)

    def with_bound(self, bound: float) -> "Result":
        return structs.replace(self, bound=min(self.cost, max(self.bound, bound)))

    def merged(self, other: "Result") -> "Result":
        """With what another search of the same model found and proved."""
        return self.with_solution(other).with_bound(other.bound).because(other.reason)

    def curtailed(self, error: TooLarge) -> "Result":
        """A solution is worth having even if the model is too large to search for a better."""
        if self.values is None:
            raise error
        return self.because(f"the model is too large to search further: {error}")

    def because(self, reason: str | None) -> "Result":
        return structs.replace(self, reason=reason)


INFEASIBLE = Result(bound=math.inf)
