"""Runs a command for no longer than a lease lasts.

This process renews the lease, and tells a watchdog process of each renewal. The watchdog stops the
command when the news ceases, so that holds even if this process hangs, is suspended or is killed.
The command has a session of its own, so that its children are stopped with it. The watchdog starts
first, and the command's process tells it its id before it runs, so no moment is unguarded.
"""

import os
import select
import signal
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from overlay.cli.common import warn
from overlay.consensus.lease import KILL_AT, RENEW_AT, STOP_AT, LockLost
from overlay.core.errors import InputError, OverlayError

POLL_S = 0.05
RETRY_S = 0.2
FORWARDED = signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM
_TIME = struct.Struct("d")
_FINISHED, _LOST = -1.0, -2.0
"""Sent to the watchdog in place of a time."""


def clock_s() -> float:
    """A clock that runs on through a suspend, as the lease does."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def run_leased(
    words: Sequence[str],
    environment: Mapping[str, str],
    began_s: float,
    ttl_s: float,
    renew: Callable[[], object],
    release: Callable[[], object],
) -> int:
    """The command's exit status, as a shell gives it. Raises LockLost if it had to be stopped."""
    with ExitStack() as stack:
        stack.callback(_release, release)
        if clock_s() >= began_s + STOP_AT * ttl_s:
            raise LockLost("the lease ran out before the command could start; raise --ttl")
        watchdog, to_watchdog = _start_watchdog(began_s, ttl_s)
        try:
            child = subprocess.Popen(
                words,
                env={**os.environ, **environment},
                start_new_session=True,
                preexec_fn=lambda: _tell(to_watchdog, os.getpid()),
            )
        except OSError as error:
            _dismiss(watchdog, to_watchdog)
            raise InputError(f"cannot run {words[0]}: {error.strerror}") from None
        for number in FORWARDED:
            former = signal.signal(number, lambda number, _: _signal(child.pid, number))
            stack.callback(signal.signal, number, former)
        ended = threading.Event()
        renewals = threading.Thread(
            target=_keep, args=(renew, to_watchdog, began_s, ttl_s, ended), daemon=True
        )
        renewals.start()
        status = child.wait()
        ended.set()
        if _dismiss(watchdog, to_watchdog):
            raise LockLost("the lock could not be renewed, so the command was stopped")
    return status if status >= 0 else 128 - status


def _start_watchdog(began_s: float, ttl_s: float) -> tuple[int, int]:
    """Its process id, and the pipe to it, once no signal to our own group can reach it."""
    from_us, to_watchdog = os.pipe()
    from_watchdog, to_us = os.pipe()
    if not (watchdog := os.fork()):
        try:
            os.setsid()  # out of reach of Ctrl-C and Ctrl-Z
            os.close(to_watchdog)
            os.close(to_us)
            os._exit(_watch(from_us, began_s, ttl_s))
        finally:
            os._exit(1)
    os.close(from_us)
    os.close(to_us)
    os.read(from_watchdog, 1)
    os.close(from_watchdog)
    return watchdog, to_watchdog


def _dismiss(watchdog: int, pipe: int) -> bool:
    """Whether it had to stop the command."""
    _tell(pipe, _FINISHED)
    return os.waitpid(watchdog, 0)[1] != 0


def _keep(
    renew: Callable[[], object], pipe: int, began_s: float, ttl_s: float, ended: threading.Event
) -> None:
    while not ended.wait(max(began_s + RENEW_AT * ttl_s - clock_s(), RETRY_S)):
        asked_at = clock_s()
        try:
            renew()
        except OverlayError as error:
            if error.code == LockLost.code:
                _tell(pipe, _LOST)
                return
        else:
            began_s = asked_at
            _tell(pipe, began_s)


def _tell(pipe: int, news: float) -> None:
    with suppress(BrokenPipeError):
        os.write(pipe, _TIME.pack(news))


def _hear(pipe: int) -> float:
    data = os.read(pipe, _TIME.size)
    return _TIME.unpack(data)[0] if data else _LOST


def _watch(pipe: int, began_s: float, ttl_s: float) -> bool:
    """The watchdog's whole life. True if it had to stop the command."""
    if (group := int(_hear(pipe))) < 0:  # the command never started
        return False
    while clock_s() < began_s + STOP_AT * ttl_s:
        if select.select([pipe], [], [], POLL_S)[0]:
            if (news := _hear(pipe)) == _FINISHED:
                return False
            if news == _LOST:
                break
            began_s = news
    kill_at = min(began_s + KILL_AT * ttl_s, clock_s() + (KILL_AT - STOP_AT) * ttl_s)
    _signal(group, signal.SIGTERM)
    while clock_s() < kill_at and _signal(group, 0):
        time.sleep(POLL_S)
    _signal(group, signal.SIGKILL)
    return True


def _signal(group: int, number: int) -> bool:
    """False if no process of the group is left."""
    try:
        os.killpg(group, number)
    except ProcessLookupError:
        return False
    return True


def _release(release: Callable[[], object]) -> None:
    try:
        release()
    except OverlayError as error:
        warn(f"the lock was not released, and is free once its lease runs out: {error}")
