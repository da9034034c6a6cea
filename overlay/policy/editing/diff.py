"""Unified diffs of large files with many edits.

Alone, `difflib` scans the rest of the file again for each edit. So lines that occur once on each
side are paired first, as in patience diff, and `difflib` sees only what lies between them, a
window at a time.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

WINDOW_LINES = 500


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
    a = b = size = 0  # the run of anchors so far
    for old_place, new_place in [*_anchors(old, new), (len(old), len(new))]:
        if old[a + size : old_place] != new[b + size : new_place]:
            yield Match(a, b, size)
            yield from _between(old, new, range(a + size, old_place), range(b + size, new_place))
            a, b = old_place, new_place
        size = old_place - a + 1
    yield Match(a, b, size - 1)
    yield Match(len(old), len(new), 0)


def _between(old: Sequence[str], new: Sequence[str], left: range, right: range) -> Iterator[Match]:
    """Each window starts where the last match of the one before it ends."""
    while left and right:
        a, b = left.start, right.start
        windows = old[a : a + len(left[:WINDOW_LINES])], new[b : b + len(right[:WINDOW_LINES])]
        *found, ends = SequenceMatcher(None, *windows).get_matching_blocks()
        yield from (Match(a + each.a, b + each.b, each.size) for each in found)
        last = found[-1] if found else ends
        left, right = left[last.a + last.size :], right[last.b + last.size :]


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the most lines that occur once on each side, and in the same order."""
    in_new = _unique(new)
    pairs = [(place, in_new[line]) for line, place in _unique(old).items() if line in in_new]
    tops: list[int] = []  # for each length, the least place in `new` at which such a chain ends
    lengths = []
    for _, place in pairs:
        lengths.append(length := bisect_left(tops, place))
        tops[length : length + 1] = [place]
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tops) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _unique(lines: Sequence[str]) -> dict[str, int]:
    counts = Counter(lines)
    return {line: place for place, line in enumerate(lines) if counts[line] == 1}


def _span(start: int, end: int) -> str:
    """Lines count from 1, and an empty span names the line before it."""
    if end == start:
        return f"{start},0"
    return str(end) if end == start + 1 else f"{start + 1},{end - start}"
