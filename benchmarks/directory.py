"""A reverse query for a value that many jobs share: `python -m benchmarks.directory`.

Emulated nodes add every job by the ordinary calls, each with one attribute. Then one node asks.
The default size takes most of an hour; `--jobs 10000` takes minutes. Exits 1 on a wrong answer.
"""

import json
import random
import sys
import time
from collections.abc import Iterator
from statistics import mean
from typing import Any

import click
import trio
from trio.testing import MockClock

from emulator.fleet import Fleet
from emulator.pump import Pump, pumping

JOIN_OVER_S = 20
SETTLE_S = 10
WRITERS = 500
OTHER_USERS = 1000
POPULAR = "alice"


def spread(figures: list[int]) -> dict[str, float]:
    return {"mean": round(mean(figures), 1), "max": max(figures)}


async def add_jobs(pump: Pump, jobs: Iterator[tuple[int, str]]) -> None:
    hosts = pump.fleet.live
    for number, user in jobs:
        await pump.handle(hosts[number % len(hosts)]).jobs.add(f"job-{number}", {"user": user})


async def measure(nodes: int, users: list[str], seed: int) -> dict[str, Any]:
    fleet = Fleet(seed)
    asker, *others = hosts = fleet.join(nodes, over_s=JOIN_OVER_S)[::-1]
    fleet.run_for(JOIN_OVER_S + SETTLE_S)
    async with pumping(fleet) as pump:
        waiting = enumerate(users)
        async with trio.open_nursery() as nursery:
            for _ in range(WRITERS):
                nursery.start_soon(add_jobs, pump, waiting)
        began_s, before = fleet.now_s, {host: host.machine.received for host in hosts}
        found = {job.id for job in await pump.handle(asker).jobs.find("user", POPULAR)}
    due = {f"job-{number}" for number, user in enumerate(users) if user == POPULAR}
    return {
        "nodes": nodes,
        "jobs": len(users),
        "sharing": len(due),
        "recall": len(found & due) / len(due),
        "wrong": len(found - due),
        "query_s": round(fleet.now_s - began_s, 2),
        "received_by_asker": asker.machine.received - before[asker],
        "received_by_others": spread([host.machine.received - before[host] for host in others]),
        "entries_stored": spread([len(host.node.dht.store) for host in hosts]),
        "cpu_s": round(time.process_time()),
    }


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(min=2), default=1000, show_default=True)
@click.option("--jobs", type=click.IntRange(min=1), default=100_000, show_default=True)
@click.option("--sharing", type=click.IntRange(min=1), default=10_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(nodes: int, jobs: int, sharing: int, seed: int) -> None:
    if sharing > jobs:
        raise click.BadParameter("must be at most --jobs", param_hint="--sharing")
    users = [POPULAR] * sharing + [f"user-{each % OTHER_USERS}" for each in range(jobs - sharing)]
    random.Random(seed).shuffle(users)
    result = trio.run(measure, nodes, users, seed, clock=MockClock())
    click.echo(json.dumps(result, indent=2))
    sys.exit(result["recall"] < 1 or result["wrong"] > 0)


if __name__ == "__main__":
    main()
