"""Turns hosts' attributes into the facts of a model's objects.

A field is a fact for all hosts of its class or for none. Were it left open on the few that lack the
attribute, the solver would grant them whatever memory or GPUs it needed.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.solve.language import Host
from overlay.solve.language.world import INT, Bool, Class, Enum, Int, Member
from overlay.solve.placement import ATTRIBUTE

Hosts: TypeAlias = Mapping[str, Mapping[str, Value]]
"""Each host's attributes, by its name."""

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class HostClass:
    """A class of the model, and the hosts that fill it."""

    def __init__(self, cls: Class, hosts: Hosts, defaults: Mapping[str, Value]) -> None:
        self._cls = cls
        self._hosts = {
            name: {key.lower(): value for key, value in {**defaults, **own, "name": name}.items()}
            for name, own in hosts.items()
        }
        self._attributes = set[str]().union(*self._hosts.values())

    def hosts(self) -> list[Host]:
        members = list(filter(self._is_fact, self._cls.members.values()))
        return [
            Host(name, {member.name: self._fact(name, member) for member in members})
            for name in self._hosts
        ]

    def warnings(self) -> Iterator[str]:
        """A number that no attribute fills may be a decision, but is often a wrong name."""
        for member in self._cls.members.values():
            if self._hosts and member.type == INT and not self._is_fact(member):
                yield (
                    f"no host has the attribute {quote(member.name)}, so the solver chooses "
                    f"{self._cls}.{member.name}; if it is a fact, declare it with `param`"
                )

    def _is_fact(self, member: Member) -> bool:
        if not isinstance(member.type, Int | Bool | Enum):
            return False
        name = member.name.lower()
        return member.parameter or (name in self._attributes and name != ATTRIBUTE)

    def _fact(self, host: str, member: Member) -> int | bool | str:
        name = member.name.lower()
        value = self._hosts[host].get(name)
        field = f"{member.place}: {self._cls}.{member.name}"
        if name not in self._attributes:
            raise InputError(
                f"{field}: no host has this attribute; {suggest(name, sorted(self._attributes))}"
            )
        if value is None:
            raise InputError(
                f"{field}: host {quote(host)} lacks this attribute; "
                f"give it a value with --default {name}=VALUE, or leave such hosts out"
            )
        try:
            return _convert(value, member)
        except ValueError as error:
            raise InputError(f"{field}: host {quote(host)} has {quote(value)}, {error}") from None


def _convert(value: Value, member: Member) -> int | bool | str:
    if isinstance(member.type, Enum):
        return _item(str(value), member.type)
    if isinstance(member.type, Bool):
        if (truth := _TRUTHS.get(str(value).lower())) is None:
            raise ValueError(f"which is not a bool; write one of {', '.join(_TRUTHS)}")
        return truth
    if isinstance(value, str) or not math.isfinite(value):
        raise ValueError("which is not a number; correct it, or make the field an enum")
    return math.floor(value)  # a capacity must not be overstated


def _item(text: str, enum: Enum) -> str:
    if text in enum.items:
        return enum.items[text].path
    wanted = _plain(text)
    alike = [item.path for name, item in enum.items.items() if _plain(name) == wanted]
    if len(alike) > 1:
        raise ValueError(f"which could be {' or '.join(alike)}; rename one of them")
    if not alike:
        raise ValueError(f"which is not in enum {enum}; add it there, or leave such hosts out")
    return alike[0]


def _plain(text: str) -> str:
    """Without what an enum's item cannot spell: `x86-64` is `X86_64`, and `7` is `_7`."""
    return re.sub(r"[\W_]+", "_", text).strip("_").casefold()
