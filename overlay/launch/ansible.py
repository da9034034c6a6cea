"""Reads a static Ansible inventory, in INI or YAML, into the variables of each host.

Precedence is Ansible's: the inventory's groups from parent to child, then `group_vars`, then the
host's own, then `host_vars`. No template is filled in, and no message quotes a variable's value.
"""

import ast
import os
import re
import shlex
import string
import warnings
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from overlay.core.errors import InputError
from overlay.core.wording import quote
from overlay.files.hostranges import expand
from overlay.files.textfile import MEBIBYTE, read_text
from overlay.launch.target import HOSTS_MAX, Address, EntryCount, Warn, check_count

Variables = dict[str, object]

ENCRYPTED = object()
"""Stands for a value that is in a vault."""
YAML_BYTES_MAX = 8 * MEBIBYTE
GROUPS_MAX = 256
"""Of one host, with their ancestors."""

_VAULT = "$ANSIBLE_VAULT;"
_EXPORT = "give the output of `ansible-inventory --list --yaml` instead"
_YAML_SUFFIXES = (".yml", ".yaml", ".json")
_YAML_START = re.compile(r"(?:\s*+#.*+)*+\s*+(---|\{|[\w.-]+:\s)")
_SECTION = re.compile(r"\[([^]:\s]+)(?::(\w+))?\]\s*(?:[#;].*)?")
_INI_SIGN = re.compile(
    r"""^[ \t]* ( ; | \[ (?![0-9.]+\]) [^]:\s]+ (:\w+)? \] [ \t\r]* ([#;]|$)  # a section
                | [^\s#]* \[ ([0-9]*|[a-z]) : \w+ (:[0-9]+)? \]  # a range
                | [^#\n]* \b ansible_\w+ = )""",
    re.VERBOSE | re.MULTILINE,
)
_NUMBERS = re.compile(r"\[([0-9]*):([0-9]+)(?::([0-9]+))?\]")
_LETTERS = re.compile(r"\[([a-zA-Z]):([a-zA-Z])(?::([1-9][0-9]?))?\]")


@dataclass
class _Group:
    variables: Variables = field(default_factory=dict)
    parents: set[str] = field(default_factory=set)
    is_defined: bool = False


class _Inventory:
    def __init__(self) -> None:
        self.groups = {"all": _Group(is_defined=True), "ungrouped": _Group({}, {"all"}, True)}
        self.hosts: dict[str, _Group] = {}
        self._entries = EntryCount()

    def group(self, name: str) -> _Group:
        return self.groups.setdefault(name, _Group(parents={"all"}))

    def add_hosts(self, pattern: str, group: str, variables: Variables) -> None:
        names = _expand(pattern)
        self._entries.add(len(names), len(variables))
        for text in names:
            user, name, port = Address.parse(text)
            given = {"ansible_user": user, "ansible_port": port}  # only the first mention's count
            login: Variables = {key: value for key, value in given.items() if value}
            host = self.hosts.setdefault(name, _Group(login))
            host.variables |= variables
            host.parents.add(group)
            check_count(len(self.hosts))

    def lineages(self) -> Iterator[tuple[str, list[str]]]:
        """Each host, with all of its groups from the weakest to the strongest."""
        depths: dict[str, int] = {}
        parents = {name: group.parents for name, group in self.groups.items()}
        for name in TopologicalSorter(parents).static_order():
            if not self.groups[name].is_defined:
                raise ValueError(f"the group {quote(name)} has no section of hosts or children")
            depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=0)

        @cache
        def strength(name: str) -> tuple[int, int, str]:
            priority = str(self.groups[name].variables.get("ansible_group_priority", 1))
            if not re.fullmatch(r"-?[0-9]{1,9}", priority):
                raise ValueError(f"the group {quote(name)} needs a whole number for its priority")
            return depths[name], int(priority), name

        for name, host in self.hosts.items():
            groups = {"all"}
            added = host.parents - {"all", "ungrouped"} or {"ungrouped"}
            while added:
                groups |= added
                if len(groups) > GROUPS_MAX + 1:
                    raise ValueError(f"the host {quote(name)} is in more than {GROUPS_MAX} groups")
                added = set[str]().union(*(parents[group] for group in added)) - groups
            yield name, sorted(groups, key=strength)


def is_inventory(path: Path, text: str) -> bool:
    return _is_yaml(path, text) or text.startswith((_VAULT, "#!")) or bool(_INI_SIGN.search(text))


def read_inventory(path: Path, text: str, warn: Warn) -> dict[str, ChainMap[str, object]]:
    """The hosts of a group share its variables, which may be many."""
    inventory = _Inventory()
    beside = cache(lambda folder, name: _read_variables(path.parent / folder, name, warn))
    hosts: dict[str, ChainMap[str, object]] = {}
    try:
        if text.startswith(_VAULT):
            raise ValueError("it is encrypted; " + _EXPORT)
        if text.startswith("#!"):
            raise ValueError("it is a program, which is never run; " + _EXPORT)
        if _is_yaml(path, text):
            _read_yaml(inventory, _parse_yaml(path, text))
        else:
            _read_ini(inventory, text)
        for name, groups in inventory.lineages():
            layers = [inventory.groups[group].variables for group in groups]
            layers += [beside("group_vars", group) for group in groups]
            layers += [inventory.hosts[name].variables, beside("host_vars", name)]
            hosts[name] = ChainMap(*filter(None, reversed(layers)))
    except CycleError as error:
        raise InputError(f"{path}: the group {quote(error.args[1][0])} is its own child") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return hosts


def _is_yaml(path: Path, text: str) -> bool:
    return path.suffix in _YAML_SUFFIXES or bool(_YAML_START.match(text))


def _expand(pattern: str) -> list[str]:
    """Ansible's `[01:50:2]` is Slurm's `[01-50/2]`, but only Ansible has ranges of letters."""
    slurm = _NUMBERS.sub(lambda span: f"[{span[1] or 0}-{span[2]}/{span[3] or 1}]", pattern)
    waiting, names = [slurm], list[str]()
    while waiting:
        text = waiting.pop()
        if span := _LETTERS.search(text):
            first, last = map(string.ascii_letters.index, span.group(1, 2))
            if not (letters := string.ascii_letters[first : last + 1 : int(span[3] or 1)]):
                raise ValueError(f"the range in {quote(pattern)} is empty; swap its ends")
            waiting += [text.replace(span[0], letter, 1) for letter in reversed(letters)]
        else:
            names += expand(text, HOSTS_MAX)
            check_count(len(names))
    return names


def _read_ini(inventory: _Inventory, text: str) -> None:
    group, kind = "ungrouped", "hosts"
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        try:
            if not line or line.startswith(("#", ";")):
                continue
            if section := _SECTION.fullmatch(line):
                group, kind = section[1], section[2] or "hosts"
                if kind not in ("hosts", "vars", "children"):
                    raise ValueError("a section is [GROUP], [GROUP:vars] or [GROUP:children]")
                inventory.group(group).is_defined |= kind != "vars"
            elif kind == "vars":
                inventory.group(group).variables.update([_assignment(line)])
            elif kind == "children":
                inventory.group(line.partition("#")[0].strip()).parents.add(group)
            else:
                pattern, *words = shlex.split(line, comments=True)
                inventory.add_hosts(pattern, group, dict(map(_assignment, words)))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None


def _assignment(text: str) -> tuple[str, object]:
    """Ansible takes the value as a Python literal, or failing that as text."""
    key, equals, value = map(str.strip, text.partition("="))
    if not equals:
        raise ValueError("expected KEY=VALUE; put quotes round a value with spaces")
    try:
        with warnings.catch_warnings(action="ignore"):
            return key, ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return key, value


def _read_yaml(inventory: _Inventory, document: object) -> None:
    top = _mapping(document, "the inventory")
    if "plugin" in top:
        raise ValueError("it configures a plugin, which is never run; " + _EXPORT)
    waiting = [("all", name, body) for name, body in reversed(top.items())]
    seen: set[tuple[str, int]] = set()  # aliases can repeat a group without end
    while waiting:
        parent, name, body = waiting.pop()
        group, place = inventory.group(name), f"the group {quote(name)}"
        group.is_defined = True
        group.parents |= {parent} if (parent, name) != ("all", "all") else set()
        if (name, id(body)) in seen:
            continue
        seen.add((name, id(body)))
        parts = _mapping(body, place)
        if strange := parts.keys() - {"hosts", "vars", "children"}:
            raise ValueError(f"{place} has {quote(min(strange))}; write hosts, vars or children")
        group.variables |= _mapping(parts.get("vars"), f"the vars of {place}")
        for pattern, own in _names(parts.get("hosts"), f"the hosts of {place}").items():
            inventory.add_hosts(pattern, name, _mapping(own, f"the host {quote(pattern)}"))
        children = _names(parts.get("children"), f"the children of {place}")
        waiting += [(name, child, body) for child, body in reversed(children.items())]


def _names(value: object, place: str) -> Variables:
    return {value: None} if isinstance(value, str) else _mapping(value, place)


def _mapping(value: object, place: str) -> Variables:
    if not isinstance(value, dict | None):
        raise ValueError(f"{place} must be a mapping, with a colon after each name")
    if not all(isinstance(key, str) for key in value or {}):
        raise ValueError(f"{place}: YAML reads a name there as a number or the like; quote it")
    return value or {}


def _parse_yaml(path: Path, text: str) -> Any:
    import yaml  # only YAML pays for the import

    if len(text.encode()) > YAML_BYTES_MAX:
        raise InputError(f"{path}: YAML may take {YAML_BYTES_MAX // MEBIBYTE} MiB; split the file")

    # Python's composer comes first, as deep nesting would overflow the stack of libyaml's.
    class Loader(yaml.composer.Composer, yaml.CSafeLoader):
        def __init__(self, stream: str) -> None:
            yaml.CSafeLoader.__init__(self, stream)
            yaml.composer.Composer.__init__(self)

        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            """Keep the last of repeated pairs, which nested merges would double at each level."""
            super().flatten_mapping(node)
            node.value = list(dict.fromkeys(reversed(node.value)))[::-1]

    Loader.add_constructor("!vault", lambda *_: ENCRYPTED)
    Loader.add_constructor("!unsafe", lambda _, node: node.value)
    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}: line {line}: not valid YAML; check its indentation") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"{path}: not valid YAML; check it with ansible-inventory") from None


def _read_variables(folder: Path, name: str, warn: Warn) -> Variables:
    """From the first of NAME, NAME.yml and so on that exists, which may be a directory of files."""
    variables: Variables = {}
    candidates = (folder / f"{name}{suffix}" for suffix in ("", *_YAML_SUFFIXES))
    found = next(filter(os.path.exists, candidates), None) if folder.is_dir() else None
    if found is None or os.sep in name:
        return variables
    for file in sorted(filter(_holds_variables, found.rglob("*"))) if found.is_dir() else [found]:
        if (text := read_text(file, YAML_BYTES_MAX)).startswith(_VAULT):
            warn(f"{file} is encrypted, so any address, port or user in it is not used")
        else:
            variables |= _mapping(_parse_yaml(file, text), str(file))
    return variables


def _holds_variables(file: Path) -> bool:
    is_spare = file.name.startswith(".") or file.name.endswith("~")
    return file.is_file() and not is_spare and file.suffix in ("", *_YAML_SUFFIXES)
