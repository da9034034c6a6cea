"""An emulated host's backups. It keeps only those that a rollback may need."""

from overlay.policy.converge.memory import MemoryFileSystem
from overlay.policy.fleet.undo import Note
from overlay.policy.report import Change, State


class BackedUpFiles(MemoryFileSystem):
    __slots__ = ("removed",)
    removed: State | None
    """What the latest removal took away, as the operators do not read a file to remove it."""

    def remove(self, path: str) -> None:
        self.removed = self.states.get(path)
        super().remove(path)


class MemoryUndoLog:
    __slots__ = ("_backups", "_files", "_latest", "_notes")

    def __init__(self, files: BackedUpFiles) -> None:
        self._files = files
        self._notes: dict[tuple[int, str], Note] = {}
        self._backups: dict[tuple[int, str], State | None] = {}
        self._latest: tuple[int, State | None] = 0, None

    def notes(self, policy: str) -> list[Note]:
        return [note for (_, name), note in sorted(self._notes.items()) if name == policy]

    def write(self, note: Note) -> None:
        self._notes[note.backup, note.policy] = note
        self._backups.setdefault((note.backup, note.policy), self._latest[1])

    def erase(self, note: Note) -> None:
        del self._notes[note.backup, note.policy], self._backups[note.backup, note.policy]

    def backup_of(self, change: Change) -> int:
        self._latest = self._latest[0] + 1, change.before if change.after else self._files.removed
        return self._latest[0]

    def put_back(self, note: Note) -> bool:
        old = self._backups[note.backup, note.policy]
        if old and note.only_access:
            self._files.set_access(note.path, old.access)
        else:
            self._files.states[note.path] = old
        return True
