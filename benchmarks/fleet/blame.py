"""Healthy hosts blamed, beside Serf: `python -m benchmarks.fleet.blame`.

Both fleets get the same broken links and the same starved host. A host counts as blamed if any
node logs that it has failed. Links are broken for UDP alone, which leaves Serf its probes over TCP.
Needs Linux, root, and Debian's serf, nftables and iproute2.
"""

import random
import re
import signal
import subprocess
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic as now

import click

from benchmarks.fleet.compare import enter_private_network
from benchmarks.fleet.processes import GOSSIP_PORT, Fleet, Overlay, Serf
from benchmarks.fleet.trials import Trials

FAILED = re.compile(r"EventMemberFailed: n(\d+)|\bn(\d+) has failed")
STOPPED_S, RUNNING_S = 12, 0.02
"""Longer than either fleet takes to give a host up, so the starved host keeps falling behind."""


def break_links(pairs: list[tuple[int, int]]) -> None:
    ports = [(GOSSIP_PORT + a, GOSSIP_PORT + b) for pair in pairs for a, b in (pair, pair[::-1])]
    rules = "".join(f"udp sport {source} udp dport {target} drop;" for source, target in ports)
    table = f"table inet links {{ chain in {{ type filter hook input priority 0; {rules} }}; }}"
    subprocess.run(["nft", "-f", "-"], input=f"flush ruleset\n{table}\n", text=True, check=True)


def blamed(fleet: Fleet, size: int, pairs: list[tuple[int, int]], seconds: int) -> set[int]:
    failed: set[int] = set()
    read = fleet.read

    def read_blame(index: int, line: str) -> None:
        failed.update(int("".join(groups)) for groups in FAILED.findall(line))
        read(index, line)

    try:
        break_links([])
        Trials(fleet, size).start()
        fleet.read = read_blame
        break_links(pairs)
        starved, end = fleet.processes[size - 1], now() + seconds
        while now() < end:
            starved.send_signal(signal.SIGSTOP)
            fleet.rest(random.uniform(1, STOPPED_S))
            starved.send_signal(signal.SIGCONT)
            fleet.rest(RUNNING_S)
        fleet.rest(STOPPED_S)
    finally:
        fleet.kill(fleet.processes)
    return failed - {size - 1}


@click.command()
@click.option("--nodes", default=16, show_default=True)
@click.option("--broken", default=0.2, show_default=True, help="The share of the links.")
@click.option("--seconds", default=60, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(nodes: int, broken: float, seconds: int, seed: int) -> None:
    enter_private_network()
    links = list(combinations(range(nodes), 2))
    pairs = random.Random(seed).sample(links, round(broken * len(links)))
    for kind in (Serf, Overlay):
        random.seed(seed)
        with TemporaryDirectory() as folder:
            hosts = blamed(kind(Path(folder)), nodes, pairs, seconds)
        click.echo(f"{kind.title}: {len(hosts)} of {nodes - 1} healthy hosts blamed")


if __name__ == "__main__":
    main()
