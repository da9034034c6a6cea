"""Parses the TOML that a user wrote. Every failure is an InputError with its place and a fix."""

import re
import unicodedata
from typing import Any

from overlay.core.errors import InputError
from overlay.core.wording import quote

NESTING_MAX = 64

# Sought before parsing, as the parser's time and memory grow with the square of a key's parts.
_DEEP_KEY = re.compile(
    rf"""[\n{{,] [ \t]*+ \[*+
        (?: [ \t]*+ (?: [\w-]++ | "(?:[^"\\\n]|\\.)*+" | '[^'\n]*+' ) [ \t]*+ \.
        ){{{NESTING_MAX}}}""",
    re.VERBOSE,
)
_PLACE = re.compile(r"\(at line (\d+), column (\d+)\)$")


class BadKey(ValueError):
    """A fault at `key`, which is dotted and relative to the table that is being checked."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = tuple(key.split("."))


def parse_toml(text: str, origin: str, advice: str) -> dict[str, Any]:
    """`advice` is the usual fix for this kind of file."""
    import tomli  # a node may have no settings file

    too_deep = f"arrays or tables are nested too deeply; the limit is {NESTING_MAX} levels"
    if key := _DEEP_KEY.search(f"\n{text}"):
        line = text.count("\n", 0, key.start()) + 1
        raise InputError(f"{origin}: line {line}: {too_deep}")
    try:
        text.encode()  # the parser lets a lone surrogate through
        data = tomli.loads(text)  # tomllib, compiled: three times as fast
    except ValueError as error:
        fix = _stray_character(text, str(error)) or advice
        raise InputError(f"{origin}: not valid TOML: {error}; {fix}") from None
    except RecursionError:
        raise InputError(f"{origin}: {too_deep}") from None
    if _levels(data) > NESTING_MAX:
        raise InputError(f"{origin}: {too_deep}")
    return data


def _levels(data: dict[str, Any]) -> int:
    count = 0
    level: list[Any] = [data]
    while level:
        count += 1
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    return count


def _stray_character(text: str, complaint: str) -> str | None:
    """The fix, if the parser stopped at a character that an editor does not show."""
    if not (place := _PLACE.search(complaint)):
        return None
    line, column = map(int, place.groups())
    char = text.replace("\r\n", "\n").split("\n")[line - 1][column - 1 : column]
    if char.isprintable() or char == "\t":
        return None
    if char == "\r":
        return "a line ends in a lone carriage return; save the file with LF or CRLF line ends"
    return f"there is an invisible {unicodedata.name(char, quote(char)).lower()} there; remove it"
