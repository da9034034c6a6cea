"""Where a new line goes, so that the order in which lines are added leaves no trace.

Adding at the very end would not commute. A new item instead takes its sorted place within the
ascending run that closes the list. Doing so never moves the start of that run, so any items added
in any order, in one run of the operators or in many, end in the same places. Where a file's
order has a meaning, `position = "end"` gives that up between runs, and passes no line.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
BLANKS = " \t"

_LINE = re.compile(r"(?!\Z)(.*?)(\r?\n|\Z)")


def place(
    items: Sequence[T],
    end: int,
    new: Sequence[str],
    rank: Callable[[T], Sequence[str]],
    ascending: int = 0,
) -> int:
    """The index, at most `end`, for an item of rank `new`. An empty rank ends the run.

    The caller may know that the last `ascending` items before `end` are in order.
    """
    start = end - ascending
    end = bisect_right(items, tuple(new), start, end, key=lambda item: tuple(rank(item)))
    if end > start:
        return end
    following = tuple(rank(items[start])) if ascending else None
    while end and (own := tuple(rank(items[end - 1]))) > tuple(new):
        if following is not None and own > following:
            break
        end, following = end - 1, own
    return end


def split_lines(text: str) -> list[tuple[str, str]]:
    """Each line and its ending. Unlike str.splitlines, a form feed or a lone CR ends nothing."""
    return _LINE.findall(text)


def line_ending(text: str) -> str:
    """New lines end as the first line does."""
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
