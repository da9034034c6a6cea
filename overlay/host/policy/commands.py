"""Runs a policy's commands: with no shell and no input, and never past their time."""

import errno
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from overlay.policy import DRAFT_MARK
from overlay.policy.converge.commands import last_output
from overlay.policy.system import Exit

OUTPUT_BYTES_KEPT = 2048
POLL_S = 0.05
PLAIN_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}
PLAIN_UMASK = 0o022
"""A node's own is stricter, and would hide what a package manager installs."""


def with_draft(words: Sequence[str], draft: str) -> list[str]:
    return [word.replace(DRAFT_MARK, draft) if draft else word for word in words]


def run_program(
    words: Sequence[str],
    timeout_s: float,
    environment: Mapping[str, str] | None = None,
    directory: str | None = None,
    umask: int = -1,
) -> Exit:
    """Its status and the end of its output. At the timeout, its whole process group is killed."""
    output = bytearray()
    with subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        cwd=directory,
        umask=umask,
        start_new_session=True,
    ) as process:
        try:
            _follow(process, time.monotonic() + timeout_s, output)
        except subprocess.TimeoutExpired:
            cause = f"{words[0]} was stopped after {timeout_s:g} s"
            cause += last_output(output.decode(errors="replace"))
            raise TimeoutError(errno.ETIMEDOUT, cause) from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    return Exit(process.returncode, output.decode(errors="replace").strip())


def _follow(process: subprocess.Popen[bytes], deadline: float, output: bytearray) -> None:
    """Until it ends. A daemon that it started may hold the pipe open for longer."""
    assert process.stdout
    while time.monotonic() < deadline:
        ended = process.poll() is not None
        if select.select([process.stdout], [], [], 0 if ended else POLL_S)[0]:
            more = os.read(process.stdout.fileno(), 1 << 16)
            output[:] = (output + more)[-OUTPUT_BYTES_KEPT:]
            ended |= not more
        if ended:
            break
    process.wait(max(deadline - time.monotonic(), 0))
