"""A Linux host's files, as the operators see them.

A path is walked from the root, one directory descriptor at a time, and no link is followed. So one
that is swapped in after the operators have judged the path makes the call fail, and leads nowhere.
Content is written to a private draft beside its file, and renamed over it when it is complete.
A file that is a mount point cannot be renamed over, so it alone is rewritten in place.
"""

import errno
import grp
import os
import pwd
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from overlay.host.policy import metadata
from overlay.host.policy.backups import BackupError, Backups, Snapshot
from overlay.host.policy.guard import Guard
from overlay.policy import FILE_BYTES_MAX
from overlay.policy.system import Access, Failure, FileStatus, Kind, LostRace, Refusal

OPEN_DIRECTORIES_MAX = 64

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Disk:
    """For one run; close it afterwards.

    With a guard, files with hard links are refused too. A `root` stands in for `/`.
    """

    def __init__(
        self, backups: Backups | None = None, guard: Guard | None = None, root: Path | None = None
    ) -> None:
        self._root = os.path.realpath(root).rstrip("/") if root else ""
        self._backups = backups
        self._guard = guard
        self._directories: dict[str, int] = {}
        self._as_read: dict[str, tuple[int, int, int]] = {}

    def close(self) -> None:
        self.forget_directories()
        if self._backups:
            self._backups.close()

    def forget_directories(self) -> None:
        """Walk from the root again, as a directory may have been moved."""
        while self._directories:
            os.close(self._directories.popitem()[1])

    def inspect(self, path: str) -> FileStatus | None:
        if self._guard:
            self._guard.check_seeing(self._root + path)
        try:
            directory, name = self._locate(path)
            status = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            return None
        return FileStatus(_kind(status), metadata.access_of(status))

    def read(self, path: str, bytes_max: int) -> bytes:
        descriptor, status = self._open(path, _READ, "file")
        self._as_read[path] = _stamp(status)
        try:
            return _read(descriptor, status, bytes_max)
        finally:
            os.close(descriptor)

    def read_link(self, path: str) -> str:
        directory, name = self._locate(path)
        return os.readlink(name, dir_fd=directory)

    def names(self, path: str) -> list[str]:
        with self._opened(path, _READ | os.O_DIRECTORY, "directory") as (descriptor, _):
            return sorted(os.listdir(descriptor))

    def write(
        self, path: str, content: bytes, access: Access, extended: Mapping[str, bytes] | None = None
    ) -> None:
        old, as_read = self._before_change(path), self._as_read.pop(path, None)
        if extended is None and old.was == "file":
            extended = old.extended
        with self._replacing(path, old) as (directory, draft):
            _create(directory, draft, content, access, extended)
            if as_read and old.was == "file":
                now = os.lstat(os.path.basename(path), dir_fd=directory)
                if _stamp(now) != as_read:
                    raise LostRace("another program has just changed it; the next run tries again")

    @contextmanager
    def drafted(self, path: str, content: bytes, access: Access) -> Iterator[str]:
        self._begin_change(path)
        draft = f"{path.rpartition('/')[0]}/{_draft_name()}"
        try:
            _create(*self._locate(draft), content, access, None)
            yield self._root + draft
        finally:
            with suppress(OSError):
                directory, name = self._locate(draft)
                os.unlink(name, dir_fd=directory)

    def make_link(self, path: str, target: str, access: Access) -> None:
        with self._replacing(path, self._before_change(path)) as (directory, draft):
            os.symlink(target, draft, dir_fd=directory)
            with self._opened(f"{path.rpartition('/')[0]}/{draft}", _held(), "link") as (link, _):
                os.chown(metadata.path_of(link), *metadata.owners(access))

    def make_directory(self, path: str, access: Access) -> None:
        old = self._before_change(path)
        directory, name = self._locate(path)
        with self._backed_up(path, old):
            os.mkdir(name, 0o700, dir_fd=directory)
            try:
                with self._opened(path, _held(), "directory") as (descriptor, _):
                    metadata.change_access(descriptor, access)
            except OSError:
                os.rmdir(name, dir_fd=directory)
                raise

    def set_access(self, path: str, access: Access) -> None:
        self._begin_change(path)
        with (
            self._opened(path, _held(), "file", "directory") as (descriptor, status),
            self._backed_up(path, Snapshot("access", metadata.access_of(status))),
        ):
            metadata.change_access(descriptor, access)

    def remove(self, path: str) -> None:
        old = self._before_change(path)
        directory, name = self._locate(path)
        with self._backed_up(path, old):
            try:
                (os.rmdir if old.was == "directory" else os.unlink)(name, dir_fd=directory)
            except OSError as error:
                if error.errno == errno.EBUSY:
                    raise Failure("it is a mount point; unmount it first") from None
                raise
        self.forget_directories()

    def user_id(self, name: str) -> int | None:
        with suppress(KeyError, ValueError):
            return pwd.getpwnam(name).pw_uid
        return None

    def group_id(self, name: str) -> int | None:
        with suppress(KeyError, ValueError):
            return grp.getgrnam(name).gr_gid
        return None

    def _locate(self, path: str) -> tuple[int, str]:
        """The path's directory, which stays open until the next call, and its name in that."""
        parent, _, name = path.rpartition("/")
        if name == ".." or not path.startswith("/"):
            raise Refusal(f"{path} is not a plain, absolute path")
        if len(self._directories) >= OPEN_DIRECTORIES_MAX and parent not in self._directories:
            self.forget_directories()
        if parent not in self._directories:
            self._directories[parent] = _walk(self._root + parent)
        return self._directories[parent], name or "."

    def _open(self, path: str, flags: int, *kinds: Kind) -> tuple[int, os.stat_result]:
        if self._guard:
            self._guard.check_reading(self._root + path)
        directory, name = self._locate(path)
        descriptor = os.open(name, flags, dir_fd=directory)
        try:
            status = os.fstat(descriptor)
            if (kind := _kind(status)) not in kinds:
                raise Failure(f"{path} is a {kind}, not a {kinds[0]}")
            if self._guard and kind != "directory" and status.st_nlink > 1:
                raise Refusal(f"{path} has hard links, which may lie outside the allowed paths")
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor, status

    @contextmanager
    def _opened(self, path: str, flags: int, *kinds: Kind) -> Iterator[tuple[int, os.stat_result]]:
        descriptor, status = self._open(path, flags, *kinds)
        try:
            yield descriptor, status
        finally:
            os.close(descriptor)

    def _begin_change(self, path: str) -> None:
        if self._guard:
            self._guard.check_changing(self._root + path)
        self.forget_directories()

    def _before_change(self, path: str) -> Snapshot:
        self._begin_change(path)
        match self.inspect(path):
            case None:
                return Snapshot("absent")
            case FileStatus("directory", access):
                return Snapshot("directory", access)
            case FileStatus("link", access):
                return Snapshot("link", access, os.fsencode(self.read_link(path)))
            case FileStatus("special file", _):
                raise Failure(f"{path} is a device, a socket or a FIFO, and is left alone")
        with self._opened(path, _READ, "file") as (descriptor, status):
            extended = metadata.read_extended(descriptor)
            old = Snapshot("file", metadata.access_of(status), extended=extended)
            if not self._backups:
                return old
            content = _read(descriptor, status, FILE_BYTES_MAX + 1)
        if len(content) > FILE_BYTES_MAX:
            raise Failure(f"{path} is over {FILE_BYTES_MAX >> 20} MiB, too large to back up")
        return replace(old, content=content)

    @contextmanager
    def _replacing(self, path: str, old: Snapshot) -> Iterator[tuple[int, str]]:
        """Gives a directory and a name for the draft, which then takes the path's place."""
        if old.was == "directory":
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        directory, name = self._locate(path)
        draft = _draft_name()
        try:
            yield directory, draft
            with self._backed_up(path, old):
                try:
                    os.replace(draft, name, src_dir_fd=directory, dst_dir_fd=directory)
                except OSError as error:
                    if error.errno != errno.EBUSY:
                        raise
                    self._copy_over(path, f"{path.rpartition('/')[0]}/{draft}")
                    os.unlink(draft, dir_fd=directory)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft, dir_fd=directory)
            raise

    def _copy_over(self, path: str, draft: str) -> None:
        """Give a mount point the draft's content and access. If that fails, put its own back."""
        if (entry := self.inspect(draft)) is None or entry.kind != "file":
            raise Failure("it is a mount point, so only its content can change; unmount it")
        with self._opened(draft, _READ, "file") as (descriptor, status):
            content = _read(descriptor, status, status.st_size)
        try:
            with self._opened(path, _READ | os.O_RDWR, "file") as (descriptor, status):
                old = _read(descriptor, status, status.st_size)
                try:
                    metadata.change_access(descriptor, entry.access)
                    _overwrite(descriptor, content)
                except OSError:
                    _overwrite(descriptor, old)
                    metadata.change_access(descriptor, metadata.access_of(status))
                    raise
        except OSError as error:
            raise Failure(f"it is a mount point that cannot be written: {error.strerror}") from None

    @contextmanager
    def _backed_up(self, path: str, old: Snapshot) -> Iterator[None]:
        try:
            with self._backups.keeping(self._root + path, old) if self._backups else nullcontext():
                yield
        except BackupError as error:
            raise Failure(str(error)) from None


def _draft_name() -> str:
    """One that the readers of conf.d directories skip."""
    return f".overlay-{os.urandom(8).hex()}~"


def _create(
    directory: int, name: str, content: bytes, access: Access, extended: Mapping[str, bytes] | None
) -> None:
    with open(os.open(name, _CREATE, 0o600, dir_fd=directory), "wb") as file:
        file.write(content)
        file.flush()
        metadata.furnish(file.fileno(), access, extended)
        os.fsync(file)


def _overwrite(descriptor: int, content: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        file.write(content)
        file.truncate()
        os.fsync(file)


def _held() -> int:
    """Flags that hold a thing without opening it, so they need no right to it and wake nothing."""
    return os.O_PATH | os.O_NOFOLLOW


def _walk(directory: str) -> int:
    here = os.open("/", _held())
    for name in directory.split("/")[1:]:
        try:
            if name == "..":
                raise Refusal(f"{directory} is not a plain path")
            below = os.open(name, _held() | os.O_DIRECTORY, dir_fd=here)
        finally:
            os.close(here)
        here = below
    return here


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _kind(status: os.stat_result) -> Kind:
    return _KINDS.get(stat.S_IFMT(status.st_mode), "special file")


def _read(descriptor: int, status: os.stat_result, bytes_max: int) -> bytes:
    """The size is only a hint, which saves making room for the limit."""
    content = b""
    while more := os.read(descriptor, min(bytes_max - len(content), status.st_size + 65536)):
        content += more
    return content
