"""How often things may happen, and how many at once."""

from itertools import accumulate
from pathlib import Path

import trio

from overlay.launch.hostlist import read_hosts
from overlay.launch.ssh import Launcher

from .kit import SCENARIO, Trial, each, kept, saved, scenario, settings
from .recording import recorded

MOCK_SSH = "sh", "-c", "echo 1 >> sessions; sleep 2; echo -1 >> sessions"
EXPORTER = '[[exporters]]\nseries.a = "a"\n'
WAVE = "[nodes.metrics.m.wave]\nlow = 0\nhigh = 1\nevery = 1\n"
OBSERVER = '[observers.o]\nmodule = "m"\nclass = "C"\n'
CHURN = "churn.downtime.exponential = 1\n"


def sessions(count: int) -> None:
    hosts = read_hosts(saved(each("127.0.0.1 name=h@\n", count)))
    trio.run(Launcher(MOCK_SSH, "", None, lambda _: None).survey, hosts)
    kept(max(accumulate(map(int, Path("sessions").read_text().split()))), count, 8)


def least(milliseconds: int, read, key: str, before: str = "") -> Trial:
    return Trial(f"{key}, ms", milliseconds, lambda n: read(f'{before}{key} = "{n}ms"'), beyond=-1)


ROWS = {
    "`tree.period`": [least(50, settings, "overlay.tree.period")],
    "`discovery.period`": [
        least(1000, settings, "overlay.discovery.period"),
        Trial("most seconds", 3600, lambda n: settings(f"overlay.discovery.period = {n}")),
    ],
    "Sensors, exporters, passes of policies and a recording's samples": [
        least(100, settings, "sensor_period"),
        least(100, settings, "period", EXPORTER),
        least(100, settings, "overlay.policy.interval"),
        Trial("samples, ms", 100, lambda n: recorded(2, 1, n / 1000), beyond=-1),
    ],
    "Steps of a wave, and an observer's looks": [
        least(10, scenario, "step", SCENARIO + WAVE),
        least(10, scenario, "every", SCENARIO + OBSERVER),
    ],
    "The scale of churn's uptimes and downtimes": [
        least(100, scenario, "churn.uptime.exponential", SCENARIO + CHURN),
    ],
    "SSH sessions of `launch`": [Trial("sessions", 8, sessions)],
}
