"""A fleet of Serf agents and a fleet of Overlay nodes, behind one interface.

Both are watched through the log that they write by default. That adds no packets, and the watcher
sleeps until a line comes.
"""

import base64
import json
import os
import re
import selectors
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from time import monotonic as now
from typing import Any

PATIENCE_S = 150
GOSSIP_PORT, CLIENT_PORT = 7000, 9000
"""Those of node 0, which is the seed and never dies."""


def name_of(index: int) -> str:
    return f"n{index}"


class Fleet(ABC):
    title: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self._selector = selectors.DefaultSelector()
        self._last_lines: dict[int, str] = {}

    @abstractmethod
    def command(self, index: int) -> list[str]:
        """What starts a node, whose view of the fleet is empty again."""

    @abstractmethod
    def read(self, index: int, line: str) -> None:
        """Update a node's view from a line of its log."""

    @abstractmethod
    def agreed(self) -> bool:
        """Whether every node's view is that of the live fleet."""

    @abstractmethod
    def change(self, trial: int) -> tuple[list[str], Callable[[], bool]]:
        """A command that changes an attribute of node 1, and a test that every node has seen it."""

    @abstractmethod
    def status(self) -> list[str]:
        """A client command that its own node answers."""

    @abstractmethod
    def ask(self) -> tuple[float, int]:
        """Put a question to every node: seconds until the last answer, and how many answered."""

    def start(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.processes[index] = process = subprocess.Popen(
                self.command(index),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            self._selector.register(process.stdout, selectors.EVENT_READ, (index, bytearray()))

    def kill(self, indices: Iterable[int]) -> None:
        victims = [self.processes.pop(index) for index in list(indices)]
        for victim in victims:
            victim.kill()
        for victim in victims:
            victim.wait()
            self._selector.unregister(victim.stdout)
            victim.stdout.close()

    def dismiss(self, index: int) -> subprocess.Popen[bytes]:
        """Tell a node to leave, and stop reading its log."""
        process = self.processes.pop(index)
        self._selector.unregister(process.stdout)
        process.terminate()
        return process

    def rest(self, seconds: float) -> None:
        end = now() + seconds
        while now() < end:
            self._watch(end)

    def settle(self, holds: Callable[[], bool], for_s: float) -> float:
        """Wait until a condition has held for a while without a break, and say when it began."""
        deadline = now() + PATIENCE_S
        while now() < deadline:
            if not holds():
                self._watch(deadline)
                continue
            began = now()
            while holds():
                if now() >= began + for_s:
                    return began
                self._watch(began + for_s)
        raise RuntimeError(f"{self.title} did not settle in {PATIENCE_S} s")

    def _watch(self, until: float) -> None:
        for key, _ in self._selector.select(until - now()):
            index, unread = key.data
            chunk = os.read(key.fd, 65536)
            if not chunk:
                last = self._last_lines.get(index, "")
                raise RuntimeError(f"{self.title}'s {name_of(index)} exited: {last}")
            *lines, unread[:] = (unread + chunk).split(b"\n")
            for line in lines:
                self._last_lines[index] = text = line.decode(errors="replace")
                self.read(index, text)


class Serf(Fleet):
    """The LAN profile, encrypted."""

    title = "Serf"
    EVENT = re.compile(r"serf: EventMember(Join|Failed|Update): n(\d+)")

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._key = base64.b64encode(os.urandom(32)).decode()
        self._alive: dict[int, set[int]] = {}
        self._updated: set[int] = set()

    def command(self, index: int) -> list[str]:
        self._alive[index] = set()
        join = [f"-retry-join=127.0.0.1:{GOSSIP_PORT}", "-retry-interval=1s"] if index else []
        return [
            *self._client("agent", index),
            *(f"-node={name_of(index)}", f"-bind=127.0.0.1:{GOSSIP_PORT + index}", *join),
            *(f"-encrypt={self._key}", "-profile=lan", "-event-handler=query:load=echo 1"),
        ]

    def read(self, index: int, line: str) -> None:
        for kind, subject in self.EVENT.findall(line):
            if kind == "Join":
                self._alive[index].add(int(subject))
            elif kind == "Failed":
                self._alive[index].discard(int(subject))
            else:
                self._updated.add(index)

    def agreed(self) -> bool:
        live = set(self.processes)
        return all(self._alive[index] == live for index in live)

    def change(self, trial: int) -> tuple[list[str], Callable[[], bool]]:
        self._updated.clear()
        command = [*self._client("tags", 1), "-set", f"trial={trial}"]
        return command, lambda: len(self._updated) == len(self.processes)

    def status(self) -> list[str]:
        return self._client("info", 0)

    def ask(self) -> tuple[float, int]:
        began, last, answers = now(), now(), 0
        command = [*self._client("query", 0), "-timeout=3s", "-no-ack", "load"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
            for line in client.stdout:
                if line.startswith(b"Response from"):
                    last, answers = now(), answers + 1
        return last - began, answers

    def _client(self, verb: str, index: int) -> list[str]:
        return ["serf", verb, f"-rpc-addr=127.0.0.1:{CLIENT_PORT + index}"]


class Overlay(Fleet):
    """Default settings."""

    title = "Overlay"
    PROGRAM = [sys.executable, "-m", "overlay"]
    NEWS = re.compile(r"fleet totals: count\(\) = (\d+).* sum\(cores\) = (\d+)")
    MANY_CORES = 1_000_000

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._counts: dict[int, int] = {}
        self._cores: dict[int, int] = {}
        self._key_file = folder / "key"
        subprocess.run([*self.PROGRAM, "keygen", self._key_file], capture_output=True, check=True)

    def command(self, index: int) -> list[str]:
        self._counts[index] = self._cores[index] = 0
        join = [f"--join=127.0.0.1:{GOSSIP_PORT}"] if index else []
        return [
            *self._client(index, "node"),
            *(f"--name={name_of(index)}", f"--bind=127.0.0.1:{GOSSIP_PORT + index}", *join),
            *(f"--http=127.0.0.1:{CLIENT_PORT + index}", f"--key-file={self._key_file}"),
        ]

    def read(self, index: int, line: str) -> None:
        if news := self.NEWS.search(line):
            self._counts[index], self._cores[index] = map(int, news.groups())

    def agreed(self) -> bool:
        return all(self._counts[index] == len(self.processes) for index in self.processes)

    def change(self, trial: int) -> tuple[list[str], Callable[[], bool]]:
        cores = (trial + 1) * self.MANY_CORES
        command = self._client(1, "attr", "set", f"cores={cores}")
        return command, lambda: all(self._cores[index] >= cores for index in self.processes)

    def status(self) -> list[str]:
        return self._client(0, "status")

    def ask(self) -> tuple[float, int]:
        began = now()
        answer = self.fetch("aggregate", "min(disk_free_gib)")  # not standing, so an echo
        return now() - began, answer["nodes"]

    def fetch(self, *words: str) -> Any:
        command = self._client(0, *words, "--json")
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

    def _client(self, index: int, *words: str) -> list[str]:
        return [*self.PROGRAM, *words, f"--state-dir={self.folder / name_of(index)}"]
