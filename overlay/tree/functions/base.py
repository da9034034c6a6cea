"""Aggregate functions: how one host's attributes become a summary, and how summaries merge."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from overlay.core.attributes import Value
from overlay.core.contact import hash_id
from overlay.expr import quote_name

S = TypeVar("S", bound="Summary")

Headcount = Annotated[int, Meta(ge=0, lt=2**40)]
"""Small enough that the sum over a leader's children can still be encoded."""


class Summary(Struct, array_like=True, frozen=True, gc=False):
    covered: Headcount
    excluded: Headcount
    """Hosts that lack the attribute, or whose value is not a finite number."""

    @property
    def hosts(self) -> int:
        """The hosts that it accounts for, covered or excluded."""
        return self.covered + self.excluded


class Aggregate(ABC, Generic[S]):
    summary_type: type[S]
    by: str | None = None
    """The attribute that splits its answer into groups."""
    grows = False
    """Whether its summary grows with the fleet, and so may become too large to send."""

    def __init__(self, text: str, attribute: str = "") -> None:
        self.text = text
        self.function = text.partition("(")[0]
        self.attribute = attribute
        self.key = hash_id(text) >> 32
        """Stands for the text on the wire."""
        self.internal = text.startswith(".")
        """It serves the node itself, and is not shown among the totals."""

    @abstractmethod
    def sample(self, attributes: Mapping[str, Value]) -> S: ...

    @abstractmethod
    def merge(self, summaries: Sequence[S]) -> S:
        """Combine the summaries of disjoint sets of hosts, in any order or grouping."""

    @abstractmethod
    def value(self, summary: S) -> Any:
        """The answer; None if no host is covered."""

    def note(self, summary: S) -> str | None:
        """Why the answer is empty, if it is."""
        if self.attribute and not summary.covered:
            return f"no host has a number for {quote_name(self.attribute)}"
        return None

    def fits(self, summary: S) -> bool:
        """Whether other hosts will accept a summary with so many parts."""
        return True

    def placeholder(self, summary: S) -> S:
        """A short summary that says there was no room for this one."""
        return summary


class Tally(Summary, frozen=True, gc=False):
    number: float = 0.0


class Fold(Aggregate[Tally]):
    """A function whose summary is one number: `sum`, `min` and `max`."""

    summary_type = Tally

    def __init__(self, text: str, attribute: str, fold: Callable[[Iterable[float]], float]) -> None:
        super().__init__(text, attribute)
        self._fold = fold

    def sample(self, attributes: Mapping[str, Value]) -> Tally:
        number = number_in(attributes, self.attribute)
        return Tally(0, 1) if number is None else Tally(1, 0, number)

    def merge(self, summaries: Sequence[Tally]) -> Tally:
        numbers = [each.number for each in summaries if each.covered]
        return Tally(*headcount(summaries), self._fold(numbers) if numbers else 0.0)

    def value(self, summary: Tally) -> float | None:
        return plain(summary.number) if summary.covered else None


class Average(Fold):
    def value(self, summary: Tally) -> float | None:
        total = super().value(summary)
        return None if total is None else total / summary.covered


class Count(Aggregate[Summary]):
    summary_type = Summary

    def sample(self, attributes: Mapping[str, Value]) -> Summary:
        return Summary(1, 0)

    def merge(self, summaries: Sequence[Summary]) -> Summary:
        return Summary(sum([each.covered for each in summaries]), 0)

    def value(self, summary: Summary) -> int:
        return summary.covered


COUNT = Count("count()")


def number_in(attributes: Mapping[str, Value], name: str) -> float | None:
    """The attribute's value if that is a finite number, with only one kind of zero."""
    value = attributes.get(name)
    return value + 0.0 if isinstance(value, int | float) and math.isfinite(value) else None


def plain(number: float) -> float | None:
    """As users see it: 8.0 is 8, and what is not finite is None."""
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def headcount(summaries: Sequence[Summary]) -> tuple[int, int]:
    """The hosts covered and excluded, over all."""
    covered = sum([each.covered for each in summaries])
    return covered, sum([each.excluded for each in summaries])
