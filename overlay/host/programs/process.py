"""One run of a program, on the node's loop."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

import trio

from overlay.core.runtime import SECOND
from overlay.execution.outcome import OUTPUT_BYTES_MAX, Outcome
from overlay.host.policy.commands import PLAIN_ENVIRONMENT, PLAIN_UMASK
from overlay.policy.converge.commands import last_output

LINGER_S = 0.1
"""How long to read on after it has exited. A daemon that it started may never close its pipes."""


class _Tail:
    def __init__(self) -> None:
        self.truncated = False
        self._data = b""

    async def read(self, stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            self.truncated |= len(self._data) + len(chunk) > OUTPUT_BYTES_MAX
            self._data = (self._data + chunk)[-OUTPUT_BYTES_MAX:]

    def __str__(self) -> str:
        return self._data.decode(errors="replace")


async def run_process(words: Sequence[str], timeout: int, stdin: bytes = b"") -> Outcome:
    """At the timeout, or if cancelled, its whole process group is killed."""
    try:
        process = await trio.lowlevel.open_process(
            words,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=PLAIN_ENVIRONMENT,
            cwd="/",
            umask=PLAIN_UMASK,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        return Outcome("not started", reason=f"{words[0][:500]}: {cause}")
    assert process.stdin and process.stdout and process.stderr
    out, err = _Tail(), _Tail()
    try:
        async with process.stdin, process.stdout, process.stderr, trio.open_nursery() as nursery:
            nursery.cancel_scope.relative_deadline = timeout / SECOND
            nursery.start_soon(_feed, process.stdin, stdin)
            nursery.start_soon(out.read, process.stdout)
            nursery.start_soon(err.read, process.stderr)
            await process.wait()
            nursery.cancel_scope.relative_deadline = LINGER_S
    finally:
        if (status := process.returncode) is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with trio.move_on_after(1, shield=True):  # one that is stuck on a disk cannot die
                await process.wait()
    output = str(out), str(err), out.truncated or err.truncated
    if status is None:
        return Outcome("timed out", None, *output, f"it was stopped after {timeout / SECOND:g} s")
    return Outcome("exited", status, *output)


def trouble(outcome: Outcome) -> str | None:
    """For a log: why it did not succeed, or None if it did."""
    if outcome.status == 0:
        return None
    return (outcome.reason or f"it exited with {outcome.status}") + last_output(
        outcome.stderr or outcome.stdout
    )


async def _feed(stream: trio.abc.SendStream, data: bytes) -> None:
    async with stream:
        with suppress(trio.BrokenResourceError):  # it need not read its input
            await stream.send_all(data)
