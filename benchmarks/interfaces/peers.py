"""Wall times of the peers, on the usual inputs of `features.py`."""

import asyncio
import os
import shutil
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

from kademlia.network import Server

from benchmarks.fleet.processes import CLIENT_PORT, Serf
from benchmarks.policy import promises as policy_promises

TRIALS = 5


def serf(folder: Path, hosts: int) -> Iterator[tuple[str, float]]:
    """It lists members from its own table, and asks no other host."""
    fleet, trial = Serf(folder), count()
    members = ["serf", "members", f"-rpc-addr=127.0.0.1:{CLIENT_PORT}"]
    fleet.start(range(hosts))
    try:
        fleet.settle(fleet.agreed, 0)
        yield "members", _median_s(lambda: _run(members))
        yield "attributes", _median_s(lambda: _run(fleet.change(next(trial))[0]))
        yield "aggregate", fleet.ask()[0]
    finally:
        fleet.kill(fleet.processes)


def kademlia(_: Path, hosts: int, value_bytes: int) -> Iterator[tuple[str, float]]:
    """It neither seals nor stores on disk, and a get ends at the node's own copy."""
    with asyncio.Runner() as runner:

        def wait(call: Callable[[], Awaitable[object]]) -> None:
            runner.get_loop().run_until_complete(call())

        servers = [Server() for _ in range(hosts)]
        for server in servers:
            runner.run(server.listen(0, "127.0.0.1"))
            if server is not servers[0]:
                runner.run(server.bootstrap([servers[0].transport.get_extra_info("sockname")]))
        yield "put", _median_s(partial(wait, partial(server.set, "key", bytes(value_bytes))))
        yield "get", _median_s(partial(wait, partial(server.get, "key")))
        for server in servers:
            server.stop()


def cfengine(folder: Path, assertions: int) -> Iterator[tuple[str, float]]:
    top, work = folder / "managed", folder / "cfengine"
    wanted = policy_promises.promises(top, assertions)
    environment = os.environ | {"CFENGINE_TEST_OVERRIDE_WORKDIR": str(work)}
    for name in ("bin", "inputs"):
        (work / name).mkdir(mode=0o700, parents=True)
    (work / "bin" / "cf-promises").symlink_to(str(shutil.which("cf-promises")))
    (work / "inputs" / "promises.cf").write_text(policy_promises.for_cfengine(wanted))
    check, agent = (
        partial(_run, words, environment) for words in (["cf-promises"], ["cf-agent", "-K"])
    )
    yield "policy-check", _median_s(check)
    yield "policy-apply", _median_s(agent, partial(policy_promises.break_all, top, wanted))


def _run(words: list[str], environment: dict[str, str] | None = None) -> None:
    subprocess.run(words, env=environment, capture_output=True, check=True)


def _median_s(work: Callable[[], object], reset: Callable[[], object] = lambda: None) -> float:
    took_s = []
    for _ in range(TRIALS):
        reset()
        began_s = time.perf_counter()
        work()
        took_s.append(time.perf_counter() - began_s)
    return median(took_s)
