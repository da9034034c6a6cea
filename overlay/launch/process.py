"""One `overlay node` as a process on this host, known by its state directory."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil
from msgspec import Struct

from overlay import statedir
from overlay.client import Client
from overlay.core.errors import InputError, OverlayError

LOG_FILE = "node.log"
START_S_MAX = 60
STOP_S_MAX = 120
POLL_S = 0.05


class Report(Struct):
    name: str
    state: Literal["running", "stopped", "failed"]
    state_dir: str | None = None
    address: str | None = None
    version: str | None = None
    pid: int | None = None
    fleet_nodes: int | None = None
    error: str | None = None


class NodeProcess:
    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        self.directory = directory
        self.own_arguments = [f"--name={name}", f"--state-dir={directory}"]
        self.child: subprocess.Popen[bytes] | None = None

    @property
    def ended(self) -> bool:
        return self.child is not None and self.child.poll() is not None

    def spawn(self, arguments: Sequence[str], in_child: Callable[[], None] | None = None) -> None:
        """Start it in a session of its own, deaf to this terminal and to OVERLAY_* variables."""
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        inherited = [name for name in os.environ if not name.startswith("OVERLAY_")]
        with (self.directory / LOG_FILE).open("ab") as log:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-m", "overlay", "node", *self.own_arguments, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={name: os.environ[name] for name in inherited},
                start_new_session=True,
                preexec_fn=in_child,
            )

    def wait_until_listening(self) -> Report:
        assert self.child
        deadline = time.monotonic() + START_S_MAX
        while (report := self.report()).pid != self.child.pid:
            if self.ended:
                bad_input = self.child.returncode == InputError.exit_status
                raise (InputError if bad_input else OverlayError)(self._last_words())
            if time.monotonic() > deadline:
                raise OverlayError(f"not ready after {START_S_MAX} s; see its {LOG_FILE}")
            time.sleep(POLL_S)
        return report

    def report(self) -> Report:
        if (pid := self._pid()) is None:
            return Report(self.name, "stopped", str(self.directory))
        status = Client(self.directory, wait_s=0).call("GET", "status")
        facts = {key: status[key] for key in ("address", "version", "fleet_nodes")}
        return Report(self.name, "running", str(self.directory), pid=pid, **facts)

    def stop(self) -> None:
        """Have it leave politely, and wait until its ports and directory are free."""
        if (pid := self._pid()) is None:
            return
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            process.terminate()
            deadline = time.monotonic() + STOP_S_MAX
            while process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    raise OverlayError(f"still running after {STOP_S_MAX} s; see its {LOG_FILE}")
                time.sleep(POLL_S)

    def _last_words(self) -> str:
        lines = (self.directory / LOG_FILE).read_text(errors="replace").strip().splitlines()
        return lines[-1].removeprefix("Error: ") if lines else "it ended without a word"

    def _pid(self) -> int | None:
        with suppress(FileNotFoundError):
            if statedir.read_listening(self.directory):
                record = json.loads((self.directory / statedir.LISTENING_FILE).read_text())
                return int(record["pid"])
        return None
