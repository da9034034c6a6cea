"""Runs the job directory's real, async code as a node's operation, exactly for a seed.

trio shuffles its tasks, so it cannot run alongside the engine. Instead the program is run from its
start, with the DHT's answers so far, until it waits. The calls that it waits for are then made in
sorted order, and it is run again. This is exact, as the program depends on nothing but the answers.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, NamedTuple, TypeVar, cast

import trio
from trio.testing import MockClock, wait_all_tasks_blocked

from overlay.core.errors import OverlayError
from overlay.core.operation import Operation
from overlay.core.procedure import Procedure, Steps
from overlay.core.runtime import SECOND
from overlay.dht import records
from overlay.directory.catalogue import CHANGE_DEADLINE_S
from overlay.directory.errors import JobExists, NoSuchJob
from overlay.directory.jobs import Jobs
from overlay.handle.driver import Driver
from overlay.handle.keyspace import Namespace
from overlay.node import Node

IDS = tuple(f"job-{number}" for number in range(6))
STATES = ("queued", "running")

T = TypeVar("T")
Program = Callable[[Jobs], Awaitable[T]]


def draw_change(random: Random) -> Callable[[Node], Operation[None]]:
    """One of a few jobs is added, removed or given another state."""
    id, state = random.choice(IDS), random.choice(STATES)
    verb = random.choice(("add", "add", "update", "update", "remove"))

    async def change(jobs: Jobs) -> None:
        with suppress(JobExists, NoSuchJob):
            if verb == "add":
                await jobs.add(id, {"state": state})
            elif verb == "update":
                await jobs.update_attribute(id, "state", state)
            else:
                await jobs.remove(id)

    return partial(start, program=change, stamp=random.randbytes(16))


def start(node: Node, program: Program[T], stamp: bytes = b"") -> Operation[T]:
    """The program may make one change at most, which bears the stamp."""
    return Procedure(node.runtime, CHANGE_DEADLINE_S * SECOND, _steps(node, program, stamp))


def _steps(node: Node, program: Program[T], stamp: bytes) -> Steps[T]:
    answers: dict[_Turn, Operation[Any]] = {}
    while True:
        replay = _Replay(answers)
        jobs = Jobs(
            Namespace(cast(Driver, replay), records.Namespace("")), lambda size: stamp[:size].hex()
        )
        outcome: list[T | OverlayError] = []
        awaited = trio.run(replay.until_blocked, partial(program, jobs), outcome, clock=MockClock())
        for result in outcome:
            if isinstance(result, OverlayError):
                raise result
            return result
        for turn in sorted(awaited):
            method, args, keywords = awaited[turn]
            answers[turn] = getattr(node.dht, method)(*args, **keywords)
        yield from (answers[turn] for turn in sorted(awaited))


class _Call(NamedTuple):
    method: str
    args: tuple[object, ...]
    keywords: dict[str, object]


_Turn = tuple[str, int]
"""A call as text, and how often the program has made it by then."""


class _Stub:
    """Stands for a node and its DHT, and gives back the call that it is asked to make."""

    def __getattr__(self, name: str) -> object:
        return self if name == "dht" else lambda *args, **keywords: _Call(name, args, keywords)


class _Replay:
    """A driver for one run of the program."""

    def __init__(self, answers: dict[_Turn, Operation[Any]]) -> None:
        self._answers = answers
        self._made: Counter[str] = Counter()
        self._awaited: dict[_Turn, _Call] = {}

    async def complete(self, start: Callable[[_Stub], _Call]) -> object:
        text = repr(call := start(_Stub()))
        self._made[text] += 1
        turn = text, self._made[text]
        if turn in self._answers:
            return self._answers[turn].result()
        self._awaited[turn] = call
        try:
            await trio.sleep_forever()
        finally:
            del self._awaited[turn]

    async def until_blocked(
        self, program: Callable[[], Awaitable[T]], outcome: list[T | OverlayError]
    ) -> dict[_Turn, _Call]:
        """Gives the calls that the program waits for. If it ends, `outcome` says how."""

        async def run() -> None:
            try:
                outcome.append(await program())
            except OverlayError as error:
                outcome.append(error)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run)
            await wait_all_tasks_blocked()
            awaited = dict(self._awaited)
            nursery.cancel_scope.cancel()
        return awaited
