"""Matches the hosts of a saved solution with today's, by name.

A path such as `hosts[3]` gives a position, which shifts as hosts come and go. So a solution carries
the name at each path, and its values are renumbered before the language reads them.
"""

from typing import Any

import msgspec

from overlay.core.errors import InputError
from overlay.solve.language import Document, Model
from overlay.solve.language.world import Object, Variable

_GONE = object()


class _Envelope(msgspec.Struct):
    hosts: dict[str, str] = {}
    roles: dict[str, list[str]] = {}


class Saved:
    """A document, as it would read for this model's hosts.

    References to hosts that are gone are left out, as are the hosts' old facts. A host that is new
    has no values.
    """

    def __init__(self, document: Document, model: Model) -> None:
        try:
            envelope = msgspec.convert(document.envelope, _Envelope)
        except msgspec.ValidationError as error:
            raise InputError(f"{document.name}: {error}; write it as --json does") from None
        self._names = envelope.hosts
        self._hosts = {each.host: each for each in model.objects if each.host is not None}
        self.roles = envelope.roles
        self.by_position = bool(self._hosts) and not self._names
        self.lost: dict[str, None] = {}
        """The hosts that are gone, though a reference leads to them."""
        self.document = document
        if self._hosts and self._names:
            try:
                self.document = Document(document.name, self._renumber(document.values))
            except RecursionError:
                raise InputError(f"{document.name}: nested too deeply") from None

    def _renumber(self, saved: dict[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = self._rewrite(saved)
        by_name: dict[str | None, dict[str, Any]] = {}
        for variable in {*map(_variable, self._names), *map(_variable, self._hosts.values())}:
            objects = values.pop(variable, None)
            for index, fields in enumerate(objects if isinstance(objects, list) else ()):
                if isinstance(fields, dict):
                    by_name[self._names.get(f"{variable}[{index}]")] = fields
        for name, host in self._hosts.items():
            fields = {k: v for k, v in by_name.get(name, {}).items() if not _is_fact(host, k)}
            values.setdefault(_variable(host), []).append(fields)
        return values

    def _rewrite(self, value: Any) -> Any:
        if isinstance(value, dict):
            pairs = ((key, self._rewrite(each)) for key, each in value.items())
            return {key: each for key, each in pairs if each is not _GONE}
        if isinstance(value, list):
            return [each for each in map(self._rewrite, value) if each is not _GONE]
        if not (isinstance(value, str) and value.startswith("@")):
            return value
        path, dot, inside = value[1:].partition(".")
        if (name := self._names.get(path)) is None:
            return value
        if name not in self._hosts:
            self.lost[name] = None
            return _GONE
        return f"@{self._hosts[name].path}{dot}{inside}"


def _variable(host: Object | str) -> str:
    """`hosts` for `hosts[3]`."""
    return str(host).partition("[")[0]


def _is_fact(host: Object, field: str) -> bool:
    member = host.cls.members.get(field)
    return bool(member and not member.creates and not isinstance(host.fields[field], Variable))
