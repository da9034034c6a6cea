"""The text of a model, places in it, and the error that points to one."""

import unicodedata
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.wording import printable

_EXCERPT_CHARACTERS_MAX = 120


class Source:
    """A model's text, and the name that messages give it."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.text.split("\n"))]


class Place(Struct, frozen=True, gc=False):
    """A stretch of a model. It prints as `file:line:column`, both counted from one."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.start)

    @property
    def column(self) -> int:
        return self.start - self.source.line_starts[self.line - 1] + 1

    @property
    def text(self) -> str:
        """What is written there: on one line, shortened, and safe to print."""
        text = " ".join(self.source.text[self.start : self.end].split())
        more = "..." if len(text) > _EXCERPT_CHARACTERS_MAX else ""
        return printable(text[:_EXCERPT_CHARACTERS_MAX]) + more

    def to(self, last: "Place") -> "Place":
        return Place(self.source, self.start, last.end)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class ModelError(InputError):
    """A mistake at one place in a model."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"{place}: {problem}")
        self.place = place
