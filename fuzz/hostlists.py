"""A host list is refused in printable words, or is safe for ssh and survives being rewritten."""

import re
import shlex

from fuzz.reading import attempt_file
from overlay.launch.hostlist import ListedHost, read_hosts

SEEDS = [
    b"# hosts\nn1\nn1\nroot@n2.example.org:2222 site=lyon bind=:7500 # c\n",
    b'[::1]:22 name=a rack=\'r #1\'\r\nfe80::1 note="a \\" b" x=a#b y=\\ z\r\n',
]
WORDS = "-o $( ` ; http NAME 65536 \0 \x1b \x0c \u00a0 \u2028 \u212a \ufeff".encode()


def check(data: bytes) -> None:
    if hosts := attempt_file(read_hosts, data):
        for host in hosts:
            assert re.fullmatch(r"(?!-)[\w.@:-]+", host.destination, re.ASCII)
        assert attempt_file(read_hosts, "\n".join(map(_write, hosts)).encode()) == hosts


def _write(host: ListedHost) -> str:
    address = re.sub(r"[^@]*:[^@]*$", r"[\g<0>]", host.destination)
    port = f":{host.ssh_port}" if host.ssh_port else ""
    words = (each.removeprefix("--").removeprefix("attr=") for each in host.node_arguments)
    return shlex.join([address + port, f"name={host.name}", *words])
