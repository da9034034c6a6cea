"""Commands for `exec` on emulated hosts: Python functions stand in for the programs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from emulator.hosts.host import Host
from overlay.core.runtime import SECOND
from overlay.core.wording import quote
from overlay.execution.outcome import Outcome

Program = Callable[[Host, Sequence[str]], Outcome]
"""It is given the host and the arguments."""


class EmulatedRunner:
    """Lets one signer run the programs, each of which takes `duration_s`."""

    def __init__(
        self, host: Host, signer: bytes, programs: Mapping[str, Program], duration_s: float = 0
    ) -> None:
        self._host = host
        self._signer = signer
        self._programs = programs
        self._duration = round(duration_s * SECOND)

    def refusal(self, signer: bytes, words: Sequence[str]) -> str | None:
        allowed = signer == self._signer and words[0] in self._programs
        return None if allowed else f"this host does not let that key run {quote(words[0])}"

    def run(self, words: Sequence[str], timeout: int, done: Callable[[Outcome], object]) -> None:
        outcome, machine = self._programs[words[0]](self._host, words[1:]), self._host.machine
        if self._duration > timeout:
            outcome = Outcome("timed out", reason=f"it was stopped after {timeout / SECOND:g} s")
        machine.call_at(machine.now + min(self._duration, timeout), partial(done, outcome))
