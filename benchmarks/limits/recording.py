"""Recordings, of a made-up fleet and in no time. What is written must load."""

from random import Random
from unittest.mock import patch

from emulator.recording import record
from emulator.scenario import Scenario, load

from .kit import Trial, kept


class MockFleet:
    """Stands in for the node's client, and for the clock."""

    def __init__(self, hosts: int) -> None:
        self._names = [f"{number:0253}" for number in range(hosts)]
        self._random = Random(1)
        self._now_s = 0.0

    def call(self, _: str, path: str, sources=(), targets=()) -> object:
        if path == "hosts":
            draw = self._random.random
            hosts = [{"name": name, "attributes": {"load1": draw()}} for name in self._names]
            return {"hosts": hosts, "complete": True}
        trips = {source: dict.fromkeys(targets, 12.5) for source in sources}
        return {
            "round_trips_ms": trips,
            "queries": [],
            "overlay": {},
            "parents": {},
            "services": [],
        }

    def monotonic(self) -> float:
        return self._now_s

    def sleep(self, seconds: float) -> None:
        self._now_s += seconds


def recorded(hosts: int, samples: int, period_s: float = 1) -> Scenario:
    with patch("emulator.recording.history.time", fleet := MockFleet(hosts)):
        return load(record("fleet.toml", fleet, samples * period_s, period_s).scenario)


def delays(hosts: int) -> None:
    kept(len(recorded(hosts, 1).network.latency.matrix.round_trips), hosts, 1000)


TRIALS = [
    Trial("samples", 10_000, lambda n: recorded(2, n)),
    Trial("values", 4_000_000, lambda n: recorded(500, n / 500)),
    Trial("delays", 1000, delays),
]
