"""Runs a policy's probes and repairs, and says how a command failed."""

import shlex
from collections.abc import Sequence

from overlay.policy.model import CommandOperator
from overlay.policy.system import Exit, Failure, Grant, Refusal, Run

OUTPUT_CHARACTERS_MAX = 200
"""So that its end still fits in the reason that a fleet's status gives."""


def permitted(run: Run | None, grant: Grant | None, *commands: Sequence[str]) -> Run:
    """The host's way to run the commands, if it allows them all."""
    for program, *_ in commands:
        if grant and program not in grant.commands:
            raise Refusal(f"this host does not allow the command {program}")
    if not run:
        raise Refusal("this host runs no commands")
    return run


def last_output(output: str) -> str:
    """Its end on one line, to follow the cause of a failure."""
    return f": {' '.join(output.split())[-OUTPUT_CHARACTERS_MAX:]}" if output.strip() else ""


def describe(result: Exit) -> str:
    return f"exited with {result.status}{last_output(result.output)}"


class Commands:
    def __init__(self, run: Run | None, dry_run: bool) -> None:
        self.repairs: list[str] = []
        self._run = run
        self._dry_run = dry_run
        self._futile: dict[CommandOperator, tuple[int, str]] = {}

    def keep(self, command: CommandOperator, grant: Grant | None, progress: int) -> bool:
        """Whether it took a repair. One that failed is run again only after other `progress`."""
        run = permitted(self._run, grant, command.probe, command.repair)
        repair = shlex.join(command.repair)
        if (self._dry_run and repair in self.repairs) or _probe(command, run).status == 0:
            return False
        tried_at, reason = self._futile.get(command, (None, ""))
        if tried_at != progress:
            self.repairs.append(repair)
            if self._dry_run:
                return True
            try:
                result = run(command.repair, command.timeout_s)
            except OSError as error:
                result = Exit(-1, error.strerror or str(error))
            probe = _probe(command, run)
            if probe.status == 0:
                return True
            reason = f"the probe still fails after the repair, which {describe(result)}"
            if probe.output and not result.output:
                reason += f"; the probe {describe(probe)}"
            self._futile[command] = progress, reason
        raise Failure(reason)


def _probe(command: CommandOperator, run: Run) -> Exit:
    try:
        return run(command.probe, command.timeout_s)
    except FileNotFoundError:
        return Exit(-1)  # the repair may be what installs it
