"""What an emulated host keeps across its nodes' restarts: its files, and the policies it stored."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from emulator.fleet import Fleet, Host
from emulator.policy.backups import BackedUpFiles, MemoryUndoLog
from overlay.core.listeners import Listeners
from overlay.policy.system import Grant

T = TypeVar("T")
Trust = Callable[[Host], Mapping[bytes, Grant]]
"""What a host's settings would say, by signer. It is asked at each boot."""


class EmulatedSite:
    """A job takes no time, and no command can be run."""

    __slots__ = ("_host", "_on_job", "files", "grants", "stored", "undo_log")
    run = journal = None

    def __init__(self, host: Host, files: BackedUpFiles, on_job: Callable[[Host], None]) -> None:
        self.files = files
        self.undo_log = MemoryUndoLog(files)
        self.grants: Mapping[bytes, Grant] = {}
        self.stored: dict[str, bytes] = {}
        self._host = host
        self._on_job = on_job

    def grant(self, signer: bytes) -> Grant | None:
        return self.grants.get(signer)

    def load(self) -> Mapping[str, bytes]:
        return self.stored

    def save(self, changes: Mapping[str, bytes | None]) -> bool:
        merged = {**self.stored, **changes}
        self.stored = {name: data for name, data in merged.items() if data is not None}
        return True

    def offload(self, job: Callable[[], T], done: Callable[[T], object]) -> None:
        machine = self._host.machine
        machine.call_at(machine.now, partial(self._work, job, done))

    def _work(self, job: Callable[[], T], done: Callable[[T], object]) -> None:
        done(job())
        self._on_job(self._host)


class Sites(dict[Host, EmulatedSite]):
    """Of the hosts that have run in this process. Make it before any starts."""

    def __init__(self, fleet: Fleet, trust: Trust, files: Mapping[str, bytes] = {}) -> None:
        self.on_job: Listeners[[Host]] = Listeners()
        """The host's files or attributes may have changed."""
        self._trust = trust
        self._files = files
        fleet.on_boot.append(self._attach)
        fleet.on_wipe.append(self._wipe)

    def _wipe(self, host: Host) -> None:
        if host in self:
            self[host].stored = {}

    def _attach(self, host: Host) -> None:
        if host not in self:
            self[host] = EmulatedSite(host, BackedUpFiles(self._files), self.on_job)
        self[host].grants = self._trust(host)
        host.node.policies.attach(self[host])
