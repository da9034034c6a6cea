"""The forms that an `[[ensure]]` table may take, each read into its operator."""

import math
import re
import shlex
from collections.abc import Mapping

from overlay.core.attributes import Value
from overlay.core.runtime import SECOND
from overlay.core.wording import printable, quote, suggest
from overlay.files.duration import parse_duration
from overlay.files.tomltext import BadKey
from overlay.policy import DRAFT_MARK, TIMEOUT_S
from overlay.policy.dialects.catalog import KEY_FORMATS, RECORD_FORMATS, for_keys, for_records
from overlay.policy.dialects.dialect import Dialect
from overlay.policy.editing.records import disagree, is_field, selects, split
from overlay.policy.editing.sections import DEPTH_MAX
from overlay.policy.editing.writable import flaw, reads_back
from overlay.policy.model import (
    AttributeOperator,
    Columns,
    CommandOperator,
    Fields,
    KeyEdit,
    Layout,
    Operator,
    PathOperator,
    Position,
    RecordEdit,
    Step,
)
from overlay.policy.system import Kind
from overlay.policy.table import Table, as_text

FIELDS_MAX = 10_000
VALUE_CHARACTERS_MAX = 16_384
TIMEOUT_S_MAX = 86_400

_COMMON = ("where", "needs")
_PATH = (*_COMMON, "absent", "owner", "group", "on_change")
_FILE = (*_PATH, "file", "mode", "template", "validate")
_RECORD = (
    "record",
    "line",
    "make",
    "fields",
    "separator",
    "comment",
    "header",
    "format",
    "position",
)
_KEY = ("key", "value", "section", "format", "separator", "position")
_SUBJECTS = ("file", "directory", "link", "attribute", "command")
_STEP = re.compile(r"(.+?)\s*\[\s*([^\s=\]]+)\s*=\s*(.*?)\s*\]")


def read_operator(table: Table) -> tuple[str, Operator]:
    """The operator, and what it is about in a few words."""
    if table.data.keys().isdisjoint(_SUBJECTS):
        table.only(*_SUBJECTS, *_FILE, *_RECORD, *_KEY, "content", "target", "probe", "repair")
    match table.one_of("ensure", *_SUBJECTS):
        case "file":
            return _file(table)
        case "directory":
            table.only(*_PATH, "directory", "mode")
            return _path(table, "directory")
        case "link":
            table.only(*_PATH, "link", "target")
            is_present = table.one_of("link", "target", "absent") == "target"
            return _path(table, "link", table.required("target") if is_present else None)
        case "attribute":
            return _attribute(table)
        case _:
            return _command(table)


def read_hooks(table: Table) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words of `validate` and of `on_change`. The draft comes last unless `{}` places it."""
    validate = _arguments(table, "validate") if "validate" in table.data else ()
    if validate and not any(DRAFT_MARK in word for word in validate[1:]):
        validate += (DRAFT_MARK,)
    return validate, _arguments(table, "on_change") if "on_change" in table.data else ()


def _file(table: Table) -> tuple[str, PathOperator]:
    edit: RecordEdit | KeyEdit
    if "record" in table.data:
        table.only(*_FILE, *_RECORD)
        edit = _record_edit(table)
        part = "record " + " ".join(f"{k}={v}" for k, v in table.data["record"].items())
    elif "key" in table.data:
        table.only(*_FILE, *_KEY)
        edit = _key_edit(table)
        part = "key " + " > ".join([*table.texts("section"), edit.key])
    else:
        for key in table.data:
            if key in _RECORD or key in _KEY:
                selector = 'record = { 1 = "tftp" }' if key in _RECORD else 'key = "port"'
                raise BadKey(key, f"say what this edits, as in {selector}")
        table.only(*_FILE, "content", "record", "key")
        content = table.text("content", lines=True)
        return _path(table, "file", content and table.marked("content", content))
    subject, operator = _path(table, "file", edit=edit)
    return f"{subject}, {part}", operator


def _path(
    table: Table, kind: Kind, content: str | None = None, edit: RecordEdit | KeyEdit | None = None
) -> tuple[str, PathOperator]:
    path = _location(table, kind)
    absent = table.flag("absent") and not edit
    for key in ("content", "mode", "owner", "group", "validate"):
        if absent and key in table.data:
            raise BadKey(key, f"an absent {kind} has no {key}; remove one of the two")
    access = _mode(table), _account(table, "owner"), _account(table, "group")
    return f"{kind} {path}", PathOperator(path, kind, absent, content, edit, *access)


def _location(table: Table, kind: Kind) -> str:
    path = table.absolute(kind, table.required(kind))
    if path == "/":
        raise BadKey(kind, "the root directory cannot be managed; name a path under it")
    return path


def _mode(table: Table) -> int | None:
    mode = table.data.get("mode")
    if mode is None:
        return None
    if isinstance(mode, str) and re.fullmatch(r"(0o?)?[0-7]{3,4}", mode):
        return int(mode, 8)
    cause = f"{quote(mode)} is not a mode"
    if isinstance(mode, int):
        cause = "a bare number could be octal or decimal"
    elif isinstance(mode, str) and re.match(r"[ugoa]*[-+=]", mode):
        reads_bits = re.search(r"[-+=][rwxst]*[Xugo]", mode)
        cause = f"{quote(mode)} is " + (
            "stateful: what it sets depends on the bits that other changes left"
            if reads_bits
            else "symbolic, and such a mode can be stateful, as it builds on the one that is there"
        )
    raise BadKey("mode", f'{cause}; write an absolute mode in quotes, such as "0644" or "0755"')


def _account(table: Table, key: str) -> str | int | None:
    name = table.text(key)
    if name is None:
        return None
    if re.fullmatch("[0-9]{1,10}", name) and int(name) < 2**32 - 1:
        return int(name)
    if not name or ":" in name or name.lstrip("-").isdigit():
        raise BadKey(key, f"{quote(name)} is not one name or id; give `owner` and `group` apart")
    return 0 if name == "root" else name


def _record_edit(table: Table) -> RecordEdit:
    separator, comment = table.text("separator"), table.text("comment")
    if separator is not None and (len(separator) != 1 or separator == '"'):
        raise BadKey("separator", 'expected one character, as in ":"; the default is white space')
    separator = None if separator == " " else separator
    comment = "#" if comment is None else comment
    dialect = for_records(_location(table, "file"), _format(table, RECORD_FORMATS))
    columns, position = Columns(separator, comment, table.flag("header"), dialect), _position(table)
    listed = table.texts("fields")
    names = {name: field for field, name in enumerate(listed)}
    if len(names) < len(listed):
        raise BadKey("fields", "a name appears twice; give each field its own")
    selection = _fields(table, "record", names, columns)
    match table.one_of("record", "line", "make", "absent"):
        case "line":
            line = table.marked("line", table.required("line"))
            if not selects(selection, split(columns, line)):
                raise BadKey(
                    "line",
                    "`record` does not select this line, so each run would add it again; "
                    "make their fields agree, or set `separator`",
                )
            return RecordEdit(columns, selection, line, position=position)
        case "make":
            make = _fields(table, "make", names, columns)
            if disagree(selection, make):
                raise BadKey(
                    "make",
                    "changing a field that selects the record is stateful, as the next run would "
                    "not find it; assert the old record absent, and the new one with `line`",
                )
            return RecordEdit(columns, selection, make=make, width=len(names), position=position)
        case _:
            return RecordEdit(columns, selection)


def _fields(table: Table, key: str, names: dict[str, int], columns: Columns) -> Fields:
    fields: dict[int, str] = {}
    for name, given in table.entries(key, '1 = "tftp"').items():
        if name in names:
            field = names[name]
        elif re.fullmatch("[0-9]{1,9}", name) and 0 < int(name) <= FIELDS_MAX:
            field = int(name) - 1
        else:
            fix = suggest(name, names) if names else 'count from 1, or name them in fields = ["a"]'
            raise BadKey(key, f"{quote(name)} is not a field; {printable(fix)}")
        value = table.marked(key, as_text(key, given))
        if key == "record" and value != str(given):
            raise BadKey(key, "a selection cannot use attributes; select by another field")
        if not is_field(columns, value) or (field == 0 and value and not split(columns, value)):
            raise BadKey(key, f"{quote(given)} is not one field; check `separator` and `comment`")
        if fields.setdefault(field, value) != value:
            raise BadKey(key, f"field {field + 1} is given twice; keep one")
    if not fields:
        raise BadKey(key, 'name at least one field, as in { 1 = "tftp" }')
    return tuple(sorted(fields.items()))


def _key_edit(table: Table) -> KeyEdit:
    format, separator = _format(table, KEY_FORMATS), table.text("separator")
    dialect, named = (
        for_keys(_location(table, "file"), format, separator),
        KEY_FORMATS[format or "ini"],
    )
    layout = Layout(dialect, separator or dialect.separator)
    steps = tuple(map(_step, table.texts("section")))
    if len(steps) > (DEPTH_MAX if dialect.nests or named.nests else 1):
        cause = f"sections do not nest so deeply in {dialect.name} format; check `format`"
        raise BadKey("section", cause)
    edit = KeyEdit(layout, steps, table.required("key"), None, _position(table))
    if isinstance(value := table.data.get("value"), bool):
        raise BadKey("value", f'write it as the file spells it, in quotes: "{value}"'.lower())
    if table.one_of("key", "value", "absent") == "value":
        key, value = dialect.split_named(edit.key, table.marked("value", as_text("value", value)))
        edit = edit._replace(key=key, value=value)
    if not (cause := flaw(edit)):
        return edit
    # What only the path's dialect forbids is no fault of syntax, and spoils no other assertion.
    as_named = edit._replace(syntax=Layout(named, separator or named.separator))
    if table.is_signed or reads_back(edit) or reads_back(as_named):
        return edit._replace(flaw=cause)
    bare = edit._replace(value=None)
    key = "value" if reads_back(bare) else "key"
    raise BadKey(
        "section" if key == "key" and reads_back(bare._replace(section=())) else key,
        f"in {dialect.name} format this would not be read back as it is written; remove outer "
        "blanks and the format's own punctuation, or check `format` and `separator`",
    )


def _format(table: Table, known: Mapping[str, Dialect]) -> str | None:
    format = table.text("format") or None
    if format and format not in known:
        raise BadKey("format", f"{quote(format)} is not known; {suggest(format, known)}")
    return format


def _position(table: Table) -> Position:
    match table.text("position"):
        case None | "sorted" | "end" as position:
            return position
        case other:
            raise BadKey("position", f'{quote(other)} is not known; write "sorted" or "end"')


def _step(text: str) -> Step:
    if not text.strip() or text.startswith("["):
        raise BadKey("section", "give its name without brackets, or leave `section` out")
    chosen = _STEP.fullmatch(text)
    return Step(chosen[1], (chosen[2], chosen[3])) if chosen else Step(text.strip())


def _attribute(table: Table) -> tuple[str, AttributeOperator]:
    table.only(*_COMMON, "attribute", "value", "by_host", "absent")
    name = table.required("attribute").lower()
    if name == "name":
        raise BadKey("attribute", "`name` is the node's name, and cannot be changed")
    by_host = {}
    if "by_host" in table.data:
        hosts = table.entries("by_host", 'web1 = "frontend"')
        by_host = {host: _value("by_host", value) for host, value in hosts.items()}
    value = _value("value", table.data["value"]) if "value" in table.data else None
    if table.flag("absent") or "by_host" not in table.data:
        table.one_of("attribute", "value", "absent")
    return f"attribute {name}", AttributeOperator(name, value, by_host)


def _value(key: str, value: object) -> Value:
    if isinstance(value, str) and len(value) <= VALUE_CHARACTERS_MAX:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if type(value) is int and abs(value) < 2**63:
        return value
    limit = f"text of up to {VALUE_CHARACTERS_MAX:,} characters"
    hint = "; put a name that has dots in quotes" if isinstance(value, dict) else ""
    raise BadKey(key, f"expected a finite number or {limit}, got {quote(value)}{hint}")


def _command(table: Table) -> tuple[str, CommandOperator]:
    table.only(*_COMMON, "command", "probe", "repair", "timeout")
    name = table.required("command")
    try:
        timeout_s = parse_duration(table.data.get("timeout", TIMEOUT_S)) / SECOND
    except ValueError as error:
        raise BadKey("timeout", str(error)) from None
    if not 0 < timeout_s <= TIMEOUT_S_MAX:
        raise BadKey("timeout", "it must be above zero, and at most a day")
    probe, repair = _arguments(table, "probe"), _arguments(table, "repair")
    return f"command {name}", CommandOperator(name, probe, repair, timeout_s)


def _arguments(table: Table, key: str) -> tuple[str, ...]:
    given = table.data.get(key, [])
    if isinstance(given, list):
        words = [as_text(key, word, lines=True) for word in given]
    else:
        text = as_text(key, given)
        try:
            words = shlex.split(text)
        except ValueError:
            raise BadKey(key, "a quote is never closed; close it, or give an array") from None
        if re.search(r"[|&;<>$`]", re.sub(r"""'[^']*'|"[^"]*"|\\.""", "", text)):
            raise BadKey(key, 'no shell reads this; for one, write ["sh", "-c", "..."]')
    if not words or not words[0] or "\0" in "".join(words):
        if key not in ("probe", "repair"):
            raise BadKey(key, "name a program, and then its arguments")
        raise BadKey(key, "a command needs a `probe` that exits 0 when all is well, and a `repair`")
    return tuple(words)
