"""Reads a policy from TOML. Every fault is an InputError with the line, the cause and a fix."""

import re
from itertools import accumulate
from typing import Any

from overlay.core.errors import InputError
from overlay.core.wording import printable, quote
from overlay.expr import EVERY_HOST, Expression, parse
from overlay.files.tomltext import BadKey, parse_toml
from overlay.policy import NAME_CHARACTERS_MAX, POLICY_BYTES_MAX
from overlay.policy.forms import read_hooks, read_operator
from overlay.policy.model import Assertion, AttributeOperator, Policy
from overlay.policy.table import Table

ASSERTIONS_MAX = 50_000

_KEY_CHARACTERS_SHOWN = 60
_NAME = re.compile(r"\w[\w.-]*")
_UP_TO_A_HEADER = re.compile(
    r'''(?: [^"'\#\n]++ | \# [^\n]*+ | \n (?! [ \t]* \[\[ [ \t]* ["']?ensure["']? [ \t]* \]\] )
          | """ (?: [^"\\]++ | \\. | "(?!"") )*+ "{3,5} | \'{3} .*? \'{3,5}
          | " (?: [^"\\]++ | \\. )*+ " | ' [^']*+ '
        )*+ (\n?)''',
    re.VERBOSE | re.DOTALL,
)


def parse_policy(
    text: str, origin: str, base: str | None = None, is_signed: bool = False
) -> Policy:
    """`origin` names the text in messages. Relative paths start at `base`, or are refused.

    A text that `is_signed` can no longer be mended, so an edit that cannot be written is let
    through, to fail alone.
    """
    origin = printable(origin)
    top = Table(_load(text, origin), base)
    starts = _table_lines(text)
    try:
        top.only("name", "where", "ensure")
        name, where, tables = _name(top), _where(top) or EVERY_HOST, _tables(top)
    except BadKey as error:
        raise _refusal(_place(origin, _key_line(text, error, 1, None)), error) from None
    lines: list[int | None] = [*starts, None] if len(starts) == len(tables) else []
    assertions = []
    for number, data in enumerate(tables, 1):
        start, end = lines[number - 1 : number + 1] or (None, None)
        place = _place(origin, start) if start else f"{origin}: ensure {number}"
        try:
            table = Table(data, base, is_signed)
            assertions.append(_assertion(table, name, where, number, place))
        except BadKey as error:
            if start:
                place = _place(origin, _key_line(text, error, start, end) or start)
            raise _refusal(place, error) from None
    return Policy(name, where, tuple(assertions), text)


def _load(text: str, origin: str) -> dict[str, Any]:
    if len(text.encode(errors="replace")) > POLICY_BYTES_MAX:
        raise InputError(f"{origin}: larger than {POLICY_BYTES_MAX >> 20} MiB; split the policy")
    advice = (
        'text and modes need plain quotes, as in mode = "0644", '
        "and each assertion starts with [[ensure]]"
    )
    return parse_toml(text, origin, advice)


def _name(top: Table) -> str:
    name = top.text("name")
    if name is None:
        raise BadKey("name", 'a policy needs one; add name = "base" at the top')
    if len(name) > NAME_CHARACTERS_MAX or not _NAME.fullmatch(name):
        fix = f"use up to {NAME_CHARACTERS_MAX} letters, digits and _ . -"
        raise BadKey("name", f"{quote(name)} will not do; {fix}")
    return name


def _where(table: Table) -> Expression | None:
    text = table.text("where", lines=True)
    try:
        return None if text is None else parse(text)
    except InputError as error:
        raise BadKey("where", str(error)) from None


def _tables(top: Table) -> list[dict[str, Any]]:
    tables = top.data.get("ensure", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadKey("ensure", "start each assertion with [[ensure]], in double brackets")
    if len(tables) > ASSERTIONS_MAX:
        raise BadKey("ensure", f"a policy may have {ASSERTIONS_MAX:,} assertions; split it")
    return tables


def _assertion(table: Table, policy: str, scope: Expression, number: int, place: str) -> Assertion:
    subject, operator = read_operator(table)
    where = _where(table)
    chosen_by = scope.names + (where.names if where else ())
    if isinstance(operator, AttributeOperator) and operator.name in chosen_by:
        raise BadKey(
            "attribute",
            f"`where` reads {operator.name}, so the result would depend on the value that was "
            "there before; choose the hosts by other attributes",
        )
    needs = tuple(table.absolute("needs", path) for path in table.texts("needs"))
    options = needs, table.flag("template"), *read_hooks(table)
    return Assertion(policy, number, place, printable(subject), operator, where, *options)


def _refusal(place: str, error: BadKey) -> InputError:
    key = printable(".".join(error.key)[:_KEY_CHARACTERS_SHOWN])
    return InputError(f"{place}: {key}: {error}")


def _place(origin: str, line: int | None) -> str:
    return f"{origin}: line {line}" if line else origin


def _table_lines(text: str) -> list[int]:
    """The line of each [[ensure]], which the parser does not keep."""
    stretches = (match[0] for match in _UP_TO_A_HEADER.finditer(f"\n{text}") if match[1])
    return list(accumulate(stretch.count("\n") for stretch in stretches))


def _key_line(text: str, error: BadKey, start: int, end: int | None) -> int | None:
    key = re.escape(".".join(error.key))
    assignment = re.compile(rf"""[ \t\[]*["']?{key}["']?[ \t]*[=.\]]""")
    lines = enumerate(text.split("\n")[start - 1 : end and end - 1], start)
    return next((number for number, line in lines if assignment.match(line)), None)
