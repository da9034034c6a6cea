"""A host to launch a node on, from whichever kind of file. Bad values raise ValueError."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from overlay.core.wording import quote

HOSTS_MAX = 10_000
ENTRIES_MAX = 2_000_000
NODE_FLAGS = ("bind", "advertise", "http")
"""Keys that are settings of the node. Any other but `name` is an attribute."""

# ssh hands these to a shell in a ProxyCommand, so they may hold nothing that a shell acts on.
_ADDRESS = re.compile(
    r"""(?: (?P<user> \w[\w.@-]* ) @ )?
        (?: (?P<name> \w[\w.-]* )
          | \[ (?P<bracketed> [0-9a-f]* : [0-9a-f]* : [0-9a-f:.]* | [0-9]+ \. [0-9.]+ ) \]
          | (?P<bare> [0-9a-f]* : [0-9a-f]* : [0-9a-f:.]* ) $ )
        (?: : (?P<port> [0-9]{1,5} ) )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_SECRET = re.compile(r"passw|passphrase|secret|(^|[\W_])(pass|pwd?|token|api.?key)($|[\W_])", re.I)

Warn = Callable[[str], object]


class Address(NamedTuple):
    user: str | None
    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = _ADDRESS.fullmatch(text)
        if not match or not 0 < int(match["port"] or 1) < 1 << 16:
            raise ValueError(f"{quote(text)} is not a host; write [USER@]HOST[:PORT]")
        host = match["name"] or match["bracketed"] or match["bare"]
        return cls(match["user"], host, int(match["port"]) if match["port"] else None)

    def with_login(self, user: object, port: object) -> "Address":
        """Takes the user and the port that a file gives apart from the host, unless None."""
        user, port = self.user if user is None else user, self.port if port is None else port
        if port is not None and not str(port).isdecimal():
            raise ValueError(f"{quote(str(port))} is not a port; write a number")
        text = f"[{self.host}]" if ":" in self.host else self.host
        text = text if user is None else f"{user}@{text}"
        return self.parse(text if port is None else f"{text}:{port}")


class ListedHost(Struct, frozen=True):
    name: str
    destination: str
    ssh_port: int | None
    node_arguments: tuple[str, ...]
    ssh_options: tuple[str, ...] = ()


def listed_host(
    name: str, address: Address, keys: Iterable[tuple[str, str]], ssh_options: Sequence[str] = ()
) -> ListedHost:
    arguments = []
    for key, value in keys:
        if "\0" in key + value:
            raise ValueError(f"{quote(key)} holds a NUL character; remove it")
        if key.lower() == "name":
            name = value
        elif key.lower() in NODE_FLAGS:
            arguments.append(f"--{key.lower()}={value}")
        else:
            arguments.append(f"--attr={key}={value}")
    destination = f"{address.user}@{address.host}" if address.user else address.host
    return ListedHost(name, destination, address.port, tuple(arguments), tuple(ssh_options))


def add_host(hosts: dict[str, ListedHost], host: ListedHost) -> None:
    """One that is listed again, alike, counts once, as batch systems repeat a host by its cores."""
    if hosts.setdefault(host.name, host) != host:
        raise ValueError(
            f"an earlier host also names its node {quote(host.name)}; "
            "remove one, or tell them apart with name=NAME"
        )
    check_count(len(hosts))


def check_count(hosts: int) -> None:
    if hosts > HOSTS_MAX:
        raise ValueError(f"more than the limit of {HOSTS_MAX:,} hosts; split the list")


class EntryCount:
    """Bounds the work of a file, in which a range of a few bytes can stand for many hosts."""

    def __init__(self) -> None:
        self._entries = 0

    def add(self, hosts: int, values: int) -> None:
        self._entries += hosts * (1 + values)
        if self._entries > ENTRIES_MAX:
            raise ValueError(
                f"with its ranges written out, the file has more than {ENTRIES_MAX:,} hosts and "
                "values; split it"
            )


def is_secret(key: str) -> bool:
    """By its name. Such a key is never an attribute, which every member of the fleet can read."""
    return bool(_SECRET.search(key))
