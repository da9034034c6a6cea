"""A host list is refused in printable words, or is safe for ssh and survives being rewritten."""

import re
import shlex
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fuzz.reading import attempt, attempt_file
from overlay.launch.hostlist import read_hosts
from overlay.launch.target import ListedHost

SEEDS = [
    b"# hosts\nn1\nn1\nroot@n2.example.org:2222 site=lyon bind=:7500 # c\n",
    b'[::1]:22 name=a rack=\'r #1\'\r\nfe80::1 note="a \\" b" x=a#b y=\\ z\r\n',
    b"n[01-03,7],m[1-2]x:4\nn01:2 user=ann\n",
    b"; c\n[web]\nw[1:3] ansible_port=2\n[all:children]\nweb\n[web:vars]\nansible_user='a'\n",
    b"all:\n  children:\n    db: &d {hosts: {'d[a:c]': {ansible_host: '::1', a: !vault x}}}\n",
    b"n1 slots=4 max_slots=8\nn2:4\nn1 slots = 2 port=22 username=ann\n",
    b"[web]\nw[a:c:2]-[01:03] ansible_ssh_common_args='-J b -o LogLevel=x'\n[web:vars]\nrack=1\n",
    b"web:\n  vars: &v {ansible_group_priority: 2, rack: !unsafe a}\n  hosts:\n    w: {<<: *v}\n",
]
WORDS = "-o $( ` ; http NAME 65536 \0 \x1b \x0c \u00a0 \u2028 \u212a \ufeff".encode()
WORDS += b" !!binary !!set !!timestamp !!int 2024-13-01 0x " + b"g" * 300


def check(data: bytes) -> None:
    with TemporaryDirectory() as folder:
        Path(folder, "group_vars").mkdir()
        Path(folder, "group_vars/web.yml").write_text("rack: 2")
        (path := Path(folder, "hosts")).write_bytes(data)
        attempt(read_hosts, path, "ansible", ["rack"], _check_warning)
    if hosts := attempt_file(read_hosts, data):
        for host in hosts:
            assert re.fullmatch(r"(?!-)[\w.@:-]+", host.destination, re.ASCII)
        if not any(host.ssh_options for host in hosts):
            written = "\n".join(map(_write, hosts)).encode()
            assert attempt_file(partial(read_hosts, format="list"), written) == hosts


def _check_warning(text: str) -> None:
    assert text.isprintable()


def _write(host: ListedHost) -> str:
    address = re.sub(r"[^@]*:[^@]*$", r"[\g<0>]", host.destination)
    port = f":{host.ssh_port}" if host.ssh_port else ""
    words = (each.removeprefix("--").removeprefix("attr=") for each in host.node_arguments)
    return shlex.join([address + port, f"name={host.name}", *words])
