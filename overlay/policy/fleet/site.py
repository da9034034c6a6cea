"""What the policy service needs from the host that it runs on."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol, TypeVar

from overlay.policy.system import FileSystem, Grant, Journal, Run

if TYPE_CHECKING:
    from overlay.policy.fleet.undo import UndoLog

T = TypeVar("T")


class Site(Protocol):
    @property
    def files(self) -> FileSystem:
        """Used only within a job."""

    @property
    def undo_log(self) -> "UndoLog":
        """The backups of the changes to `files`. Used only within a job."""

    @property
    def run(self) -> Run | None:
        """Runs a policy's commands. Used only within a job."""

    @property
    def journal(self) -> Journal | None:
        """Keeps pending `on_change` commands across restarts. Used only within a job."""

    def grant(self, signer: bytes) -> Grant | None:
        """What this public key's policies may touch; None if it is not trusted. It is quick."""

    def load(self) -> Mapping[str, bytes]:
        """All that was saved, by name."""

    def save(self, changes: Mapping[str, bytes | None]) -> bool:
        """Store all of these, or none and return False. None deletes. Called within a job."""

    def offload(self, job: Callable[[], T], done: Callable[[T], object]) -> None:
        """Do a job that blocks away from the node's loop, and later call `done` on that loop.

        One save and one pass may be under way at once, and never more.
        """
