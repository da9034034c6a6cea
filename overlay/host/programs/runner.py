"""Runs orders on a real host, under the same `[policy]` settings as a policy's commands."""

import logging
import shlex
from collections.abc import Callable, Sequence

import trio

from overlay.core.wording import quote
from overlay.execution.outcome import Outcome
from overlay.host.policy.settings import TrustSettings
from overlay.host.programs.process import run_process

log = logging.getLogger(__name__)


class HostRunner:
    def __init__(self, trust: TrustSettings, nursery: trio.Nursery, stopped: trio.Event) -> None:
        self._commands = trust.commands
        self._allowed = {bytes.fromhex(each.key): each.commands for each in trust.signers.values()}
        self._nursery = nursery
        self._stopped = stopped

    def refusal(self, signer: bytes, words: Sequence[str]) -> str | None:
        name, *arguments = words
        if signer not in self._allowed:
            return "this host does not trust the key that signed the order"
        if name not in self._allowed[signer]:
            return f"this host does not let that key run {quote(name)}"
        return self._commands[name].refusal(f"policy.commands.{name}", arguments)

    def run(self, words: Sequence[str], timeout: int, done: Callable[[Outcome], object]) -> None:
        if not self._stopped.is_set():
            self._nursery.start_soon(self._run, words, timeout, done)

    async def _run(
        self, words: Sequence[str], timeout: int, done: Callable[[Outcome], object]
    ) -> None:
        command = self._commands[words[0]]
        log.info("exec: running %s", shlex.join(words))
        outcome = await run_process([*command.run, *words[1:]], min(timeout, command.timeout))
        if not self._stopped.is_set():
            done(outcome)
