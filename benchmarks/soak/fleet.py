"""The soak's nodes, one in each network namespace, and what can be done to them."""

import ctypes
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ipaddress import ip_network
from pathlib import Path
from socketserver import BaseRequestHandler, TCPServer
from typing import Any, NamedTuple, TextIO

import psutil

from overlay.client import Client
from tests.support.hosts import PATIENCE_S
from tests.support.namespaces import BEHIND_NAT, Namespace, Network

RACKS = 4
SEEDS = 2
"""The first hosts, which keep their addresses."""
NAT_EVERY = 6
SUBNET = ip_network("10.0.0.0/16")
SERVICE, SERVICE_PORT = "web", 8080
_LIBC = ctypes.CDLL(None, use_errno=True)


class Usage(NamedTuple):
    pid: int
    memory_mib: float
    open_files: int


@contextmanager
def _inside(host: Namespace) -> Iterator[None]:
    """Only the calling thread moves."""
    namespace = Path("/run/netns", host.name)
    with Path("/proc/thread-self/ns/net").open() as home, namespace.open() as away:
        try:
            _enter(away)
            yield
        finally:
            _enter(home)


def _enter(namespace: TextIO) -> None:
    if _LIBC.setns(namespace.fileno(), 0):
        raise OSError(os.strerror(ctypes.get_errno()))


class _Listener(TCPServer):
    allow_reuse_address = True


class Member:
    """One host, through all the restarts of its node. Its settings are the defaults."""

    def __init__(self, network: Network, index: int) -> None:
        self.index = index
        self.name = f"n{index}"
        self.rack = index % RACKS
        self.level = 0
        self.address = SUBNET[index + 1]
        """On the switch. Behind NAT, it is the router's."""
        self.behind_nat = index % NAT_EVERY == NAT_EVERY - 1
        add = network.behind_nat if self.behind_nat else network.host
        self.host = add(self.name, f"{self.address}/{SUBNET.prefixlen}")
        self.uplink = self.host.router or self.host
        self.serving = False
        """Whether clients should turn to it."""
        self.listener: _Listener | None = None
        """Its service, while that is healthy."""

    @property
    def own_address(self) -> str:
        return BEHIND_NAT if self.behind_nat else str(self.address)

    def start(self) -> None:
        self.node = self.host.start_node(
            *(f"--join={SUBNET[seed + 1]}" for seed in range(SEEDS)),
            *(f"--attr={name}={getattr(self, name)}" for name in ("index", "rack")),
        )

    def stop(self, how: signal.Signals) -> None:
        self.serving = False
        self.node.process.send_signal(how)
        if how != signal.SIGSTOP:
            self.node.process.wait(PATIENCE_S)

    def revive(self) -> None:
        if self.node.process.returncode is None:
            self.node.process.send_signal(signal.SIGCONT)
        else:
            self.start()

    def call(self, method: str, *path: str, **arguments: object) -> Any:
        with _inside(self.host):  # the API answers only its own host
            return Client(self.node.state_dir, wait_s=5).call(method, *path, **arguments)

    def set_level(self, level: int) -> None:
        self.call("PATCH", "attributes", attributes={"level": level})
        self.level = level

    def open_service(self) -> None:
        with _inside(self.host):
            self.listener = _Listener(("", SERVICE_PORT), BaseRequestHandler)
        threading.Thread(target=self.listener.serve_forever, daemon=True).start()

    def close_service(self) -> None:
        self.listener.shutdown()
        self.listener.server_close()
        self.listener = None

    def usage(self) -> Usage:
        process = psutil.Process(self.node.process.pid)
        return Usage(process.pid, round(process.memory_info().rss / 2**20, 2), process.num_fds())


class Switch:
    """Two bridges with no link between them, and the firewalls and addresses of their hosts."""

    def __init__(self, network: Network, hosts: int) -> None:
        self._namespace = network.switch
        self._namespace.ip("link add name bridge1 up type bridge")
        self._unused = (SUBNET[number] for number in range(hosts + 1, SUBNET.num_addresses - 1))
        self._deaf_to: dict[Member, set[Member]] = defaultdict(set)

    def plug(self, members: Iterable[Member], side: int) -> None:
        ports = (f"to-{member.uplink.label}" for member in members)
        self._namespace.ip(*(f"link set {port} master bridge{side}" for port in ports))

    def break_links(self, links: Iterable[tuple[Member, Member]]) -> None:
        """Each in one direction, from the first host to the second."""
        for sender, receiver in links:
            self._deaf_to[receiver].add(sender)
        for receiver, senders in self._deaf_to.items():
            addresses = ", ".join(str(sender.address) for sender in senders)
            receiver.host.drop(f"ip saddr {{ {addresses} }}")

    def mend_links(self) -> None:
        for receiver in self._deaf_to:
            receiver.host.firewall()
        self._deaf_to.clear()

    def readdress(self, member: Member) -> None:
        member.address = next(self._unused)
        member.uplink.ip(
            "address flush dev eth0", f"address add {member.address}/{SUBNET.prefixlen} dev eth0"
        )
