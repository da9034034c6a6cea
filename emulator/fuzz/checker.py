"""What the checkers share: how they watch a node's calls, and how they report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeVar

from emulator.fleet import Fleet, Host
from overlay.core.errors import Unreachable
from overlay.core.operation import Operation

Invariant = Literal[
    "no-double-count",
    "no-lost-record",
    "no-false-match",
    "no-exception",
    "one-overlay",
    "exact-totals",
    "records-repaired",
    "exact-search",
]

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Failure:
    invariant: Invariant
    at_s: float
    detail: str
    traceback: str = ""
    """Of an exception in node code."""

    def __str__(self) -> str:
        return f"{self.invariant} at {self.at_s:.3f} s: {self.detail}"


class Broken(Exception):
    """Ends a trial at once. Node code catches only its own errors, so this passes through it."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Checker:
    """Made before the first host starts. It sends nothing until the faults are over."""

    goal: Invariant
    """What must come true after the faults."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        fleet.on_boot.append(self.watch)

    def watch(self, host: Host) -> None:
        """Listen to a node that is about to start."""

    def unmet(self) -> str | None:
        """How the nodes' state still falls short of the goal."""
        return None

    def probe(self) -> str | None:
        """Ask the settled fleet. Returns what it could not answer yet; a wrong answer fails."""
        return None

    def fail(self, invariant: Invariant, detail: str) -> NoReturn:
        raise Broken(Failure(invariant, self.fleet.now_s, detail))

    def await_result(self, operation: Operation[T]) -> T | Unreachable:
        try:
            return self.fleet.wait(operation)
        except Unreachable as error:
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
