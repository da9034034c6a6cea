"""What became of a command, on one host and in the fleet, and what a host must do to run one."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

OUTPUT_BYTES_MAX = 16 * 1024
"""Of each stream. The end is kept."""

Output = Annotated[str, Meta(max_length=OUTPUT_BYTES_MAX)]


class Outcome(Struct, frozen=True):
    state: Literal["exited", "refused", "timed out", "not started", "no answer"]
    status: Annotated[int, Meta(ge=-255, le=255)] | None = None
    """The exit status, if it exited. A signal's number is negated."""
    stdout: Output = ""
    stderr: Output = ""
    truncated: bool = False
    reason: Annotated[str, Meta(max_length=1024)] | None = None
    """Why there is no status."""


class HostOutcome(Outcome, frozen=True, kw_only=True):
    name: str


class Executed(Struct, frozen=True):
    hosts: list[HostOutcome]
    """In order of name."""
    complete: bool
    """Whether every host that may match has answered, if only to refuse."""


class Runner(Protocol):
    """A host's way to run commands."""

    def refusal(self, signer: bytes, words: Sequence[str]) -> str | None:
        """Why the host's settings do not allow this, or None if they do."""

    def run(self, words: Sequence[str], timeout: int, done: Callable[[Outcome], object]) -> None:
        """Start a command that is allowed, and call `done` on the node's loop when it ends."""
