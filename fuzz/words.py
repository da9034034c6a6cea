"""Mutates text by whole words and lines, so that most inputs get past a parser's first stage."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from random import Random

_WORD = re.compile(
    rb"""(?P<text> "[^"\n]*" ) | (?P<number> -? [0-9] (?: \.?\w | (?<=e)- )* ) | (?P<name> \w+ )
       | (?P<blank> \s+ ) | (?P<symbol> [-=!<>&|]+ | . )""",
    re.VERBOSE,
)
_NUMBERS = b"0 -1 1 64 65 0.5 1e308 -1e308 1e-320 1e999 4611686018427387904 18446744073709551616"


class Words:
    def __init__(self, seeds: Sequence[bytes], extra: bytes) -> None:
        self._lines = [line for seed in seeds for line in seed.splitlines(keepends=True)]
        self._all = _cut([*seeds, extra, _NUMBERS])
        self._by_kind = defaultdict(list)
        for word, kind in self._all:
            self._by_kind[kind].append(word)

    def mutate(self, data: bytes, random: Random) -> bytes:
        if not data or random.random() < 0.3:
            lines = data.splitlines(keepends=True)
            return _splice(lines, random.choice(self._lines), random)
        matches = list(_WORD.finditer(data))
        words = [match[0] for match in matches]
        if random.random() < 0.25:
            return _splice(words, random.choice(self._all)[0], random)
        at = random.randrange(len(words))
        alike = random.choice(self._by_kind[matches[at].lastgroup] or [b""])
        if random.random() < 0.3:  # everywhere, as both ends of an element or all uses of a name
            return b"".join(alike if word == words[at] else word for word in words)
        return b"".join([*words[:at], alike, *words[at + 1 :]])


def _cut(texts: Iterable[bytes]) -> list[tuple[bytes, str | None]]:
    found = ((match[0], match.lastgroup) for text in texts for match in _WORD.finditer(text))
    return list(dict.fromkeys(found))


def _splice(parts: list[bytes], new: bytes, random: Random) -> bytes:
    """Insert, replace or delete one part."""
    at = random.randint(0, len(parts))
    removed, added = random.choice([(0, [new]), (1, [new]), (1, [])])
    return b"".join([*parts[:at], *added, *parts[at + removed :]])
