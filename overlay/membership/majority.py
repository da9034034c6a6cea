"""Whether an answer that covers every host within reach covers the fleet.

Hosts that were declared failed may be the larger side of a partition. So such an answer is complete
only on evidence of a majority that is newer than this node's latest verdict.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from overlay.core.contact import Contact
from overlay.core.endpoint import Endpoint
from overlay.core.operation import Operation

Assure = Callable[[Callable[[bool], object], bool], None]
"""Tells its callback whether we are with the majority. The flag is a further reason to doubt it."""


class Quorum(Protocol):
    """The voters, as the lower layers see them. They decide which side of a cut is the fleet."""

    @property
    def cut_off(self) -> bool:
        """Whether this node has no recent evidence of being with a majority of the voters."""

    @property
    def seen_at(self) -> int | None:
        """The latest time at which it is known to have been."""

    @property
    def group(self) -> object:
        """Changes when other voters take over, by a merge or on the operator's word."""

    def confirm(self) -> Operation[None]:
        """Ask the voters now, so that `seen_at` moves on. Fails unless a majority answers."""


class Majority:
    __slots__ = ("_failure_at", "_runtime", "cut_off", "quorum")

    def __init__(self, endpoint: Endpoint) -> None:
        self.cut_off: Callable[[], bool] = lambda: False
        """Whether this node may be seeing only the smaller part of its fleet."""
        self.quorum: Quorum | None = None
        self._runtime = endpoint.runtime
        self._failure_at: int | None = None
        endpoint.on_failed.append(self._on_failed)

    def assurance(self) -> Assure:
        """Call as a question sets out, and call the result when every host has answered."""
        if self.quorum is None:
            return self._tell
        if self.cut_off():  # its answers do not wait for the voters, but they may be back in time
            return partial(self._ask_if_back, self.quorum.confirm())
        return self._ask_if_in_doubt

    def _tell(self, on_known: Callable[[bool], object], doubt: bool) -> None:
        on_known(not self.cut_off())

    def _ask_if_back(
        self, roll_call: Operation[None], on_known: Callable[[bool], object], doubt: bool
    ) -> None:
        if (roll_call.done and not roll_call.error) or not self.cut_off():
            self._ask_if_in_doubt(on_known, doubt)
        else:
            on_known(False)

    def _ask_if_in_doubt(self, on_known: Callable[[bool], object], doubt: bool) -> None:
        quorum, failure_at = self.quorum, self._failure_at
        assert quorum
        outdated = failure_at is not None and (quorum.seen_at or 0) < failure_at
        if doubt or outdated or self.cut_off():
            quorum.confirm().when_done(lambda roll_call: on_known(roll_call.error is None))
        else:
            on_known(True)

    def _on_failed(self, _: Contact) -> None:
        self._failure_at = self._runtime.now
