"""The soak's nodes, one in each network namespace, and what can be done to them."""

import ctypes
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import psutil

from overlay.client import Client
from tests.support.hosts import PATIENCE_S
from tests.support.namespaces import Network

RACKS = 4
SEEDS = 2
_LIBC = ctypes.CDLL(None, use_errno=True)


class Usage(NamedTuple):
    pid: int
    memory_mib: float
    open_files: int


def address_of(index: int) -> str:
    return f"10.0.0.{index + 1}"


@contextmanager
def _inside(namespace: Path) -> Iterator[None]:
    """Only the calling thread moves."""
    with Path("/proc/thread-self/ns/net").open() as home, namespace.open() as away:
        try:
            _enter(away)
            yield
        finally:
            _enter(home)


def _enter(namespace: TextIO) -> None:
    if _LIBC.setns(namespace.fileno(), 0):
        raise OSError(os.strerror(ctypes.get_errno()))


class Member:
    """One host, through all the restarts of its node. Its settings are the defaults."""

    def __init__(self, network: Network, index: int) -> None:
        self.index = index
        self.name = f"n{index}"
        self.rack = index % RACKS
        self.level = 0
        self.host = network.host(self.name, f"{address_of(index)}/24")
        self.serving = False
        """Whether clients should turn to it."""

    def start(self) -> None:
        self.node = self.host.start_node(
            *(f"--join={address_of(seed)}" for seed in range(SEEDS) if seed != self.index),
            f"--advertise={address_of(self.index)}:7400",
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
        with _inside(Path("/run/netns", self.host.name)):  # the API answers only its own host
            return Client(self.node.state_dir, wait_s=5).call(method, *path, **arguments)

    def set_level(self, level: int) -> None:
        self.call("PATCH", "attributes", attributes={"level": level})
        self.level = level

    def usage(self) -> Usage:
        process = psutil.Process(self.node.process.pid)
        return Usage(process.pid, round(process.memory_info().rss / 2**20, 2), process.num_fds())


class Switch:
    """Two bridges with no link between them."""

    def __init__(self, network: Network) -> None:
        self._namespace = network.switch
        self._namespace.ip("link add name bridge1 up type bridge")

    def move(self, members: Iterable[Member], side: int) -> None:
        self._namespace.ip(*(f"link set to-{each.name} master bridge{side}" for each in members))
