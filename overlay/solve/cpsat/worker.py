"""Keeps CP-SAT in a child process, as on very large integers it can ignore both limit and stop.

A child that is still searching when its caller is done is killed. One that finished quickly waits
for the next search, since starting another costs more than a small model does.
"""

import atexit
import os
import subprocess
import sys
import time
from collections.abc import Callable, Generator
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

POLL_S = 0.05
REUSE_S_MAX = 5.0
"""After a longer search the child is ended, to give back its memory."""

News = Generator[tuple[str, Any], None, None]


class _Child:
    def __init__(self) -> None:
        self.connection, its_end = Pipe()
        with its_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("native.py"), *map(str, sys.path)],
                stdin=its_end.fileno(),
                process_group=0,  # Ctrl-C is for the parent to answer
            )

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


_idle: dict[int, _Child] = {}
"""By its parent's process id, so that a fork does not share it."""


def search(request: tuple[object, ...], spent: Callable[[], bool]) -> News:
    """What `native.py` sends, until time is spent. If the child dies, the status is `LOST`."""
    child = _idle.pop(os.getpid(), None)
    if not child or child.process.poll() is not None:
        child = _Child()
    reuse_until = time.monotonic() + REUSE_S_MAX
    kind: str | None = None
    content: Any = None
    try:
        while kind != "status" and not spent():
            try:
                if request:
                    child.connection.send(request)
                    request = ()
                if not child.connection.poll(POLL_S):
                    continue
                kind, content = child.connection.recv()
            except (EOFError, ConnectionError):
                kind, content = "status", "LOST"
            if kind == "error":
                raise content
            yield kind, content
    finally:
        reusable = kind == "status" and content != "LOST" and time.monotonic() < reuse_until
        if not reusable or _idle.setdefault(os.getpid(), child) is not child:
            child.end()


@atexit.register
def end_idle() -> None:
    if child := _idle.pop(os.getpid(), None):
        child.end()
