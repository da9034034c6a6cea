"""Which roles a configuration gives each host, and the policy that tells the hosts so.

A role is what a reference ties to a host, in either direction, and is known by its path.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from overlay.solve.language.tree import Model
from overlay.solve.language.world import (
    Class,
    Configuration,
    Enum,
    Item,
    Member,
    Scalar,
    SetOf,
    Value,
    Variable,
    ordered,
)

ATTRIBUTE = "roles"
"""The policy's usual attribute. As it is the solver's own output, it is never read as a fact."""


class Move(NamedTuple):
    role: str
    before: list[str]
    after: list[str]


class Placement(NamedTuple):
    roles: dict[str, list[str]]
    """By host, idle ones too."""
    kinds: list[str]
    """Those of all roles that a host could have, placed or not."""

    def moves_since(self, earlier: "Placement") -> list[Move]:
        before, after = earlier._hosts_by_role(), self._hosts_by_role()
        moves = (Move(role, before.get(role, []), after.get(role, [])) for role in before | after)
        return [move for move in moves if set(move.before) != set(move.after)]

    def _hosts_by_role(self) -> dict[str, list[str]]:
        hosts: dict[str, list[str]] = {}
        for host, roles in self.roles.items():
            for role in roles:
                hosts.setdefault(role, []).append(host)
        return hosts

    def policy(self, name: str, attribute: str = ATTRIBUTE) -> str:
        """As TOML. It has no `where`, so a host that it does not name loses the attributes."""
        # Only a caller who wants a policy pays for the imports.
        import tomlkit

        from overlay.policy.reader import parse_policy

        tables: dict[str, dict[str, str | int]] = {
            attribute: {host: ",".join(roles) for host, roles in self.roles.items() if roles},
            **{f"{attribute}.{kind}": {} for kind in self.kinds},
        }
        for host, roles in self.roles.items():
            for kind, count in Counter(map(_kind, roles)).items():
                tables[f"{attribute}.{kind}"][host] = count
        ensure = [{"attribute": key, "by_host": by_host} for key, by_host in tables.items()]
        text = tomlkit.dumps({"name": name, "ensure": ensure})
        parse_policy(text, "the placement's policy")  # refuses what no host would take
        return text


def host_names(model: Model) -> dict[str, str]:
    """The name of each host, by the path of its object."""
    return {each.path: each.host for each in model.objects if each.host is not None}


def find_placement(model: Model, configuration: Configuration) -> Placement:
    names = host_names(model)
    # What lies inside a host, such as one of its disks, counts as that host.
    hosts: dict[Value, str] = {
        each: names[top] for each in model.objects if (top := each.path.partition(".")[0]) in names
    }
    roles: dict[str, dict[str, None]] = {name: {} for name in names.values()}
    kinds: set[str] = set()
    by_member: dict[Member, list[Variable]] = {}
    for variable in model.variables if names else ():
        by_member.setdefault(variable.member, []).append(variable)

    for member, variables in by_member.items():
        choices = _choices(member)
        if isinstance(member.type, SetOf) and member.type.size_min == len(choices):
            continue  # a set that must hold every choice decides nothing
        may_be_host = any(choice in hosts for choice in choices)
        on_offer = {} if may_be_host else {choice: _label(choice) for choice in choices}
        for variable in variables:
            value = configuration[variable]
            chosen = ordered(value) if isinstance(value, frozenset) else [value]
            if variable.owner in hosts:
                held = (on_offer[each] for each in chosen if each in on_offer)
                roles[hosts[variable.owner]].update(dict.fromkeys(held))
            elif may_be_host:
                role = _role(variable)
                kinds.add(_kind(role))
                for each in filter(hosts.__contains__, chosen):
                    roles[hosts[each]][role] = None
        if any(variable.owner in hosts for variable in variables):
            kinds.update(map(_kind, on_offer.values()))
    return Placement({host: list(held) for host, held in roles.items()}, sorted(kinds))


def _choices(member: Member) -> Sequence[Scalar]:
    """What a field could tie to its owner: objects, or the items of an enum that lists roles."""
    element = member.type.element if isinstance(member.type, SetOf) else member.type
    if isinstance(element, Enum) and member.name.lower() in ("role", "roles"):
        return list(element.items.values())
    return element.objects if isinstance(element, Class) else ()


def _label(choice: Scalar) -> str:
    return choice.path.partition(".")[2] if isinstance(choice, Item) else repr(choice)


def _role(variable: Variable) -> str:
    """The owner's path; with the field's name, if another could lead to the same hosts."""
    owner, choices = variable.owner, _choices(variable.member)
    rivals = sum(
        not member.creates and _choices(member) is choices for member in owner.cls.members.values()
    )
    return owner.path if owner.path and rivals == 1 else variable.path


def _kind(role: str) -> str:
    """`web` for `web[2]`. Attributes ignore letter case."""
    return re.sub(r"\[\d+\]", "", role).lower()
