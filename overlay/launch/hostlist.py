"""Reads the file of `launch --hosts`: a host list, an MPI hostfile or an Ansible inventory.

The first two have a host a line, with `KEY=VALUE` words and `#` comments. They differ in what
`HOST:32` means: an SSH port in a host list, and a number of slots to MPICH.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from overlay.core.errors import InputError
from overlay.core.wording import quote
from overlay.files.hostranges import expand
from overlay.files.textfile import MEBIBYTE, read_text
from overlay.launch import ansible
from overlay.launch.ansible_login import inventory_hosts
from overlay.launch.target import (
    HOSTS_MAX,
    Address,
    EntryCount,
    ListedHost,
    Warn,
    add_host,
    check_count,
    is_secret,
    listed_host,
)

Format = Literal["list", "mpi", "ansible"]

FILE_BYTES_MAX = 16 * MEBIBYTE
SSH_PORT = 22
USUAL_SLOTS_MAX = 128
USUAL_PORTS_FROM = 1024

# As in a shell, and unlike in shlex, `#` starts a comment only at the start of a word.
_COMMENT = re.compile(r"""(?P<quoted>"(?:[^"\\]|\\.)*"|'[^']*'|\\.)|(?<!\S)#.*""")
_SPACED_SLOTS = re.compile(r"\b(slots)\s*=\s*(?=[0-9])")  # as Open MPI allows
_SLOT_KEYS = {"slots", "max_slots", "max-slots"}


class _Line(NamedTuple):
    number: int
    addresses: list[Address]
    keys: list[tuple[str, str]]


def read_hosts(
    path: Path,
    format: Format | None = None,
    variables: Sequence[str] = (),
    warn: Warn = lambda _: None,
) -> list[ListedHost]:
    """With no `format`, the text shows it. `variables` are those of Ansible's to keep."""
    text = read_text(path, FILE_BYTES_MAX)
    if format == "ansible" or (not format and ansible.is_inventory(path, text)):
        hosts = inventory_hosts(path, ansible.read_inventory(path, text, warn), variables, warn)
    elif variables:
        raise InputError(f"{path}: not an Ansible inventory, so it needs no --host-var")
    else:
        lines = list(_read_lines(path, text, warn))
        is_mpi = format == "mpi" if format else _is_mpi(path, lines, warn)
        hosts = _hosts(path, _from_mpi(path, lines) if is_mpi else lines)
    if not hosts:
        raise InputError(f"{path}: lists 0 hosts; give 1 to {HOSTS_MAX:,}, one a line")
    return hosts


@contextmanager
def _at(path: Path, number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: line {number}: {error}") from None


def _read_lines(path: Path, text: str, warn: Warn) -> Iterator[_Line]:
    secrets: dict[str, None] = {}
    expanded: dict[str, list[Address]] = {}
    distinct: set[Address] = set()
    entries = EntryCount()
    for number, line in enumerate(text.splitlines(), 1):
        with _at(path, number):
            if not (words := _split(line)):
                continue
            if words[0] not in expanded:
                expanded[words[0]] = list(map(Address.parse, expand(words[0], HOSTS_MAX)))
                distinct.update(expanded[words[0]])
                check_count(len(distinct))
            keys = list(map(_key_and_value, words[1:]))
            entries.add(len(expanded[words[0]]), len(keys))
        secrets |= {key: None for key, _ in keys if is_secret(key)}
        yield _Line(number, expanded[words[0]], [each for each in keys if each[0] not in secrets])
    if secrets:
        warn(f"{path}: left out {', '.join(secrets)}, as every member can read an attribute")


def _split(line: str) -> list[str]:
    line = _COMMENT.sub(lambda match: match["quoted"] or "", line)
    try:
        return shlex.split(_SPACED_SLOTS.sub(r"\1=", line).strip())
    except ValueError:
        raise ValueError("a quote is not closed; close it, or write \\ before it") from None


def _key_and_value(word: str) -> tuple[str, str]:
    key, _, value = word.partition("=")
    if not key or not value:
        raise ValueError(
            f"{quote(word)} is not KEY=VALUE; write one host a line, "
            "and quotes round a value with spaces"
        )
    return key, value


def _is_mpi(path: Path, lines: list[_Line], warn: Warn) -> bool:
    """Refuses to guess between slots and ports, unless all of the numbers are usual for one."""
    numbered = [(line, first) for line in lines if (first := line.addresses[0]).port]
    if not numbered:
        return any(key in _SLOT_KEYS for line in lines for key, _ in line.keys)
    for line, (user, host, port) in numbered:
        if not user and port != SSH_PORT and (port or 0) < USUAL_PORTS_FROM:
            doubt = f"{path}: line {line.number}: the {port} after {host}"
            if all(not each.user and (each.port or 0) <= USUAL_SLOTS_MAX for _, each in numbered):
                warn(f"{doubt} is read as MPICH's slots; for an SSH port, give --hosts-format list")
                return True
            raise InputError(
                f"{doubt} may be an SSH port or MPICH's slots; give --hosts-format list or mpi"
            )
    return False


def _from_mpi(path: Path, lines: list[_Line]) -> list[_Line]:
    """As the lines of a host list. The slots of a host that comes again are added up."""
    slots = Counter[tuple[Address, str | None]]()
    others: dict[tuple[Address, str | None], _Line] = {}
    for line in lines:
        with _at(path, line.number):
            keys = dict(line.keys)
            user, port = keys.pop("username", keys.pop("user", None)), keys.pop("port", None)
            if not (count := keys.pop("slots", "0")).isdecimal():
                raise ValueError(f"slots must be a whole number, not {quote(count)}")
            for written in line.addresses:
                address = written._replace(port=None).with_login(user, port)
                node = address, keys.get("name")
                slots[node] += written.port or int(count)
                earlier = others.setdefault(node, _Line(line.number, [address], []))
                earlier.keys[:] = (dict(earlier.keys) | keys).items()
    return [
        line._replace(keys=[("slots", str(slots[node])), *line.keys]) if slots[node] else line
        for node, line in others.items()
    ]


def _hosts(path: Path, lines: list[_Line]) -> list[ListedHost]:
    hosts: dict[str, ListedHost] = {}
    for number, addresses, keys in lines:
        with _at(path, number):
            for address in addresses:
                add_host(hosts, listed_host(address.host, address, keys))
    return list(hosts.values())
