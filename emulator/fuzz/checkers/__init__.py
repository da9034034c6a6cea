"""The invariants of the fault search, and what their checkers share.

A checker reads nodes from outside, and changes no datagram until the scenario has ended. Where the
truth is in doubt the fleet gets the benefit, so that each failure is a real one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, TypeVar

from emulator.fleet import Fleet, Host
from emulator.observers.reachability import Reachability
from emulator.playback.timeline import OBSERVERS, Timeline
from overlay.core.errors import OverlayError
from overlay.core.operation import Operation

Invariant = Literal[
    # at every moment
    "no-double-count",
    "no-false-complete",
    "no-false-failure",
    "no-false-match",
    "left-stays-left",
    "no-lost-record",
    "no-lost-write",
    "no-stale-read",
    "no-false-absence",
    "one-winner",
    "no-false-conflict",
    "exact-lifetimes",
    "no-false-full",
    "no-storm",
    "no-exception",
    # after the faults
    "one-overlay",
    "exact-totals",
    "exact-search",
    "records-repaired",
    "writes-resume",
    "exact-jobs",
    "one-policy",
    "one-key",
]

LOSS_MAX = 0.1
"""On a network that loses more, every host counts as degraded, and so none is steady."""

T = TypeVar("T")
Group = Sequence[Host]
"""Live hosts that chains of addresses tie together."""


@dataclass(frozen=True, slots=True)
class Failure:
    invariant: Invariant
    at_s: float
    detail: str
    traceback: str = ""
    """Of an exception in node code."""

    def __str__(self) -> str:
        return f"{self.invariant} at {self.at_s:.3f} s: {self.detail}"


class Stage:
    """What the checkers of one trial look at, and where they report."""

    def __init__(self, fleet: Fleet, report: Callable[[Failure], object]) -> None:
        self.fleet = fleet
        self.report = report
        self.has_steady_hosts = fleet.engine.network.loss <= LOSS_MAX
        self.timeline = Timeline(fleet.engine)
        """The checkers' own, which follows the scenario's in small steps."""
        self.reachability = Reachability(fleet, self.timeline)

    def every(self, period: int, look: Callable[[], object]) -> None:
        self.timeline.follow(((when, look) for when in count(period, period)), OBSERVERS)


class Checker:
    """Made before the first host starts. It sends nothing until the faults are over."""

    goal: Invariant
    """What must come true after the faults, if it overrides `unmet` or `probe`."""
    holds_apart = False
    """Whether the goal is also due in each group of a fleet that has fallen apart for good."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.fleet = stage.fleet
        stage.fleet.on_boot.append(self.watch)

    def watch(self, host: Host) -> None:
        """Listen to a node that is about to start."""

    def unmet(self, group: Group) -> str | None:
        """How the nodes' state still falls short of the goal."""
        return None

    def probe(self, group: Group) -> str | None:
        """Ask the settled fleet. Returns what it could not answer yet; a wrong answer fails."""
        return None

    def fail(self, invariant: Invariant, detail: str) -> None:
        self.stage.report(Failure(invariant, self.fleet.now_s, detail))

    def await_result(self, operation: Operation[T]) -> T | OverlayError:
        try:
            return self.fleet.wait(operation)
        except OverlayError as error:
            return error


def spy(service: object, method: str, listener: Callable[..., object]) -> None:
    """Show `listener` each operation that the method starts, followed by the call's arguments."""
    original = getattr(service, method)

    def call(*args: Any, **keywords: Any) -> object:
        operation = original(*args, **keywords)
        listener(operation, *args, **keywords)
        return operation

    setattr(service, method, call)


def differences(got: set[str], due: set[str]) -> str:
    parts = {"lacks": due - got, "should not have": got - due}
    return " and ".join(f"{verb} {', '.join(sorted(of))}" for verb, of in parts.items() if of)
