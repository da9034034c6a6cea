"""Reads a file of values: JSON, or ConfSolve's own notation if its name ends in `.cson`."""

import json
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput
from msgspec import Struct

from overlay.core.errors import InputError
from overlay.files.textfile import read_text
from overlay.solve.language.limits import DOCUMENT_BYTES_MAX

_SOLVED = ("optimal", "feasible")
_STATUSES = (*_SOLVED, "infeasible", "unknown")
_CSON = r"""
    map: "{" (field ("," field)* ","?)? "}"
    field: NAME ":" value
    ?value: SIGNED_INT                         -> number
          | "true"                             -> true
          | "false"                            -> false
          | "[" (value ("," value)*)? "]"      -> members
          | NAME map                           -> instance
          | NAME "." NAME                      -> item
          | "ref" PATH                         -> reference
    NAME: /[A-Za-z_]\w*/
    PATH: /\w+(\.\w+|\[\d+\])*/
    %import common (SIGNED_INT, WS, CPP_COMMENT)
    %ignore WS
    %ignore CPP_COMMENT
"""


class Document(Struct):
    """Values as JSON has them, and the name that messages give their source."""

    name: str
    values: dict[str, Any]
    envelope: dict[str, Any] = {}
    """The whole output of an earlier run, if the values came in one."""


def read_document(path: Path) -> Document:
    text = read_text(path, DOCUMENT_BYTES_MAX)
    try:
        data = _parse_cson(text) if path.suffix.lower() == ".cson" else json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{path}:{error.lineno}:{error.colno}"
        raise InputError(f"{place}: not JSON ({error.msg}); write it as --json does") from None
    except UnexpectedInput as error:
        place = f"{path}:{error.line}:{error.column}"
        raise InputError(f"{place}: not CSON; write values as in {{ x: 1, y: [2, 3] }}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: nested too deeply, or a number is too long") from None
    return as_document(str(path), data)


def as_document(name: str, data: object) -> Document:
    """Takes either a map of values or the whole output of a run."""
    if not isinstance(data, dict):
        raise InputError(f'{name}: expected a map of the variables, such as {{"x": 1}}')
    if "values" not in data or data.get("status") not in _STATUSES:
        return Document(name, data)
    if data["status"] not in _SOLVED or not isinstance(data["values"], dict):
        problem = f"this run ended as {data['status']}, with no configuration"
        raise InputError(f"{name}: {problem}; give the output of one that found a solution")
    return Document(name, data["values"], data)


def _parse_cson(text: str) -> object:
    return Lark(_CSON, start="map", parser="lalr", transformer=_AsJson()).parse(text)


class _AsJson(Transformer[Token, object]):
    def map(self, fields: list[tuple[str, object]]) -> object:
        return dict(fields)

    def field(self, parts: list[Any]) -> tuple[str, object]:
        return str(parts[0]), parts[1]

    def number(self, parts: list[Token]) -> int:
        return int(parts[0])

    def true(self, parts: list[Token]) -> bool:
        return True

    def false(self, parts: list[Token]) -> bool:
        return False

    def members(self, parts: list[object]) -> list[object]:
        return parts

    def instance(self, parts: list[object]) -> object:
        return parts[1]

    def item(self, parts: list[Token]) -> str:
        return ".".join(parts)

    def reference(self, parts: list[Token]) -> str:
        return f"@{parts[0]}"
