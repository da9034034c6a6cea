"""The processes, or ranks, that share one run. A lone process is the case of one rank.

Every rank plays the whole scenario and knows the whole truth, but runs only its own hosts' nodes.
Ranks meet in exchanges, which all must make in the same order. That is all that they ask of a
transport. A rank that fails says so in place of its next parcel, so none is left waiting.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import format_exception
from typing import Any, NamedTuple, TypeVar

from overlay.core.errors import OverlayError

T = TypeVar("T")
Swap = Callable[[list[Any]], list[Any]]
"""Gives the n-th item to rank n, and returns what each rank gave to this one."""


class RankFailed(OverlayError):
    """Another rank could not go on."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class _Failure(NamedTuple):
    message: str
    exit_status: int = 1


class Ranks:
    def __init__(self, number: int = 0, count: int = 1, swap: Swap = list) -> None:
        self.number = number
        self.count = count
        self.first = number == 0
        """The first rank alone prints, and writes files."""
        self._swap = swap
        self._disbanded = False

    def owner(self, machine: int) -> int:
        """Machines are dealt out in turn, which spreads the joins as evenly as the load."""
        return machine % self.count

    def exchange(self, purpose: str, parcels: list[T]) -> list[T]:
        """Give each rank its parcel, and take one from each."""
        received = self._swap([(purpose, parcel) for parcel in parcels])
        for each in received:
            if isinstance(each, _Failure):
                self._disbanded = True
                raise RankFailed(*each)
        if any(each[0] != purpose for each in received):
            self._disbanded = True
            raise RankFailed("the ranks are out of step; give them all the same files and options")
        return [parcel for _, parcel in received]

    def gather(self, value: T, purpose: str = "values") -> list[T]:
        """Each rank's value, on every rank."""
        return self.exchange(purpose, [value] * self.count)

    def total(self, part: int) -> int:
        return sum(self.gather(part))

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails on any rank, it fails on all."""
        try:
            yield
            self.gather(None, "the end")
        except BaseException as error:
            if not self._disbanded:
                self._disbanded = True
                self._swap([self._describe(error)] * self.count)
            raise

    def _describe(self, error: BaseException) -> _Failure:
        if isinstance(error, OverlayError):
            return _Failure(f"rank {self.number}: {error}", error.exit_status)
        lines = "".join(format_exception(error)).splitlines()
        return _Failure("\n  ".join([f"rank {self.number} failed:", *lines]))
