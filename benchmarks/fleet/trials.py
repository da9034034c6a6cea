"""The measurements, made in the same way on either fleet. Each gives a list of figures by name.

Traffic is counted once, as sent, from the counters of `lo`, with IP headers. Times that involve a
command run from its start.
"""

import http.client
import subprocess
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from time import monotonic as now
from typing import NamedTuple

from benchmarks.fleet.processes import Fleet

SETTLE_S = 60
STEADY_S = 2
"""A fleet has healed once all its nodes are right and stay so for this long."""
SCRAPE_INTERVAL_S = 15
SCRAPES = 4
COMMAND_RUNS = 5

Figures = dict[str, list[float]]


class Crash(NamedTuple):
    figure: str
    victims: list[int]
    delay_s: float
    """Random, or every trial would fall at the same point of the nodes' period."""


class Traffic(NamedTuple):
    bytes: float
    packets: float
    datagrams: float

    @classmethod
    def so_far(cls) -> "Traffic":
        link = Path("/proc/thread-self/net/dev").read_text().split("lo:")[1].split()
        udp = Path("/proc/thread-self/net/snmp").read_text().split("\nUdp:")[2].split()
        return cls(int(link[8]), int(link[9]), int(udp[3]))

    def since(self, per: float = 1) -> "Traffic":
        return Traffic(*((new - old) / per for old, new in zip(self, self.so_far(), strict=True)))


class Trials:
    def __init__(self, fleet: Fleet, size: int) -> None:
        self.figures: Figures = defaultdict(list)
        self._fleet = fleet
        self._size = size
        self._idle = Traffic(0, 0, 0)

    def start(self, settle_s: float = SETTLE_S) -> None:
        self._fleet.start([0])
        self._fleet.rest(1)
        self._revive(list(range(1, self._size)))
        self._fleet.rest(settle_s)

    def idle(self, seconds: int, each_second: Callable[[int], object]) -> None:
        before, cpu_s, began = Traffic.so_far(), self._cpu_s(), now()
        for second in range(seconds):
            each_second(second)
            self._fleet.rest(1)
        node_seconds = (now() - began) * self._size
        self._idle = before.since(per=node_seconds)
        self.figures["idle_packets_per_s"] = [self._idle.packets]
        self.figures["idle_bytes_per_s"] = [self._idle.bytes]
        self.figures["idle_cpu_pct"] = [100 * (self._cpu_s() - cpu_s) / node_seconds]
        for folder in self._proc_folders():
            memory = (folder / "smaps_rollup").read_text()
            for field in "Rss", "Pss":
                kibibytes = int(memory.split(f"\n{field}:")[1].split()[0])
                self.figures[f"{field.lower()}_mib"].append(kibibytes / 1024)

    def scrape(self, port: int, targets: int) -> None:
        """Add to the idle traffic that of scraping so many targets like this one.

        As in Prometheus, the connection stays open and the page is compressed.
        """
        connection = http.client.HTTPConnection("127.0.0.1", port)

        def fetch() -> None:
            connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
            response = connection.getresponse()
            if not response.read() or response.status != http.HTTPStatus.OK:
                raise RuntimeError(f"/metrics on port {port} gave status {response.status}")

        fetch()
        before = Traffic.so_far()
        for _ in range(SCRAPES):
            fetch()
        cost = before.since(per=SCRAPES * SCRAPE_INTERVAL_S * self._size / targets)
        connection.close()
        self.figures["scraped_packets_per_s"] = [self._idle.packets + cost.packets]
        self.figures["scraped_bytes_per_s"] = [self._idle.bytes + cost.bytes]

    def command(self) -> None:
        for _ in range(COMMAND_RUNS):
            began = now()
            subprocess.run(self._fleet.status(), stdout=subprocess.DEVNULL, check=True)
            self.figures["command_s"].append(now() - began)

    def change(self, trial: int) -> None:
        command, seen = self._fleet.change(trial)
        began = now()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            self.figures["change_s"].append(self._fleet.settle(seen, STEADY_S) - began)

    def ask(self) -> None:
        before, began = Traffic.so_far(), now()
        took_s, answers = self._fleet.ask()
        self._fleet.rest(1)
        extra = before.since(per=self._size).datagrams - self._idle.datagrams * (now() - began)
        self.figures["ask_s"].append(took_s)
        self.figures["ask_answers"].append(answers)
        self.figures["ask_datagrams"].append(extra)

    def crash(self, crash: Crash, revive: bool) -> None:
        self._fleet.rest(crash.delay_s)
        began = now()
        self._fleet.kill(crash.victims)
        self.figures[crash.figure].append(self._fleet.settle(self._fleet.agreed, STEADY_S) - began)
        if revive:
            self._revive(crash.victims)

    def _revive(self, indices: list[int]) -> None:
        self._fleet.start(indices)
        self._fleet.settle(self._fleet.agreed, 2 * STEADY_S)

    def _cpu_s(self) -> float:
        threads = (path for each in self._proc_folders() for path in each.glob("task/*/schedstat"))
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    def _proc_folders(self) -> list[Path]:
        return [Path(f"/proc/{process.pid}") for process in self._fleet.processes.values()]
