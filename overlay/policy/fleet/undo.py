"""Takes back what a text changed on this host, once a rollback or a smaller share withdraws it.

While a text could still be withdrawn, each of its changes is noted beside its backup, with a
fingerprint of what it left. A backup is put back only over that very thing, so no later change is
lost. The notes outlast the node, and undoing may stop and start again at any point.
"""

import shlex
from collections.abc import Container, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import PurePosixPath
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from overlay.policy import FILE_BYTES_MAX, TIMEOUT_S
from overlay.policy.converge.commands import describe, permitted
from overlay.policy.fleet.release import Edition, Release
from overlay.policy.model import Assertion, PathOperator, Policy
from overlay.policy.report import Change
from overlay.policy.system import Access, Failure, FileSystem, Grant, Journal, Kind, Run


class Fingerprint(Struct, frozen=True):
    kind: Kind
    access: Access
    digest: bytes | None
    """Of the content, if that matters."""


class Note(Struct, frozen=True):
    """That one text of a policy changed a path."""

    policy: str
    version: int
    backup: int
    path: str
    written: str
    """The path as the policy gave it, before links were followed."""
    only_access: bool
    before: Fingerprint | None
    after: Fingerprint | None
    on_change: tuple[tuple[str, ...], ...]
    is_undone: bool = False
    """Then only its `on_change` commands remain to be run."""


class UndoLog(Protocol):
    """A host's backups, and the notes on them. Calls raise Failure or OSError."""

    def notes(self, policy: str) -> list[Note]:
        """Oldest first."""

    def write(self, note: Note) -> None:
        """In place of any of the same policy and backup. The backup is kept while it is noted."""

    def erase(self, note: Note) -> None: ...

    def backup_of(self, change: Change) -> int:
        """The backup of a change that has just been made."""

    def put_back(self, note: Note) -> bool:
        """False if the backup is gone."""


class Host(NamedTuple):
    files: FileSystem
    log: UndoLog
    run: Run | None
    journal: Journal | None


class Undo:
    """For one release of one policy. Its methods run within a pass."""

    def __init__(self, policy: str, release: Release, edition: Edition, grant: Grant) -> None:
        self.restored = 0
        """Paths that the latest pass put back."""
        self.failures: list[str] = []
        self.left: list[str] = []
        """What will never be put back, and why."""
        self._policy, self._release, self._edition, self._grant = policy, release, edition, grant
        is_only_text = release.previous is None and edition.version == release.version
        self._is_finished = is_only_text and not release.rolled_back
        self._undone: list[Note] = []
        self._by_path: dict[str, list[Note]] | None = None

    @property
    def is_revocable(self) -> bool:
        """Whether a rollback could withdraw the text that this host enforces."""
        return self._release.previous not in (None, self._edition)

    def note(self, host: Host, change: Change, assertions: Sequence[Assertion]) -> None:
        """`assertions` are this policy's on the path, of which at least one made the change."""
        with suppress(Failure, OSError):  # the change stands, and its backup can still be restored
            self._note(host, change, assertions)

    def restore(self, host: Host, in_force: Sequence[Policy]) -> None:
        """Before the operators run, or their repairs would look like someone else's changes."""
        self.restored, self.failures, self._undone, self._by_path = 0, [], [], None
        if self._is_finished:
            return
        try:
            notes = host.log.notes(self._policy)
        except Failure as error:
            self.failures.append(str(error))
            return
        blocked: set[PurePosixPath] = set()
        for note in reversed(notes):
            # An older change to a path, or to its directory, waits for the newer one.
            if (path := PurePosixPath(note.path)) not in blocked:
                try:
                    self._review(host, note, in_force)
                except (Failure, OSError) as error:
                    blocked.update([path, *path.parents])
                    self.failures.append(f"cannot restore {note.path}: {_cause(error)}")

    def finish(self, host: Host, ran: Container[str]) -> None:
        """Run the withdrawn text's `on_change` commands, but for those that the pass `ran`."""
        failures: dict[tuple[str, ...], str | None] = {}
        for note in self._undone:
            for words in note.on_change:
                if words not in failures and shlex.join(words) not in ran:
                    failures[words] = self._run(host, words)
            if not any(map(failures.get, note.on_change)):
                with suppress(Failure):  # the commands may then run once more
                    host.log.erase(note)
        self.failures += filter(None, failures.values())
        self._is_finished = not self.failures

    def _note(self, host: Host, change: Change, assertions: Sequence[Assertion]) -> None:
        note = self._describe(host, change, assertions)
        if self._by_path is None:
            self._by_path = {}
            for each in host.log.notes(self._policy):
                if each.version == note.version and not each.is_undone:
                    self._by_path.setdefault(each.path, []).append(each)
        notes = self._by_path.setdefault(note.path, [])
        if notes and (merged := _merge(notes[-1], note)):
            notes[-1] = note = merged
        else:
            if notes[1:] and not _agree(notes[-1].after, note.before):
                host.log.erase(notes.pop())  # nothing before someone's change can be undone
            notes.append(note)
        host.log.write(note)

    def _describe(self, host: Host, change: Change, assertions: Sequence[Assertion]) -> Note:
        path, old, new = change
        only_access = bool(old and new and (old.kind, old.content) == (new.kind, new.content))
        before = old and Fingerprint(old.kind, old.access, _digest(old.content))
        found = host.files.inspect(path)  # only the host knows the owners of a new file
        content = new.content if new and not only_access else None
        after = found and Fingerprint(found.kind, found.access, _digest(content))
        written = _path_of(assertions[0]) or path
        commands = tuple(sorted({each.on_change for each in assertions} - {()}))
        version, backup = self._edition.version, host.log.backup_of(change)
        return Note(
            self._policy, version, backup, path, written, only_access, before, after, commands
        )

    def _review(self, host: Host, note: Note, in_force: Sequence[Policy]) -> None:
        previous = self._release.previous
        if note.is_undone:
            self._undone.append(note)
        elif not self._release.withdraws(note.version, self._edition):
            if previous is None or note.version <= previous.version:
                host.log.erase(note)  # a rollback goes back one step only
        elif obstacle := self._put_back(host, note, in_force):
            self.left.append(f"did not restore {note.path}, as {obstacle}")
            host.log.erase(note)
        else:
            self.restored += 1
            self._undone.append(note := replace(note, is_undone=True))
            host.log.write(note)

    def _put_back(self, host: Host, note: Note, in_force: Sequence[Policy]) -> str | None:
        """Gives the reason why it never can, if there is one."""
        changed = f"it has changed since version {note.version} wrote it"
        if not self._grant.covers(note.path):
            return "the signer may no longer touch it"
        try:
            now = _fingerprint(host.files, note.path, whole=not note.only_access)
            if not _agree(now, note.after):
                return None if _agree(now, note.before) else changed
            if now and now.kind == "directory" and not note.before and host.files.names(note.path):
                return "it is not empty"
            for policy in in_force:
                if host.journal is not None and _reacts(policy, note):
                    host.journal[policy.name, note.path] = []
            return None if host.log.put_back(note) else "its backup has made room for newer ones"
        except (FileNotFoundError, NotADirectoryError):
            return changed

    def _run(self, host: Host, words: tuple[str, ...]) -> str | None:
        try:
            result = permitted(host.run, self._grant, words)(words, TIMEOUT_S)
            trouble = describe(result) if result.status else None
        except (Failure, OSError) as error:
            trouble = f"failed: {_cause(error)}"
        return trouble and f"after the rollback, `{shlex.join(words)}` {trouble}"


def _merge(earlier: Note, later: Note) -> Note | None:
    """One note for both changes, if the earlier backup can take back the later one too."""
    if earlier.only_access and not later.only_access:
        return None
    repaired_drift = _agree(earlier.after, later.after)
    if not repaired_drift and not _agree(earlier.after, later.before):
        return None
    after = later.after
    if later.only_access and after and earlier.after:
        after = replace(after, digest=earlier.after.digest)
    return replace(earlier, after=after)


def _agree(one: Fingerprint | None, other: Fingerprint | None) -> bool:
    if one is None or other is None:
        return one is other
    same_content = one.digest == other.digest or None in (one.digest, other.digest)
    return same_content and (one.kind, one.access) == (other.kind, other.access)


def _fingerprint(files: FileSystem, path: str, whole: bool) -> Fingerprint | None:
    found, content = files.inspect(path), None
    if found and found.kind == "link":
        content = files.read_link(path).encode(errors="surrogateescape")
    elif found and found.kind == "file" and whole:
        content = files.read(path, FILE_BYTES_MAX + 1)
    return found and Fingerprint(found.kind, found.access, _digest(content))


def _digest(content: bytes | None) -> bytes | None:
    return None if content is None else sha256(content).digest()


def _path_of(assertion: Assertion) -> str | None:
    return assertion.operator.path if isinstance(assertion.operator, PathOperator) else None


def _reacts(policy: Policy, note: Note) -> bool:
    paths = note.path, note.written
    return any(each.on_change and _path_of(each) in paths for each in policy.assertions)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
