"""What the operators need from a host, and what the host lets a policy touch.

The operators follow symbolic links themselves. Every path that reaches a FileSystem is absolute,
has no `..`, and had no link among its directories a moment ago, so a FileSystem follows none.
A call that fails raises OSError and changes nothing.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol, TypeAlias

Kind: TypeAlias = Literal["file", "directory", "link", "special file"]


class Access(NamedTuple):
    """The twelve permission bits and the owners. In a request, None means the host's default."""

    mode: int
    uid: int | None = None
    gid: int | None = None


class FileStatus(NamedTuple):
    kind: Kind
    access: Access


class FileSystem(Protocol):
    def inspect(self, path: str) -> FileStatus | None:
        """What is at the path, as by lstat, or None if nothing is."""

    def read(self, path: str, bytes_max: int) -> bytes:
        """The start of a regular file."""

    def read_link(self, path: str) -> str: ...

    def names(self, path: str) -> list[str]:
        """The entries of a directory."""

    def write(self, path: str, content: bytes, access: Access) -> None:
        """Create or replace a regular file, atomically."""

    def drafted(self, path: str, content: bytes, access: Access) -> AbstractContextManager[str]:
        """A temporary file beside the path. Gives the name by which a program can open it."""

    def make_directory(self, path: str, access: Access) -> None: ...

    def make_link(self, path: str, target: str, access: Access) -> None:
        """Create or replace a symbolic link, atomically. The mode is ignored."""

    def set_access(self, path: str, access: Access) -> None:
        """Change the owners, and then the mode, of a file or a directory."""

    def remove(self, path: str) -> None:
        """Remove a file, a link or an empty directory."""

    def user_id(self, name: str) -> int | None: ...

    def group_id(self, name: str) -> int | None: ...


class Exit(NamedTuple):
    status: int
    output: str = ""


class Run(Protocol):
    def __call__(self, words: Sequence[str], timeout_s: float, draft: str = "", /) -> Exit:
        """Run a program, with no shell. Raises OSError if it cannot start, or its time runs out.

        A `draft` takes the place of each `{}`, after the host has judged the words.
        """


class Journal(Protocol):
    """By policy and real path, the changes whose `on_change` commands have not all succeeded.

    An entry lists those that have. A dict will do where nothing need outlast a crash.
    """

    def get(self, key: tuple[str, str], /) -> list[str] | None: ...

    def __setitem__(self, key: tuple[str, str], done: list[str], /) -> None: ...

    def __delitem__(self, key: tuple[str, str], /) -> None: ...


class Grant(NamedTuple):
    """What a host lets one policy do."""

    paths: tuple[str, ...] = ()
    """Each with all that is under it."""
    commands: tuple[str, ...] = ()
    """Programs, spelled as the first word of a command spells them."""
    attributes: bool = True

    def covers(self, path: str) -> bool:
        return any(f"{path}/".startswith(allowed.rstrip("/") + "/") for allowed in self.paths)


class Failure(Exception):
    """An operator cannot do its work now. The message says why."""


class Refusal(Failure):
    """The host does not let the policy do this."""


class LostRace(Failure):
    """Another program changed the file between the read and the write."""
