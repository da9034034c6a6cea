"""Slurm's ranges of host names, such as `rack[1-2]-node[001-064,070],login1`."""

import re
from itertools import product
from math import prod

from overlay.core.wording import quote

# Wider than what is valid, so that a mistyped range is refused. It takes no IPv6 address.
_LIKE_A_RANGE = re.compile(r"\[[0-9][0-9,/ -]*(:[0-9]+){0,2}(\]|$)")
_BRACKETS = re.compile(r"\[([^][]*)\]")
_SPAN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?:/([1-9][0-9]{0,17}))?)?")
_PATTERN = re.compile(r"(?:\[[^][]*\]|[^,])+")


def has_range(text: str) -> bool:
    return "[" in text and bool(_LIKE_A_RANGE.search(text))


def expand(text: str, hosts_max: int) -> list[str]:
    """The names that a text stands for: itself, if it has no range. Raises ValueError."""
    if not has_range(text):
        return [text]
    patterns = [_BRACKETS.split(pattern.strip()) for pattern in _PATTERN.findall(text)]
    try:
        count = sum(map(_count, patterns))  # first, as the library would fill memory
        if count <= hosts_max:
            return [name for pattern in patterns for name in _names(pattern)]
    except _BadRange:
        raise ValueError(
            f"{quote(text)} is not a range of hosts; write one such as node[001-064,070]"
        ) from None
    raise ValueError(f"{quote(text)} is more than the limit of {hosts_max:,} hosts")


class _BadRange(Exception):
    pass


def _count(parts: list[str]) -> int:
    """`parts` are by turns plain text and what stood in brackets."""
    if any(bracket in text for text in parts[::2] for bracket in "[]"):
        raise _BadRange
    return prod(sum(map(_length, spans.split(","))) for spans in parts[1::2])


def _length(span: str) -> int:
    match = _SPAN.fullmatch(span.strip())
    if not match or (first := int(match[1])) > (last := int(match[2] or first)):
        raise _BadRange
    return len(range(first, last + 1, int(match[3] or 1)))


def _names(parts: list[str]) -> list[str]:
    from ClusterShell.RangeSet import RangeSet, RangeSetParseError  # most files have no range

    try:
        choices = [RangeSet(part) if index % 2 else [part] for index, part in enumerate(parts)]
    except RangeSetParseError:
        raise _BadRange from None
    return ["".join(name) for name in product(*choices)]
