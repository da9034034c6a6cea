"""A file system in memory: an emulated host's disk, or a dry run's layer over a real one."""

import errno
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from overlay.policy.report import State
from overlay.policy.system import Access, FileStatus, FileSystem

_DIRECTORY = State("directory", Access(0o755, 0, 0))
_STANDARD_DIRECTORIES = frozenset(
    ["/", "/etc", "/home", "/opt", "/run", "/srv", "/tmp", "/usr", "/var"]
)
_ACCOUNTS = {"root": 0, "daemon": 1, "www-data": 33, "nobody": 65534}


class MemoryFileSystem:
    """Starts with the usual top directories, which cost no memory, and with the given files."""

    __slots__ = ("states",)

    def __init__(self, files: Mapping[str, bytes] | None = None) -> None:
        self.states: dict[str, State | None] = {}
        for path, content in (files or {}).items():
            self.put(path, content)

    def put(self, path: str, content: bytes) -> None:
        """Write as an outside program would, making any directories that are missing."""
        parent = posixpath.dirname(path)
        while not self.inspect(parent):
            self.states[parent] = _DIRECTORY
            parent = posixpath.dirname(parent)
        entry = self.inspect(path)
        self.write(path, content, entry.access if entry else Access(0o644))

    def inspect(self, path: str) -> FileStatus | None:
        state = self.states.get(path, _DIRECTORY if path in _STANDARD_DIRECTORIES else None)
        return state and FileStatus(state.kind, state.access)

    def read(self, path: str, bytes_max: int) -> bytes:
        return self._content(path)[:bytes_max]

    def read_link(self, path: str) -> str:
        return self._content(path).decode()

    def names(self, path: str) -> list[str]:
        present = [posixpath.split(known) for known, state in self.states.items() if state]
        return [name for parent, name in present if parent == path]

    def write(self, path: str, content: bytes, access: Access) -> None:
        self._store(path, State("file", access, content))

    @contextmanager
    def drafted(self, path: str, content: bytes, access: Access) -> Iterator[str]:
        self.write(draft := f"{path}.draft~", content, access)
        try:
            yield draft
        finally:
            del self.states[draft]

    def make_directory(self, path: str, access: Access) -> None:
        self._store(path, State("directory", access))

    def make_link(self, path: str, target: str, access: Access) -> None:
        self._store(path, State("link", access._replace(mode=0o777), target.encode()))

    def set_access(self, path: str, access: Access) -> None:
        self._store(path, (self.states.get(path) or _DIRECTORY)._replace(access=access))

    def remove(self, path: str) -> None:
        self.states[path] = None

    def user_id(self, name: str) -> int | None:
        return _ACCOUNTS.get(name)

    def group_id(self, name: str) -> int | None:
        return _ACCOUNTS.get(name)

    def _content(self, path: str) -> bytes:
        state = self.states.get(path)
        if state is None or state.content is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", path)
        return state.content

    def _store(self, path: str, state: State) -> None:
        mode, uid, gid = state.access
        self.states[path] = state._replace(access=Access(mode, uid or 0, gid or 0))


class Draft(MemoryFileSystem):
    """Shows another file system with the changes made so far, and never writes to it."""

    __slots__ = ("_beneath", "_drafted")

    def __init__(self, beneath: FileSystem) -> None:
        super().__init__()
        self._beneath = beneath
        self._drafted: dict[str, set[str]] = {}
        """The names that were given a state, by directory."""

    def inspect(self, path: str) -> FileStatus | None:
        if path in self.states:
            return super().inspect(path)
        return None if self._is_new(posixpath.dirname(path)) else self._beneath.inspect(path)

    def read(self, path: str, bytes_max: int) -> bytes:
        state = self.states.get(path)
        drafted = state and state.content is not None
        return super().read(path, bytes_max) if drafted else self._beneath.read(path, bytes_max)

    def read_link(self, path: str) -> str:
        return super().read_link(path) if path in self.states else self._beneath.read_link(path)

    def names(self, path: str) -> list[str]:
        old = [] if self._is_new(path) else self._beneath.names(path)
        names = sorted(self._drafted.get(path, set()).union(old))
        return [name for name in names if self.states.get(posixpath.join(path, name), True)]

    def set_access(self, path: str, access: Access) -> None:
        entry = self.inspect(path)
        assert entry
        self._store(path, (self.states.get(path) or State(*entry))._replace(access=access))

    def user_id(self, name: str) -> int | None:
        return self._beneath.user_id(name)

    def group_id(self, name: str) -> int | None:
        return self._beneath.group_id(name)

    def _is_new(self, directory: str) -> bool:
        return directory in self.states and not self._beneath.inspect(directory)

    def _store(self, path: str, state: State) -> None:
        self.states[path] = state
        directory, name = posixpath.split(path)
        self._drafted.setdefault(directory, set()).add(name)
