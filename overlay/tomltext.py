"""Parses the TOML that a user wrote. Every failure is an InputError with its place and a fix."""

import re
import tomllib
import unicodedata
from typing import Any

from overlay.core.errors import InputError
from overlay.wording import quote

_PLACE = re.compile(r"\(at line (\d+), column (\d+)\)$")


def parse_toml(text: str, origin: str, advice: str) -> dict[str, Any]:
    """`advice` is the usual fix for this kind of file."""
    try:
        text.encode()  # tomllib lets a lone surrogate through
        return tomllib.loads(text)
    except ValueError as error:
        fix = _stray_character(text, str(error)) or advice
        raise InputError(f"{origin}: not valid TOML: {error}; {fix}") from None
    except RecursionError:
        raise InputError(f"{origin}: arrays or tables are nested too deeply") from None


def _stray_character(text: str, complaint: str) -> str | None:
    """The fix, if tomllib stopped at a character that an editor does not show."""
    if not (place := _PLACE.search(complaint)):
        return None
    line, column = map(int, place.groups())
    char = text.replace("\r\n", "\n").split("\n")[line - 1][column - 1 : column]
    if char.isprintable() or char == "\t":
        return None
    if char == "\r":
        return "a line ends in a lone carriage return; save the file with LF or CRLF line ends"
    return f"there is an invisible {unicodedata.name(char, quote(char)).lower()} there; remove it"
