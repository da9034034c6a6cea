"""Unified diffs of large files with many edits.

Alone, `difflib` scans the rest of the file again for each edit. So lines that occur once on each
side are paired first, as in patience diff, and `difflib` sees only what lies between them.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher


def unified_diff(old: Sequence[str], new: Sequence[str], path: str) -> Iterator[str]:
    """The lines of `difflib.unified_diff`, for texts that differ."""
    yield f"--- {path}\n"
    yield f"+++ {path}\n"
    for hunk in _AnchoredMatcher(old, new).get_grouped_opcodes():
        first, last = hunk[0], hunk[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@\n"
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                yield from (f" {line}" for line in old[old_start:old_end])
            else:
                yield from (f"-{line}" for line in old[old_start:old_end])
                yield from (f"+{line}" for line in new[new_start:new_end])


class _AnchoredMatcher(SequenceMatcher[str]):
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks = [Match(0, 0, 0)]
        for block in _matches(self._old, self._new):
            last = blocks[-1]
            if (last.a + last.size, last.b + last.size) == (block.a, block.b):
                blocks[-1] = Match(last.a, last.b, last.size + block.size)
            else:
                blocks.append(block)
        return blocks


def _matches(old: Sequence[str], new: Sequence[str]) -> Iterator[Match]:
    """In order. The last is empty, and lies at the end of both."""
    old_start = new_start = 0
    for anchor in [*_anchors(old, new), Match(len(old), len(new), 0)]:
        old_gap, new_gap = old[old_start : anchor.a], new[new_start : anchor.b]
        if old_gap == new_gap:
            yield Match(old_start, new_start, len(old_gap))
        else:
            for each in SequenceMatcher(None, old_gap, new_gap).get_matching_blocks()[:-1]:
                yield Match(old_start + each.a, new_start + each.b, each.size)
        yield anchor
        old_start, new_start = anchor.a + 1, anchor.b + 1


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[Match]:
    """The most lines that occur once on each side, and in the same order."""
    in_old, in_new = _unique(old), _unique(new)
    places = {in_new[line]: place for line, place in in_old.items() if line in in_new}
    tops: list[int] = []  # for each length, the least place in `new` at which such a chain ends
    previous: dict[int, int | None] = {}
    for place in places:
        length = bisect_left(tops, place)
        previous[place] = tops[length - 1] if length else None
        tops[length : length + 1] = [place]
    chain, end = [], tops[-1] if tops else None
    while end is not None:
        chain.append(Match(places[end], end, 1))
        end = previous[end]
    return chain[::-1]


def _unique(lines: Sequence[str]) -> dict[str, int]:
    counts = Counter(lines)
    return {line: place for place, line in enumerate(lines) if counts[line] == 1}


def _span(start: int, end: int) -> str:
    """Lines count from 1, and an empty span names the line before it."""
    if end == start:
        return f"{start},0"
    return str(end) if end == start + 1 else f"{start + 1},{end - start}"
