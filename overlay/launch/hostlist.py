"""The host list: one `[USER@]HOST[:PORT] [KEY=VALUE]...` a line, and `#` comments.

A line that is repeated counts once, so a batch system's node file can be used as it is.
"""

import re
import shlex
from pathlib import Path

from msgspec import Struct

from overlay.core.errors import InputError
from overlay.core.wording import quote
from overlay.files.textfile import MEBIBYTE, read_text

FILE_BYTES_MAX = 16 * MEBIBYTE
HOSTS_MAX = 10_000
NODE_FLAGS = ("bind", "advertise", "http")
"""Keys that are settings of the node. Any other but `name` is an attribute."""

# ssh hands these to a shell in a ProxyCommand, so they may hold nothing that a shell acts on.
_DESTINATION = re.compile(
    r"""(?: (?P<user> \w[\w.@-]* ) @ )?
        (?: (?P<name> \w[\w.-]* ) | \[ (?P<bracketed> [0-9a-f:.]+ ) \]
          | (?P<bare> [0-9a-f]* : [0-9a-f]* : [0-9a-f:.]* ) $ )
        (?: : (?P<port> [0-9]{1,5} ) )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# As in a shell, and unlike in shlex, `#` starts a comment only at the start of a word.
_COMMENT = re.compile(r"""(?P<quoted>"(?:[^"\\]|\\.)*"|'[^']*'|\\.)|(?<!\S)#.*""")


class ListedHost(Struct, frozen=True):
    name: str
    destination: str
    ssh_port: int | None
    node_arguments: tuple[str, ...]


def read_hosts(path: Path) -> list[ListedHost]:
    hosts: dict[str, ListedHost] = {}
    for number, line in enumerate(read_text(path, FILE_BYTES_MAX).splitlines(), 1):
        try:
            if words := _split(line):
                host = _parse(*words)
                if hosts.setdefault(host.name, host) != host:
                    raise ValueError(
                        f"an earlier line also names a node {quote(host.name)}; "
                        "remove one, or tell them apart with name=NAME"
                    )
                if len(hosts) > HOSTS_MAX:
                    raise ValueError(f"more than the limit of {HOSTS_MAX:,} hosts; split the list")
        except ValueError as error:
            raise InputError(f"{path}: line {number}: {error}") from None
    if not hosts:
        raise InputError(f"{path}: lists 0 hosts; give 1 to {HOSTS_MAX:,}, one a line")
    return list(hosts.values())


def _split(line: str) -> list[str]:
    try:
        return shlex.split(_COMMENT.sub(lambda match: match["quoted"] or "", line).strip())
    except ValueError:
        raise ValueError("a quote is not closed; close it, or write \\ before it") from None


def _parse(address: str, *assignments: str) -> ListedHost:
    match = _DESTINATION.fullmatch(address)
    if not match or not 0 < int(match["port"] or 1) < 1 << 16:
        raise ValueError(f"{quote(address)} is not a host; write one [USER@]HOST[:PORT] a line")
    host = match["name"] or match["bracketed"] or match["bare"]
    name, arguments = host, []
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        if not key or not value or "\0" in assignment:
            raise ValueError(
                f"{quote(assignment)} is not KEY=VALUE; write one host a line, "
                "and quotes round a value with spaces"
            )
        if key.lower() == "name":
            name = value
        elif key.lower() in NODE_FLAGS:
            arguments.append(f"--{key.lower()}={value}")
        else:
            arguments.append(f"--attr={assignment}")
    destination = f"{match['user']}@{host}" if match["user"] else host
    port = int(match["port"]) if match["port"] else None
    return ListedHost(name, destination, port, tuple(arguments))
