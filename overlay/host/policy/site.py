"""A real host, as the node's policy service sees it. Passes and saves run in threads.

What acts on the host is imported by the first job, as most nodes never apply a policy.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import trio

import overlay
from overlay.core.runtime import SECOND
from overlay.core.wording import printable, quote
from overlay.host.mounts import read_mounts
from overlay.host.policy.guard import Guard, hidden_paths, real_roots
from overlay.host.policy.journal import DiskJournal
from overlay.host.policy.settings import TrustSettings
from overlay.host.settings import HostSettings
from overlay.host.state.database import State
from overlay.policy.system import Exit, Failure, Grant, Refusal
from overlay.statedir import default_signing_key

if TYPE_CHECKING:
    from overlay.host.policy.backups import Backup
    from overlay.host.policy.disk import Disk
    from overlay.policy.fleet.undo import UndoLog
    from overlay.policy.report import Report

T = TypeVar("T")

RETRY_AFTER_BUG_S = 60
LOGGED_A_PASS_MAX = 20

log = logging.getLogger(__name__)


class HostSite:
    def __init__(
        self,
        settings: HostSettings,
        state: State,
        nursery: trio.Nursery,
        stopped: trio.Event,
        config: Path | None,
    ) -> None:
        self.passes = 0
        self.passes_s = 0.0
        """All their time together."""
        self.journal = DiskJournal(settings.state_dir, settings.policy.root)
        self._trust = settings.policy
        self._state_dir = settings.state_dir
        self._state = state
        self._nursery = nursery
        self._stopped = stopped
        self._protected = list(_own_paths(settings, config))
        self._hidden = [] if self._trust.root else hidden_paths(read_mounts())
        self._grants = _grants(settings.policy)
        self._job = threading.local()
        self._troubles: set[str] = set()
        if self._grants:  # now, so that a fleet's first policy does not wait for it on every host
            import_module("overlay.policy.fleet.enforcer")
            import_module("overlay.host.policy.undo_log")

    @property
    def files(self) -> "Disk":
        from overlay.host.policy.backups import Backups
        from overlay.host.policy.disk import Disk

        if self._job.disk is None:
            self._job.backups = backups = Backups(self._state_dir)
            self._job.disk = Disk(backups, self._guard(), self._trust.root)
        disk: Disk = self._job.disk
        return disk

    @property
    def undo_log(self) -> "UndoLog":
        from overlay.host.policy.undo_log import DiskUndoLog

        disk = self.files
        return DiskUndoLog(self._job.backups, disk)

    def run(self, words: Sequence[str], timeout_s: float, draft: str = "") -> Exit:
        """The first word only picks a definition, so a policy never names a program."""
        from overlay.host.policy import commands

        name, *arguments = words
        if (command := self._trust.commands.get(name)) is None:
            raise Refusal(f"the host's settings define no command {quote(name)}")
        if refusal := command.refusal(f"policy.commands.{name}", arguments):
            raise Refusal(refusal)
        if self._stopped.is_set():
            raise Failure("the node has stopped")
        self.files.forget_directories()
        timeout_s = min(timeout_s, command.timeout / SECOND)
        words = [*command.run, *commands.with_draft(arguments, draft)]
        return commands.run_program(
            words, timeout_s, commands.PLAIN_ENVIRONMENT, "/", commands.PLAIN_UMASK
        )

    def grant(self, signer: bytes) -> Grant | None:
        return self._grants.get(signer)

    def load(self) -> Mapping[str, bytes]:
        return self._state.policies

    def save(self, changes: Mapping[str, bytes | None]) -> bool:
        return self._state.save_policies(changes)

    def offload(self, job: Callable[[], T], done: Callable[[T], object]) -> None:
        if not self._stopped.is_set():
            self._nursery.start_soon(self._offload, job, done)

    async def restore(self, which: str) -> "Backup":
        """Only within the paths of the signers that are trusted now."""
        from overlay.host.policy.restore import restore

        root = os.path.realpath(self._trust.root or "/")
        allowed = [Path(root, path[1:]) for each in self._grants.values() for path in each.paths]
        guard = self._guard()
        return await trio.to_thread.run_sync(restore, self._state_dir, which, guard, allowed)

    def _guard(self) -> Guard:
        return Guard(self._protected, self._hidden)

    async def _offload(self, job: Callable[[], T], done: Callable[[T], object]) -> None:
        from overlay.policy.report import Report

        while True:
            try:
                result = await trio.to_thread.run_sync(self._do, job)
                break
            except Exception:
                log.exception("a bug in Overlay spoiled a policy's pass; the node carries on")
                await trio.sleep(RETRY_AFTER_BUG_S)
        if isinstance(result, Report):
            self._log(result)
        if not self._stopped.is_set():
            done(result)

    def _log(self, report: "Report") -> None:
        """Each repair, and each trouble once for as long as it lasts."""
        lines, earlier, self._troubles = [], self._troubles, set()
        for assertion, status, reason, _ in report.outcomes:
            if status == "repaired":
                lines.append((logging.INFO, f"{assertion}: repaired"))
            elif status != "kept":
                self._troubles.add(trouble := f"{assertion}: {status}: {reason}")
                if trouble not in earlier:
                    lines.append((logging.WARNING, trouble))
        for level, line in sorted(lines, reverse=True)[:LOGGED_A_PASS_MAX]:
            log.log(level, "policy %s", printable(line))
        if len(lines) > LOGGED_A_PASS_MAX:
            log.info("policies: and %d more", len(lines) - LOGGED_A_PASS_MAX)

    def _do(self, job: Callable[[], T]) -> T:
        self._job.disk, began = None, time.monotonic()
        try:
            return job()
        finally:
            if self._job.disk:  # so it was a pass, not a save
                self._job.disk.close()
                self.passes += 1
                self.passes_s += time.monotonic() - began


def _grants(trust: TrustSettings) -> dict[bytes, Grant]:
    written = [os.path.abspath(path) for each in trust.signers.values() for path in each.paths]
    real = {path: path for path in written} if trust.root else real_roots(written)
    return {
        bytes.fromhex(signer.key): Grant(
            tuple(real[os.path.abspath(path)] for path in signer.paths),
            signer.commands,
            signer.attributes,
        )
        for signer in trust.signers.values()
    }


def _own_paths(settings: HostSettings, config: Path | None) -> Iterator[Path]:
    """Its state, its settings, its keys, its code, and the programs that commands stand for."""
    yield from (settings.state_dir, default_signing_key(), Path(overlay.__file__).parent)
    yield from filter(None, (config, settings.key_file, settings.tls_cert, settings.tls_key))
    yield from filter(None, (plugin.file for plugin in settings.overlay.services.values()))
    commands = *settings.policy.commands.values(), *settings.checks.values()
    yield from (Path(command.run[0]) for command in commands)
    yield from (Path(handler.run[0]) for handler in settings.handlers)
    if sys.prefix != sys.base_prefix:
        yield Path(sys.prefix)
