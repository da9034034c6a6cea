"""Where new lines go.

The new lines of one run are sorted among themselves, so its order leaves no trace, and by default
they pass no old line. Then separate runs do not commute. For that, an edit may ask for its sorted
place within the ascending run that closes the list. Taking it never moves the start of that run, so
any such items, added in any order, end in the same places.
"""

import re
from collections.abc import Callable
from heapq import merge
from typing import TypeVar

T = TypeVar("T")
BLANKS = " \t"
SCRIPT_MARK = "#!"

_LINE = r".*\n|.+"


def place(
    items: list[T], end: int, merged: list[T], appended: list[T], rank: Callable[[T], list[str]]
) -> None:
    """Append new items at `end`, or merge them into the run there, which an empty rank ends."""

    def order(item: T) -> tuple[bool, list[str]]:
        return not (own := rank(item)), own

    merged, start = sorted(merged, key=order), end
    if merged and (least := rank(merged[0])):
        following = None
        while start and (own := rank(items[start - 1])) > least and own <= (following or own):
            start, following = start - 1, own
    items[start:end] = [*merge(items[start:end], merged, key=rank), *sorted(appended, key=order)]


def split_lines(text: str, spans: str = "") -> list[str]:
    """With their endings, and what `spans` matches as one. A form feed or a CR ends nothing."""
    return re.findall(f"{spans}|{_LINE}" if spans else _LINE, text)


def without_ending(line: str) -> str:
    return line[:-1].removesuffix("\r") if line[-1:] == "\n" else line


def line_ending(text: str) -> str:
    """New lines end as the first line does."""
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
