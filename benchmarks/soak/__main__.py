"""Real nodes under steady load and random faults: `python -m benchmarks.soak`.

Needs Linux, root, iproute2 and nftables. Exits 1 if a check fails; the manual lists them.
"""

import csv
import logging
import os
import random
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic as now
from time import sleep, strftime
from unittest.mock import patch

import click
import pytest

from benchmarks.soak.contenders import Counters, Lockers
from benchmarks.soak.fleet import SEEDS, SERVICE, SERVICE_PORT, Member, Switch, Usage
from benchmarks.soak.load import Load, Phase, Tally, log
from benchmarks.soak.queries import Queries, healthy, listed
from benchmarks.soak.records import Records
from overlay import client
from overlay.core.errors import OverlayError
from tests.support.namespaces import Network, open_network

FAULT_S = (2, 40)
CALM_S = 15
HEALING_S_MAX = 180
SPREADING_S = 5
"""For incomplete writes to reach their replicas, once the fleet is whole again."""
UNLISTING_S_MAX = 8
"""The manual's 5 s, and time to ask on a busy machine."""
POLL_S = 1
SPARED_SHARE = 0.25
"""These nodes are never restarted, so that a leak has the whole run to show."""
WARM_UP_SHARE = 1 / 3
MEMORY_GROWTH_MAX = 0.05
OPEN_FILES_GROWTH_MAX = 2
STOPS = {"crash": signal.SIGKILL, "restart": signal.SIGTERM, "pause": signal.SIGSTOP}
ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
BORNE = ["broken links", "move", "sick service"]
"""Every node must hold exact totals even while these last."""
FAULTS = [
    *(*STOPS, "partition", *BORNE),
    *("crash and pause", "partition and crash", "partition and move"),
    *("broken links and crash", "crash and move"),
]


class Soak:
    def __init__(self, network: Network, nodes: int, seed: int, tally: Tally) -> None:
        self._folder = network.folder
        self._members = [Member(network, index) for index in range(nodes)]
        self._switch = Switch(network, nodes)
        self._tally = tally
        self._load = Load(self._members, tally, seed)
        self._rng = random.Random(seed)
        self._clients = [kind(self._load) for kind in (Records, Queries, Counters, Lockers)]

    def run(self, seconds: float) -> None:
        self._start()
        began, faults = now(), self._faults()
        with self._load.running([step for each in self._clients for step in each.steps()]):
            while now() < began + seconds * WARM_UP_SHARE:
                self._suffer(next(faults))
            warm = self._rest()
            self._rotate_key()
            while now() < began + seconds:
                self._suffer(next(faults))
        self._judge_usage(warm, self._rest())
        for each in self._clients:
            each.audit()
        self._await_exact_totals()
        log.info("ran for %.0f s; the totals end exact on every node", now() - began)
        for member in self._members:
            if "Traceback" in member.node.log.read_text():
                self._tally.fail(f"{member.node.log} has a traceback")

    def _start(self) -> None:
        for member in self._members:
            member.start()
        self._await_exact_totals(("count()",))
        for member in self._members:
            member.set_level(1)
            member.open_service()
            member.call("PUT", "services", SERVICE, port=SERVICE_PORT, check_tcp=True)
        self._members[0].call("PUT", "standing", "levels", expr="sum(level)")
        self._heal()

    def _faults(self) -> Iterator[str]:
        while True:
            yield from self._rng.sample(FAULTS, len(FAULTS))

    def _suffer(self, fault: str) -> None:
        with self._broken(fault):
            sleep(self._rng.uniform(*FAULT_S))

    def _rotate_key(self) -> None:
        """With hosts down, which must learn the new key when they return."""
        operator = self._members[0]
        (old,) = operator.call("GET", "keys")["keys"]
        with self._broken("crash"):
            log.info("rotating the key")
            operator.call("POST", "keys", "rotate")
        keys = operator.call("POST", "keys", "retire")["keys"]
        if old in keys or [key["used_by"] for key in keys] != [len(self._members)]:
            self._tally.fail(f"the rotation left these keys: {keys}")
        self._tally.count("key rotations")

    @contextmanager
    def _broken(self, fault: str) -> Iterator[None]:
        """Break the fleet for the block. Then mend it, and let it heal and rest."""
        rng, members = self._rng, self._members
        victims = self._choose_victims(fault)
        cut_off = []
        if "partition" in fault:
            cut_off = rng.sample(members, rng.choice([1, len(members) // 4, len(members) // 2]))
        sick = self._some(members) if "service" in fault else []
        moving = self._some(members[SEEDS:]) if "move" in fault else []
        if "crash and move" in fault:
            moving = [member for member in victims if member.index >= SEEDS]
        links = self._choose_links() if "links" in fault else []
        events = [
            *(f"{how.name} {member.name}" for member, how in victims.items()),
            *(f"cut {member.name}" for member in cut_off),
            *(f"close {member.name}" for member in sick),
            *(f"move {member.name}" for member in moving),
            *(f"{sender.name}>{receiver.name}" for sender, receiver in links),
        ]
        log.info("%s: %s", fault, ", ".join(events))
        self._tally.count(f"faults: {fault}")

        self._load.phase = Phase(calm=False)
        self._switch.plug(cut_off, side=1)
        self._switch.break_links(links)
        for member, how in victims.items():
            member.stop(how)
        for member in moving:
            self._switch.readdress(member)
        self._sicken(sick)
        rng.choice([each for each in members if each.serving]).set_level(rng.randrange(10**6))
        if fault in BORNE:
            log.info("exact totals meanwhile after %.1f s", self._await_exact_totals())
        yield
        self._switch.plug(cut_off, side=0)
        self._switch.mend_links()
        for member in sick:
            member.open_service()
        for member in victims:
            member.revive()
        self._heal()
        self._rest()

    def _sicken(self, members: list[Member]) -> None:
        if not members:
            return
        for member in members:
            member.close_service()
        took_s = self._await_services()
        log.info("sick services unlisted after %.1f s", took_s)
        if took_s > UNLISTING_S_MAX:
            self._tally.fail(f"sick services stayed listed for {took_s:.1f} s")

    def _heal(self) -> None:
        log.info("exact totals everywhere after %.1f s", self._await_exact_totals())
        took_s = self._await("a quorum", lambda each: not each.call("GET", "status")["cut_off"])
        log.info("the quorum and all services %.1f s later", took_s + self._await_services())
        sleep(SPREADING_S)
        self._load.phase = Phase(calm=True)

    def _some(self, members: list[Member]) -> list[Member]:
        return self._rng.sample(members, self._rng.randint(1, max(1, len(self._members) // 8)))

    def _choose_links(self) -> list[tuple[Member, Member]]:
        """Half are broken both ways. No host is in two, so a relay is always left."""
        shuffled = self._rng.sample(self._members, len(self._members))
        pairs = list(zip(shuffled[::2], shuffled[1::2], strict=False))
        return pairs + [pair[::-1] for pair in pairs[::2]]

    def _choose_victims(self, fault: str) -> dict[Member, signal.Signals]:
        mortal = self._members[int(len(self._members) * SPARED_SHARE) :]
        victims = {}
        for word, how in STOPS.items():
            if word in fault:
                among = self._members if how == signal.SIGSTOP else mortal
                victims |= dict.fromkeys(self._some(among), how)
        return victims

    def _await_exact_totals(self, names: tuple[str, ...] = ("count()", "sum(level)")) -> float:
        """Clients turn to a node once it answers."""
        truth = {
            "count()": len(self._members),
            "sum(level)": sum(each.level for each in self._members),
        }

        def holds(member: Member) -> bool:
            totals = member.call("GET", "totals")["totals"]
            member.serving = True
            held = {name: total["value"] for name, total in totals.items() if total["complete"]}
            return all(held.get(name) == truth[name] for name in names)

        return self._await(f"the totals {truth}", holds)

    def _await_services(self) -> float:
        def lists(member: Member) -> bool:
            answer = member.call("GET", "services", name=SERVICE)
            return answer["complete"] and listed(answer) == healthy(self._members)

        return self._await("the right services", lists, self._members[:1])

    def _await(
        self, what: str, has: Callable[[Member], bool], among: list[Member] | None = None
    ) -> float:
        """The seconds until every node has it in one pass."""

        def lacks(member: Member) -> bool:
            if (status := member.node.process.poll()) is not None:
                raise OverlayError(f"{member.name} exited with {status}; see {member.node.log}")
            try:
                return not has(member)
            except OverlayError:
                return True

        began = now()
        while lacking := [member.name for member in among or self._members if lacks(member)]:
            if now() > began + HEALING_S_MAX:
                raise OverlayError(f"after {HEALING_S_MAX} s, {lacking} still lack {what}")
            sleep(POLL_S)
        return now() - began

    def _rest(self) -> dict[str, Usage]:
        """Each node's least usage over a calm spell, as a client's connection lingers a while."""
        samples = defaultdict(list)
        for _ in range(CALM_S // POLL_S):
            sleep(POLL_S)
            for member in self._members:
                samples[member.name].append(member.usage())
        usages = {name: Usage(*map(min, *taken)) for name, taken in samples.items()}
        with (self._folder / "usage.csv").open("a", newline="") as file:
            table = csv.writer(file)
            if not file.tell():
                table.writerow(["time", "node", *Usage._fields])
            table.writerows([strftime("%X"), name, *usage] for name, usage in usages.items())
        return usages

    def _judge_usage(self, warm: dict[str, Usage], last: dict[str, Usage]) -> None:
        """A process is held to its own earlier self, and a younger one to the largest of then."""
        largest = Usage(*map(max, *warm.values()))
        for name, usage in last.items():
            before = warm[name] if warm[name].pid == usage.pid else largest
            if (
                usage.memory_mib > before.memory_mib * (1 + MEMORY_GROWTH_MAX)
                or usage.open_files > before.open_files + OPEN_FILES_GROWTH_MAX
            ):
                self._tally.fail(f"{name} grew from {before} to {usage}")
        for when, usages in (("warm", warm), ("at the end", last)):
            _, memory, files = map(sorted, zip(*usages.values(), strict=True))
            spans = (memory[0], memory[-1], files[0], files[-1])
            log.info("%s: %.1f to %.1f MiB, %d to %d open files", when, *spans)


def log_to(path: Path) -> None:
    """The file also gets every read and write."""
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.INFO)
    handlers = [terminal, logging.FileHandler(path)]
    logging.basicConfig(level=logging.DEBUG, format="%(asctime)s %(message)s", handlers=handlers)


def interrupt_once(*_: object) -> None:
    """A second Ctrl-C must not cut the cleaning short."""
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--nodes", type=click.IntRange(4, 250), default=32)
@click.option("--minutes", type=click.FloatRange(0), default=30)
@click.option("--seed", default=1, help="Chooses the faults and the load.")
@click.option("--out", type=Path, default="out/soak", help="Each run makes a folder in this one.")
def main(nodes: int, minutes: float, seed: int, out: Path) -> None:
    folder = out.resolve() / strftime("%Y%m%d-%H%M%S")
    folder.mkdir(parents=True)
    log_to(folder / "soak.log")
    log.info("%d nodes, %g minutes, seed %d; the logs are in %s", nodes, minutes, seed, folder)
    for ending in ENDINGS:
        signal.signal(ending, interrupt_once)
    tally, began = Tally(), now()
    try:
        # Clients wait for a paused node: a write that one gave up on could begin after its next.
        with open_network(folder) as network, patch.object(client, "CHECK_EVERY_S", HEALING_S_MAX):
            Soak(network, nodes, seed, tally).run(minutes * 60)
    except (OverlayError, pytest.skip.Exception) as error:
        tally.fail(str(error))
    for what, number in sorted(tally.counts.items()):
        log.info("%6d %s", number, what)
    log.info("it all used %.0f%% of a core", 100 * sum(os.times()[:4]) / (now() - began))
    if tally.failures:
        raise click.ClickException(f"checks failed: {len(tally.failures)}; see {folder}/soak.log")
    log.info("passed")


if __name__ == "__main__":
    main()
