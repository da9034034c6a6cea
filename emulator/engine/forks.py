"""Ranks as processes of one machine: the first forks the others, and each pair shares a pipe."""

import os
import pickle
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import combinations
from multiprocessing import get_context
from multiprocessing.connection import Connection, Pipe
from typing import Any

from emulator.engine.ranks import RankFailed, Ranks

FORKS_MAX = 16
"""The pipes of more would pass some systems' default limit on open files."""

_Ends = dict[int, Connection]
"""One rank's end of each of its pipes, by the rank at the other end."""


def usable_cores() -> int:
    """A batch system may confine us to some of the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def forked(count: int, work: Callable[[Ranks], object]) -> Iterator[Ranks]:
    """The block is the first rank, and each of the others runs `work`. None outlives the block."""
    ends: list[_Ends] = [{} for _ in range(count)]
    for low, high in combinations(range(count), 2):
        ends[low][high], ends[high][low] = Pipe()
    others = [
        get_context("fork").Process(target=_follow, args=(number, ends, work))
        for number in range(1, count)
    ]
    for process in others:
        process.start()
    try:
        yield _take_ends(0, ends)
    finally:
        _close(ends[0])
        for process in others:
            process.join(timeout=1)  # time to flush what it printed
            process.kill()
            process.join()


def _follow(number: int, ends: list[_Ends], work: Callable[[Ranks], object]) -> None:
    """The first rank takes the signals and reports the errors. If it dies, our pipe closes."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    ranks = _take_ends(number, ends)
    with suppress(Exception):
        work(ranks)


def _take_ends(number: int, ends: list[_Ends]) -> Ranks:
    for others in (*ends[:number], *ends[number + 1 :]):
        _close(others)
    own = ends[number]

    def swap(parcels: list[Any]) -> list[Any]:
        received = list(parcels)
        try:
            for other, pipe in own.items():
                received[other] = _trade(pipe, parcels[other], number < other, other)
        except BaseException:  # half an exchange cannot be taken back
            _close(own)
            raise
        return received

    return Ranks(number, len(ends), swap)


def _trade(pipe: Connection, parcel: object, sends_first: bool, other: int) -> object:
    """Pairs trade in one order, and one at a time speaks, so full pipes cannot block them all."""
    outgoing = pickle.dumps(parcel, pickle.HIGHEST_PROTOCOL)
    try:
        if sends_first:
            pipe.send_bytes(outgoing)
        incoming = pipe.recv_bytes()
        if not sends_first:
            pipe.send_bytes(outgoing)
    except (EOFError, OSError):
        raise RankFailed(
            f"process {other} of the run has died, perhaps for lack of memory; try --jobs 1"
        ) from None
    return pickle.loads(incoming)


def _close(ends: _Ends) -> None:
    while ends:
        ends.popitem()[1].close()
