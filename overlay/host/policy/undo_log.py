"""A real host's backups, as a rollback uses them."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from overlay.core.wording import printable
from overlay.host.policy.backups import BackupError, Backups
from overlay.host.policy.disk import Disk
from overlay.host.policy.restore import put_back
from overlay.policy.fleet.undo import Note
from overlay.policy.report import Change
from overlay.policy.system import Failure

log = logging.getLogger(__name__)


class DiskUndoLog:
    """Notes go through `json`, which can write a path that is not UTF-8."""

    def __init__(self, backups: Backups, disk: Disk) -> None:
        self._backups = backups
        self._disk = disk

    def notes(self, policy: str) -> list[Note]:
        with _as_failure():
            return [msgspec.convert(json.loads(each), Note) for each in self._backups.notes(policy)]

    def write(self, note: Note) -> None:
        with _as_failure():
            encoded = json.dumps(msgspec.to_builtins(note)).encode()
            self._backups.set_note(note.policy, note.backup, encoded)

    def erase(self, note: Note) -> None:
        with _as_failure():
            self._backups.set_note(note.policy, note.backup, None)

    def backup_of(self, change: Change) -> int:
        return self._backups.latest

    def put_back(self, note: Note) -> bool:
        with _as_failure():
            snapshot = self._backups.snapshot(note.backup)
        if snapshot:
            put_back(self._disk, note.path, snapshot)
            log.info("restored %s as it was before version %d", printable(note.path), note.version)
        return snapshot is not None


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except BackupError as error:
        raise Failure(str(error)) from None
