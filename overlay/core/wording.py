"""Puts what a user wrote into a message, where it can do no harm."""

from collections.abc import Iterable
from unicodedata import normalize

_CHOICES_SHOWN_MAX = 12
_QUOTED_CHARACTERS_MAX = 60


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that none acts on a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    """As `printable`, for a message whose line breaks are its own."""
    return "\n".join(map(printable, text.split("\n")))


def printable_message(text: str) -> str:
    """As `printable`, for an error. Its own line breaks are those before an indent of two spaces.

    So a line break in a path or a name is spelled out, wherever the message was put together.
    """
    return "\n  ".join(map(printable, text.split("\n  ")))


def quote(value: object) -> str:
    """A user's value for a message: short, and with control characters spelled out."""
    text = repr(value)
    return text if len(text) <= _QUOTED_CHARACTERS_MAX else text[:_QUOTED_CHARACTERS_MAX] + "..."


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that was most likely meant, if any is close."""
    from difflib import get_close_matches  # every command imports this module

    return next(iter(get_close_matches(word.lower(), known, n=1)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The likely fix for a word that is not among the known ones."""
    choices = list(known)
    if (likely := nearest(word, choices)) is not None:
        return f"did you mean {quote(likely)}?"
    more = ", ..." if len(choices) > _CHOICES_SHOWN_MAX else ""
    return printable(f"choose from: {', '.join(choices[:_CHOICES_SHOWN_MAX]) or '(none)'}{more}")


def lookalikes(texts: Iterable[str]) -> str | None:
    """A warning about the first two texts that a person would take for one, if there are any."""
    firsts: dict[str, str] = {}
    for text in texts:
        first = firsts.setdefault(normalize("NFKC", text).casefold().rstrip("."), text)
        if first != text:
            return f"{quote(first)} and {quote(text)} look alike but do not match; use one spelling"
    return None
