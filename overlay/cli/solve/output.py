"""What `overlay solve` shows: its progress, and then a solution or a verdict."""

import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

import click

from overlay.cli.common import Output, table
from overlay.solve import Solution, Verification

if TYPE_CHECKING:
    from overlay.solve.compiler import Progress

TICK_S = 1.0
LOG_SILENCE_S_MAX = 10.0
_ERASE_LINE = "\r\x1b[K"


class Watch:
    """Shows progress on standard error. The first Ctrl-C sets `stop`, and the second interrupts."""

    def __init__(self, started: float) -> None:
        self.stop = threading.Event()
        self._started = started
        self._state = "searching"
        self._done = threading.Event()
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._undo.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt)
            )
        ticker = threading.Thread(target=self._tick, daemon=True)
        ticker.start()
        self._undo.callback(ticker.join)
        self._undo.callback(self._done.set)
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def note(self, progress: "Progress") -> None:
        self._state = ", ".join(_figures(progress)) or self._state

    def _interrupt(self, *frame: object) -> None:
        if self.stop.is_set():
            raise KeyboardInterrupt
        self.stop.set()

    def _tick(self) -> None:
        """A terminal has one line, redrawn. A log gains a line when there is news."""
        on_terminal, logged, logged_at_s = sys.stderr.isatty(), None, 0.0
        while not self._done.wait(TICK_S):
            elapsed_s = time.monotonic() - self._started
            state = "stopping; Ctrl-C again to quit" if self.stop.is_set() else self._state
            if on_terminal:
                click.echo(f"{_ERASE_LINE}{elapsed_s:.0f}s: {state}", err=True, nl=False)
            elif state != logged or elapsed_s - logged_at_s >= LOG_SILENCE_S_MAX:
                click.echo(f"{elapsed_s:.0f}s: {state}", err=True)
                logged, logged_at_s = state, elapsed_s
        if on_terminal:
            click.echo(_ERASE_LINE, err=True, nl=False)


def solution_output(solution: Solution) -> Output:
    if solution.values is not None:
        return Output(solution.document(), _describe(solution, solution.values))
    lines = [solution.status, *(f"  {constraint}" for constraint in solution.conflict)]
    if solution.status != "infeasible":
        failure = f"no solution was found, though one may exist: {solution.reason}"
    elif solution.conflict:
        failure = "there is no solution, as what is listed cannot all hold; relax one of them"
    else:
        failure = "there is no solution; check the types of the variables, and their sizes"
    return Output(solution.document(), lines, failure)


def verification_output(verification: Verification) -> Output:
    violations, objective, truncated = verification
    document = {
        "valid": verification.valid,
        "objective": objective,
        "violations": [violation._asdict() for violation in violations],
        "truncated": truncated,
    }
    if verification.valid:
        return Output(document, ["valid" if objective is None else f"valid: objective {objective}"])
    more = f"; these are the first {len(violations)} violations" if truncated else ""
    return Output(document, map(str, violations), f"the configuration is not valid{more}")


def _figures(source: "Progress | Solution") -> Iterator[str]:
    for name in ("objective", "bound", "changes"):
        if (figure := getattr(source, name)) is not None:
            yield f"{name} {figure}"


def _describe(solution: Solution, values: dict[str, Any]) -> Iterator[str]:
    yield from table(*_rows("", values, solution.hosts))
    if roles := solution.placement.roles:
        yield ""
        in_use = [(host, " ".join(held)) for host, held in roles.items() if held]
        yield from table(("HOST", "ROLES"), *in_use)
        yield f"{len(in_use):,} of {len(roles):,} hosts in use"
    if solution.moves:
        yield ""
        moves = ((role, *(" ".join(h) or None for h in hosts)) for role, *hosts in solution.moves)
        yield from table(("MOVED", "FROM", "TO"), *moves)
    yield ""
    figures = list(_figures(solution))
    if solution.moves:
        figures.append(f"roles moved {len(solution.moves)}")
    yield f"{solution.status}: {', '.join(figures)}" if figures else solution.status
    if solution.reason:
        yield f"Not proved the best: {solution.reason}"


def _rows(path: str, fields: dict[str, Any], hosts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """One for each top-level value, and one for each object."""
    plain, objects = {}, {}
    for name, value in fields.items():
        if isinstance(value, dict):
            objects[name] = value
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            objects |= {f"{name}[{index}]": each for index, each in enumerate(value)}
        else:
            plain[name] = _text(value, hosts)
    if not path:
        yield from plain.items()
    elif plain or not fields:
        yield hosts.get(path, path), " ".join(f"{name}={text}" for name, text in plain.items())
    for name, each in objects.items():
        yield from _rows(f"{path}.{name}" if path else name, each, hosts)


def _text(value: Any, hosts: Mapping[str, str]) -> str:
    if isinstance(value, list):
        return f"{{{', '.join(_text(each, hosts) for each in value)}}}"
    if isinstance(value, str):
        return hosts.get(path := value.removeprefix("@"), path)
    return str(value).lower()
