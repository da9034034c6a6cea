"""A fleet of processes on loopback, with a key of its own, that lasts as long as its launcher."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from overlay.core.errors import InputError, OverlayError
from overlay.launch.keys import ensure_key
from overlay.launch.process import POLL_S, NodeProcess, Report

NODE_BYTES = 50 << 20
AGREE_S_MAX = 60
LEAVE_S_MAX = 3
SANDBOX_DIRECTORIES = ("etc", "opt", "srv", "tmp", "var")
_PR_SET_PDEATHSIG = 1


class Fleet(ExitStack):
    """The first node's state is in `directory`, by default a temporary one; the others', below."""

    def __init__(self, count: int, directory: Path | None) -> None:
        super().__init__()
        if count > (room := psutil.virtual_memory().available // NODE_BYTES):
            raise InputError(
                f"this host has the memory for about {room} real nodes, not {count}; "
                f"emulate them with: overlay run churn --set nodes.count={count}"
            )
        top = directory or Path(self.enter_context(TemporaryDirectory(prefix="overlay-")))
        self.directory = top
        self.nodes = [
            NodeProcess(f"node-{number}", top / f"node-{number}" if number > 1 else top)
            for number in range(1, count + 1)
        ]
        self.callback(_end, self.nodes)

    def open_sandboxes(self, public_key: str) -> Path:
        """Have each node apply this signer's policies to a folder of its own, in the result."""
        top = Path(self.enter_context(TemporaryDirectory(prefix="overlay-files-")))
        self.callback(_end, self.nodes)  # before their folders go
        for node in self.nodes:
            for name in SANDBOX_DIRECTORIES:
                (top / node.name / name).mkdir(parents=True)
            node.own_arguments += ["--sandbox", public_key, str(top / node.name)]
        return top

    def start(
        self, key_file: Path | None, arguments: Sequence[str], on_started: Callable[[], object]
    ) -> list[Report]:
        """Return once the first node counts them all."""
        first, *others = self.nodes
        key = f"--key-file={key_file or ensure_key(self.directory)}"
        common = ["--bind=127.0.0.1:0", "--http=127.0.0.1:0", key, *arguments]
        (seed,) = _start([first], common, on_started)
        _start(others, [*common, f"--join={seed.address}"], on_started)
        _wait_for_count(first, len(self.nodes))
        return [node.report() for node in self.nodes]


def _start(
    nodes: Sequence[NodeProcess], arguments: Sequence[str], on_started: Callable[[], object]
) -> list[Report]:
    """A few at a time, so that those which are starting do not starve those which run."""
    reports, batch = [], os.cpu_count() or 1
    for first in range(0, len(nodes), batch):
        for node in nodes[first : first + batch]:
            node.spawn(arguments, _end_with_parent)
        for node in nodes[first : first + batch]:
            try:
                reports.append(node.wait_until_listening())
            except OverlayError as error:
                raise type(error)(f"{node.name} did not start: {error}") from None
            on_started()
    return reports


def _wait_for_count(node: NodeProcess, count: int) -> None:
    deadline = time.monotonic() + AGREE_S_MAX
    while (counted := node.report().fleet_nodes or 0) < count:
        if time.monotonic() > deadline:
            raise OverlayError(f"only {counted} of {count} nodes joined; launch fewer")
        time.sleep(POLL_S)


def _end(nodes: Sequence[NodeProcess]) -> None:
    children = [node.child for node in nodes if node.child]
    try:
        for child in children:
            child.terminate()
        deadline = time.monotonic() + LEAVE_S_MAX
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(deadline - time.monotonic(), 0))
    finally:  # also on a second Ctrl-C
        for child in children:
            child.kill()
            child.wait()


def _end_with_parent() -> None:
    """Leave no orphans, even if the launcher is killed outright."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
