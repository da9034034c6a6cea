"""Real nodes under steady load and random faults: `python -m benchmarks.soak`.

Needs Linux, root and iproute2. Exits 1 if a check fails; docs/guides/development.md lists them.
"""

import csv
import logging
import os
import random
import signal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from time import monotonic as now
from time import sleep, strftime

import click
import pytest

from benchmarks.soak.fleet import Member, Switch, Usage
from benchmarks.soak.load import Load, Phase, Tally, log
from overlay.core.errors import OverlayError
from overlay.dht.settings import DhtSettings
from tests.support.namespaces import Network, open_network

FAULT_S = (2, 40)
CALM_S = 15
HEALING_S_MAX = 180
POLL_S = 1
SPARED_SHARE = 0.25
"""These nodes are never restarted, so that a leak has the whole run to show."""
WARM_UP_SHARE = 1 / 3
MEMORY_GROWTH_MAX = 0.05
OPEN_FILES_GROWTH_MAX = 2
AUDIT_READERS = 3
STOPS = {"crash": signal.SIGKILL, "restart": signal.SIGTERM, "pause": signal.SIGSTOP}
ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
FAULTS = [*STOPS, "partition", "crash and pause", "partition and crash"]


class Soak:
    def __init__(self, network: Network, nodes: int, seed: int, tally: Tally) -> None:
        self._folder = network.folder
        self._members = [Member(network, index) for index in range(nodes)]
        self._switch = Switch(network)
        self._tally = tally
        self._load = Load(self._members, tally, seed)
        self._rng = random.Random(seed)
        self._phases = count(1)

    def run(self, seconds: float) -> None:
        self._start()
        began, faults = now(), self._faults()
        with self._load.running():
            while now() < began + seconds * WARM_UP_SHARE:
                self._suffer(next(faults))
            warm = self._rest()
            self._rotate_key()
            while now() < began + seconds:
                self._suffer(next(faults))
        self._judge_usage(warm, self._rest())
        self._load.audit(AUDIT_READERS)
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
        self._members[0].call("PUT", "standing", "levels", expr="sum(level)")
        self._await_exact_totals()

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
        self._load.phase = Phase(next(self._phases), sides=self._sides(cut_off, victims))
        stops = [f"{how.name} {member.name}" for member, how in victims.items()]
        log.info("%s: %s", fault, ", ".join(stops + [f"cut {each.name}" for each in cut_off]))
        self._tally.count(f"faults: {fault}")
        self._switch.move(cut_off, side=1)
        for member, how in victims.items():
            member.stop(how)
        rng.choice([each for each in members if each.serving]).set_level(rng.randrange(10**6))
        yield
        self._switch.move(cut_off, side=0)
        for member in victims:
            member.revive()
        mended = now()
        self._await_exact_totals()
        log.info("exact totals everywhere after %.1f s", now() - mended)
        sleep(POLL_S)  # a replica that was cut off may serve what it had for this long
        self._load.phase = Phase(next(self._phases), calm=True)
        self._rest()

    def _choose_victims(self, fault: str) -> dict[Member, signal.Signals]:
        mortal = self._members[int(len(self._members) * SPARED_SHARE) :]
        victims = {}
        for word, how in STOPS.items():
            if word in fault:
                among = self._members if how == signal.SIGSTOP else mortal
                number = self._rng.randint(1, max(1, len(self._members) // 8))
                victims |= dict.fromkeys(self._rng.sample(among, number), how)
        return victims

    def _sides(self, cut_off: list[Member], down: dict[Member, object]) -> dict[str, int | None]:
        if not cut_off:
            return {}
        sides: dict[str, int | None] = {}
        rest = [member for member in self._members if member not in cut_off]
        for side, members in enumerate((rest, cut_off)):
            out_of_reach = len(self._members) - sum(member not in down for member in members)
            holds_every_key = out_of_reach < min(DhtSettings().replicas, len(self._members))
            sides |= {member.name: side if holds_every_key else None for member in members}
        return sides

    def _await_exact_totals(self, names: tuple[str, ...] = ("count()", "sum(level)")) -> None:
        """Until every node holds them in one pass. Clients turn to a node once it answers."""
        truth = {
            "count()": len(self._members),
            "sum(level)": sum(each.level for each in self._members),
        }
        wanted = {name: truth[name] for name in names}
        deadline = now() + HEALING_S_MAX
        while wrong := [each.name for each in self._members if not self._holds(each, wanted)]:
            if now() > deadline:
                raise OverlayError(f"after {HEALING_S_MAX} s, {wrong} still lack {wanted}")
            sleep(POLL_S)

    def _holds(self, member: Member, wanted: dict[str, int]) -> bool:
        if (status := member.node.process.poll()) is not None:
            raise OverlayError(f"{member.name} exited with status {status}; see {member.node.log}")
        try:
            totals = member.call("GET", "totals")["totals"]
        except OverlayError:
            return False
        member.serving = True
        held = {name: total["value"] for name, total in totals.items() if total["complete"]}
        return all(held.get(name) == value for name, value in wanted.items())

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
        with open_network(folder) as network:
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
