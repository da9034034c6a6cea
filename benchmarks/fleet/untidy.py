"""NAT, moves and broken links, on real nodes and emulated: `python -m benchmarks.fleet.untidy`.

The real hosts are network namespaces, and nftables does the NAT and breaks the links. Each figure
is the median of several trials. Needs Linux, root, nftables and iproute2.
"""

import random
import re
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click

from emulator.fleet import Fleet
from emulator.network import Network, UniformDelays
from emulator.network.nat import Nat
from tests.support.namespaces import open_network

PUBLIC = 5
"""The first is the seed. A host behind NAT comes after them."""
SEED = "203.0.113.1:7400"
CALM_S, IDLE_S = 8, 20
COUNT = re.compile(r"fleet totals: count\(\) = (\d+)")


class Real:
    def __init__(self, network) -> None:
        self.hosts = [network.host(f"h{n}", f"203.0.113.{n + 1}/24") for n in range(PUBLIC)]
        self.hosts.append(network.behind_nat(f"h{PUBLIC}", "203.0.113.99/24"))
        self.nodes = {}
        self._moves = 100

    now = staticmethod(time.monotonic)
    rest = staticmethod(time.sleep)

    def start(self, index: int) -> None:
        self.nodes[index] = self.hosts[index].start_node("--join", SEED)

    def kill(self, index: int) -> None:
        self.nodes.pop(index).kill()

    def move(self, index: int) -> None:
        self._moves += 1
        self.hosts[index].ip(
            "address flush dev eth0", f"address add 203.0.113.{self._moves}/24 dev eth0"
        )

    def break_link(self, one: int, other: int) -> None:
        self.hosts[one].drop(f"ip saddr 203.0.113.{other + 1}")
        self.hosts[other].drop(f"ip saddr 203.0.113.{one + 1}")

    def counts(self) -> set[int]:
        logs = (node.log.read_text() for node in self.nodes.values())
        return {int((COUNT.findall(log) or [0])[-1]) for log in logs}

    def sent(self, index: int) -> int:
        snmp = Path(f"/proc/{self.nodes[index].process.pid}/net/snmp").read_text()
        udp6 = Path(f"/proc/{self.nodes[index].process.pid}/net/snmp6").read_text()
        over_ipv6 = int(udp6.split("Udp6OutDatagrams")[1].split()[0])
        return int(snmp.split("\nUdp:")[2].split()[3]) + over_ipv6


class Emulated:
    def __init__(self, seed: int) -> None:
        self._fleet = fleet = Fleet(
            seed, network=Network(seed, UniformDelays(seed, 100, 400)), seeds=1
        )
        self.hosts = [fleet.add(f"h{n}", {"cores": 2}) for n in range(PUBLIC)]
        self.hosts.append(fleet.add(f"h{PUBLIC}", {"cores": 2}, Nat()))
        self.rest = fleet.run_for

    def now(self) -> float:
        return self._fleet.now_s

    def start(self, index: int) -> None:
        self._fleet.start(self.hosts[index])

    def kill(self, index: int) -> None:
        self._fleet.kill(self.hosts[index])

    def move(self, index: int) -> None:
        self._fleet.move(self.hosts[index])

    def break_link(self, one: int, other: int) -> None:
        self._fleet.break_link(self.hosts[one], self.hosts[other])

    def counts(self) -> set[int]:
        return {host.node.tree.fleet_size() for host in self._fleet.live}

    def sent(self, index: int) -> int:
        return self.hosts[index].machine.sent


def measure(world: Real | Emulated, trials: int, seed: int) -> dict[str, float]:
    figures, rng, size = defaultdict(list), random.Random(seed), PUBLIC + 1

    def until_all_count(count: int) -> float:
        began = world.now()
        while world.counts() != {count}:
            if world.now() - began > 60:
                raise RuntimeError(f"the fleet did not come to count {count}")
            world.rest(0.02)
        return world.now() - began

    def crash(label: str, index: int, before: Callable[[], object] = lambda: None) -> None:
        for _ in range(trials):
            before()
            world.rest(CALM_S + rng.random())
            world.kill(index)
            figures[label].append(until_all_count(size - 1))
            world.start(index)
            until_all_count(size)

    for index in range(size):
        world.start(index)
    until_all_count(size)
    world.break_link(1, 2)
    world.break_link(0, 3)
    world.rest(IDLE_S)
    before = sum(map(world.sent, range(size)))
    world.rest(IDLE_S)
    sent = sum(map(world.sent, range(size))) - before
    figures["Datagrams a second and node, at rest"].append(sent / IDLE_S / size)
    crash("A crash beside broken links, known everywhere, s", 2)
    crash("A crash behind NAT, known everywhere, s", PUBLIC)
    crash("A crash after a move, known everywhere, s", 4, before=lambda: world.move(4))
    return {label: median(values) for label, values in figures.items()}


@click.command()
@click.option("--trials", default=5, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(trials: int, seed: int) -> None:
    emulated = measure(Emulated(seed), trials, seed)
    with TemporaryDirectory() as folder, open_network(Path(folder)) as network:
        real = measure(Real(network), trials, seed)
    for label, value in real.items():
        gap = emulated[label] / value - 1
        click.echo(f"{label}: real {value:.2f}, emulated {emulated[label]:.2f} ({gap:+.0%})")


if __name__ == "__main__":
    main()
