"""The one way from a TOML file, and `--set` overrides, to typed Structs.

msgspec judges every plain value. This module walks the tables around them, so that an error
can name the file, the full key and a likely fix. A Struct checks across its own fields by
raising ValueError, or BadKey, in `__post_init__`.

A table in an array is known by its `name`, in overrides and errors alike: `events.crash.at`.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo

from overlay.core.errors import InputError
from overlay.core.runtime import SECOND, Duration
from overlay.core.wording import printable, quote, suggest
from overlay.files.duration import parse_duration
from overlay.files.textfile import MEBIBYTE, read_text
from overlay.files.tomltext import NESTING_MAX, BadKey, parse_toml

T = TypeVar("T")
Key = tuple[str, ...]

FILE_BYTES_MAX = 4 * MEBIBYTE

_ADVICE = (
    'text and durations need plain quotes, as in duration = "5m", and each key may appear once'
)
_PLAIN_WORDS = {
    "`int`": "a whole number",
    "`float`": "a number",
    "`int | float`": "a number",
    "`int | float | str`": "a number or text",
    "`str`": "text",
    "`bool`": "true or false",
    "`array`": "an array",
}


class _Placed(InputError):
    """An error that names its file and key already, so the tables above it pass it on."""


def format_duration(microseconds: int) -> str:
    """A duration as a user could write it."""
    return f"{microseconds / SECOND:.6f}".rstrip("0").rstrip(".") + "s"


class Document:
    """A parsed TOML file on its way to a Struct.

    `parsers` build custom types from a TOML value, and `readers` from the file that it names.
    """

    def __init__(
        self,
        path: Path,
        parsers: Mapping[type, Callable[[Any], object]] | None = None,
        readers: Mapping[type, Callable[[Path], object]] | None = None,
    ) -> None:
        self.path = path
        self._parsers = {Duration: parse_duration, **(parsers or {})}
        self._readers = {Path: Path, **(readers or {})}
        self._overridden: list[Key] = []
        self._files: dict[Key, Path] = {}
        self.data = parse_toml(read_text(path, FILE_BYTES_MAX), str(path), _ADVICE)

    def override(self, assignments: Iterable[str]) -> None:
        """Apply each `KEY=VALUE`, where VALUE is a TOML value or else bare text."""
        for assignment in assignments:
            key, value = _parse_assignment(assignment)
            self._overridden.append(key)
            parent: Any = self.data
            for depth, part in enumerate(key[:-1]):
                parent = self._descend(parent, part, key[: depth + 1])
            if not isinstance(parent, dict):
                raise self.error(key, f"{'.'.join(key[:-1])} is not a table; set it as a whole")
            parent[key[-1]] = value

    def convert(self, target: type[T]) -> T:
        return cast(T, self._convert(self.data, target, ()))

    def convert_key(self, name: str, target: type[T]) -> T | None:
        """One top-level value, if it is there. The rest are not checked."""
        if name not in self.data:
            return None
        return cast(T, self._convert(self.data[name], target, (name,)))

    def resolved(self) -> dict[str, Any]:
        """The data as it was converted, with absolute paths, so that it means the same anywhere."""

        def resolve(value: object, key: Key) -> Any:
            if isinstance(value, dict):
                return {name: resolve(item, (*key, name)) for name, item in value.items()}
            if isinstance(value, list):
                return [resolve(item, (*key, _label(item, at))) for at, item in enumerate(value)]
            return os.path.abspath(self._files[key]) if key in self._files else value

        return {name: resolve(value, (name,)) for name, value in self.data.items()}

    def error(self, key: Key, cause: str) -> InputError:
        origin = " (from --set)" if self._is_overridden(key) else ""
        place = f"{printable('.'.join(key))}{origin}: " if key else ""
        return _Placed(f"{self.path}: {place}{cause}")

    def _is_overridden(self, key: Key) -> bool:
        return any(key[: len(overridden)] == overridden for overridden in self._overridden)

    def _descend(self, parent: object, part: str, key: Key) -> object:
        if isinstance(parent, dict):
            return parent.setdefault(part, {})
        if not isinstance(parent, list):
            return None
        named = {_label(item, index): item for index, item in enumerate(parent)}
        if part not in named:
            raise self.error(key, f"--set names no such entry; {suggest(part, named)}")
        return named[part]

    def _convert(self, value: object, annotation: Any, key: Key) -> object:
        try:
            return self._build(value, annotation, key)
        except BadKey as error:
            raise self.error(key + error.key, str(error)) from None
        except _Placed:
            raise
        except (ValueError, InputError) as error:
            raise self.error(key, str(error)) from None

    def _build(self, value: object, annotation: Any, key: Key) -> object:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin in (Union, UnionType):
            options = [option for option in arguments if option is not NoneType]
            if len(options) == 1:
                return self._build(value, options[0], key)
            if all(map(_is_struct, options)):
                return self._struct(_table(value), _pick_by_tag(_table(value), options), key)
        if annotation in self._readers:
            self._files[key] = path = self._resolve(_plain(value, str), key)
            return self._readers[annotation](path)
        if annotation in self._parsers:
            return self._parsers[annotation](value)
        if _is_struct(annotation):
            return self._struct(_table(value, _fields(annotation)), annotation, key)
        if origin is dict:
            entries = _table(value).items()
            return {name: self._convert(item, arguments[1], (*key, name)) for name, item in entries}
        if origin in (list, tuple):
            return origin(self._items(_plain(value, list), arguments, key))
        if origin is Literal and value not in arguments:
            known = map(str, arguments)
            raise ValueError(f"{quote(value)} is not known; {suggest(str(value), known)}")
        return _plain(value, annotation)

    def _items(self, items: list[object], types: tuple[Any, ...], key: Key) -> list[object]:
        if len(types) == 1 or types[1] is Ellipsis:
            types = (types[0],) * len(items)
        if len(items) != len(types):
            raise ValueError(f"expected an array of {len(types)} values, got {len(items)}")
        return [
            self._convert(item, types[index], (*key, _label(item, index)))
            for index, item in enumerate(items)
        ]

    def _struct(self, table: dict[str, object], struct: type[msgspec.Struct], key: Key) -> object:
        fields = _fields(struct)
        for name in table:
            if name not in fields and name != struct.__struct_config__.tag_field:
                raise self.error((*key, name), f"unknown key; {_advise(name, fields, key)}")
        values = {}
        for name, field in fields.items():
            if name in table:
                values[field.name] = self._convert(table[name], field.type, (*key, name))
            elif field.required:
                raise BadKey(name, "this key is required; add it")
        return struct(**values)

    def _resolve(self, written: str, key: Key) -> Path:
        """A path is relative to the file, but one typed in a shell may start from there."""
        path = os.path.expanduser(written)
        if self._is_overridden(key) and os.path.exists(path):
            return Path(path)
        return self.path.parent / path


def _parse_assignment(assignment: str) -> tuple[Key, object]:
    dotted, equals, text = assignment.partition("=")
    if not equals or not dotted.strip():
        raise InputError(f"--set {quote(assignment)}: write KEY=VALUE, as in nodes.count=500")
    parts = re.findall(r"""\"([^"]*)"|'([^']*)'|([^.]+)""", dotted.strip())
    if len(parts) > NESTING_MAX:
        raise InputError(f"--set {quote(dotted)}: a key may have {NESTING_MAX} parts")
    return tuple("".join(part) for part in parts) or (dotted,), parse_value(text)


def parse_value(text: str) -> object:
    """A TOML value, or else the bare text."""
    import tomli

    try:
        return tomli.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _plain(value: object, annotation: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {value}")
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError as error:
        wanted = str(error).partition(", got ")[0].replace(" | null", "").lower()
        for name, words in _PLAIN_WORDS.items():
            wanted = wanted.replace(name, words)
        raise ValueError(f"{wanted}, got {quote(value)}") from None


def _table(value: object, keys: Collection[str] = ()) -> dict[str, object]:
    if not isinstance(value, dict):
        known = f"; for the key, {suggest('', keys)}" if keys else ""
        raise ValueError(f"expected a table, as in {{ key = value }}, got {quote(value)}{known}")
    return value


def _fields(struct: type[msgspec.Struct]) -> dict[str, FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(struct)}


def _advise(unknown: str, fields: Mapping[str, FieldInfo], key: Key) -> str:
    """A key is often right but one table too high, as `tree` is outside `[overlay]`."""
    for name, field in fields.items():
        if _is_struct(field.type) and unknown in _fields(field.type):
            return f"did you mean {quote('.'.join((*key, name, unknown)))}?"
    return suggest(unknown, fields)


def _is_struct(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)


def _pick_by_tag(table: dict[str, object], options: list[Any]) -> Any:
    by_tag = {option.__struct_config__.tag: option for option in options}
    field = options[0].__struct_config__.tag_field
    tag = str(table.get(field, ""))
    if tag not in by_tag:
        cause = f"{quote(tag)} is not known" if tag else "this key is required"
        raise BadKey(field, f"{cause}; {suggest(tag, by_tag)}")
    return by_tag[tag]


def _label(item: object, index: int) -> str:
    """What an array's item is called in a dotted key: its name, or its place counted from 1."""
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, str) and name else str(index + 1)
