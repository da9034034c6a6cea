"""Puts a host's attributes where a template says `{{ name }}`. They stay text: none can add a
line, a field or a key, and none is ever part of a path."""

import re
from collections.abc import Callable, Mapping

from overlay.core.attributes import Value
from overlay.core.wording import quote
from overlay.policy.editing.records import is_field
from overlay.policy.editing.writable import flaw, reads_back
from overlay.policy.model import KeyEdit, PathOperator, RecordEdit
from overlay.policy.system import Failure

_PLACEHOLDER = re.compile(r'\{\{ *(?:([^\W\d][\w.-]*)|"(\{\{)") *\}\}')


def mark(text: str) -> str:
    """The text with each placeholder as one word between NULs, which no syntax splits."""
    return _PLACEHOLDER.sub(lambda match: match[2] or f"\0{match[1].lower()}\0", text)


def stray_braces(text: str) -> str:
    """The first line from a `{{` that begins no placeholder, if there is one."""
    _, braces, rest = _PLACEHOLDER.sub("_", text).partition("{{")
    return braces + rest.partition("\n")[0]


def fill(operator: PathOperator, attributes: Mapping[str, Value]) -> PathOperator:
    edit = operator.edit
    if isinstance(edit, RecordEdit):
        columns = edit.syntax

        def in_record(text: str) -> str:
            return _fill(text, attributes, lambda value: is_field(columns, value))

        make = tuple((field, in_record(value)) for field, value in edit.make)
        edit = edit._replace(line=edit.line and in_record(edit.line), make=make)
    elif isinstance(edit, KeyEdit) and edit.value:
        edit = edit._replace(value=_fill(edit.value, attributes, _is_plain))
        if not reads_back(edit):
            raise Failure(f"{quote(edit.value)} would not be read back as one value")
        edit = edit._replace(flaw=flaw(edit))
    content = operator.content and _fill(operator.content, attributes, lambda _: True)
    return operator._replace(content=content, edit=edit)


def _is_plain(value: str) -> bool:
    return not any(char in value for char in "\"';{}\\")


def _fill(text: str, attributes: Mapping[str, Value], fits: Callable[[str], bool]) -> str:
    parts = text.split("\0")
    for index in range(1, len(parts), 2):
        name = parts[index]
        if name not in attributes:
            raise Failure(f"this host has no attribute {quote(name)}")
        value = parts[index] = str(attributes[name])
        if not (value.isprintable() and fits(value)):
            raise Failure(f"the attribute {name} is {quote(value)}, which would not stay one value")
    return "".join(parts)
