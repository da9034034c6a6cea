"""Puts and gets a second among real nodes in one process, and prints one JSON document.

The nodes have their default settings: datagrams are sealed, and records go to the state file.
"""

import json
import random
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import trio

from overlay.host.agent import Agent
from overlay.host.keyring import new_key, write_key_file
from overlay.host.lifecycle import open_agent
from overlay.host.settings import HTTP_OFF, HostSettings

CALLERS = 32
SETTLE_S = 5


def record(number: int) -> tuple[str, bytes]:
    name = f"node-{number}"
    return name, name.encode().ljust(100, b".")


class Rate:
    """Times `count` operations on so many `records`, shared among those who await `call`."""

    def __init__(
        self, operation: Callable[[str, bytes], Awaitable[bool]], count: int, records: int
    ) -> None:
        self._operation = operation
        self._count = count
        self._records = (record(number % records) for number in range(count))
        self._succeeded = 0
        self._began_s, self._began_cpu_s = time.perf_counter(), time.process_time()

    async def call(self) -> None:
        for key, value in self._records:
            succeeded = await self._operation(key, value)
            self._succeeded += succeeded

    def report(self) -> dict[str, float]:
        return {
            "per_s": round(self._count / (time.perf_counter() - self._began_s)),
            "per_cpu_s": round(self._count / (time.process_time() - self._began_cpu_s)),
            "recall": self._succeeded / self._count,
        }


async def start_fleet(stack: AsyncExitStack, nodes: int) -> list[Agent]:
    folder = Path(stack.enter_context(TemporaryDirectory()))
    write_key_file(folder / "key", [new_key()])
    agents: list[Agent] = []
    for number in range(nodes):
        settings = HostSettings(
            name=f"n{number}",
            bind="127.0.0.1:0",
            http=HTTP_OFF,
            join=tuple(agent.address for agent in agents[:1]),
            key_file=folder / "key",
            state_dir=folder / f"n{number}",
        )
        agents.append(agent := await stack.enter_async_context(open_agent(settings)))
        stack.callback(agent.stop)
        await agent.joined.wait()
    await trio.sleep(SETTLE_S)
    return agents


async def measure(nodes: int, seed: int, puts: int, gets: int) -> dict[str, Any]:
    draw, report = random.Random(seed), {}
    async with AsyncExitStack() as stack:
        handles = [agent.handle for agent in await start_fleet(stack, nodes)]

        async def put(key: str, value: bytes) -> bool:
            await draw.choice(handles).put(key, value)
            return True

        async def get(key: str, value: bytes) -> bool:
            return await draw.choice(handles).get(key) == value.decode()

        for name, operation, count in (("put", put, puts), ("get", get, gets)):
            rate = Rate(operation, count, puts)
            async with trio.open_nursery() as nursery:
                for _ in range(CALLERS):
                    nursery.start_soon(rate.call)
            report[name] = rate.report()
    return report


if __name__ == "__main__":
    print(json.dumps(trio.run(measure, *json.loads(sys.argv[1]))))
