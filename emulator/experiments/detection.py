"""Overlay's failure detector beside SWIM's, on a sound network, broken links and sick hosts."""

import csv
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from emulator.experiments.frame import Experiment, Findings, Interval, Plot, Table, Trials, Variant
from emulator.report.chart import Axis, Chart, Series, categories, color

_SWIM = {
    "overlay.builtin": "false",
    "overlay.services.swim": '{ module = "emulator.protocols.swim", class = "Swim" }',
}
PROTOCOLS: dict[str, dict[str, str]] = {
    "Overlay": {},
    "SWIM": _SWIM | {"overlay.services.swim.settings.lifeguard": "false"},
    "SWIM with Lifeguard": _SWIM,
}
CONDITIONS: dict[str, dict[str, float]] = {
    "sound network": {},
    "broken links": {"events.links.fraction": 0.05},
    "sick hosts": {"events.sick.fraction": 0.1},
}
FIGURES = {
    "first verdict (s)": "membership.detect_s.p50",
    "one known to all (s)": "events.one.heal_s",
    "a third known to all (s)": "events.third.heal_s",
    "false failures": "membership.false_failures",
    "datagrams/s": "load.sent_per_s.mean",
    "bytes/s": "load.bytes_per_s.mean",
}
PLOTTED = ("first verdict (s)", "false failures", "bytes/s")


def _present(trials: Mapping[str, Trials]) -> Findings:
    tables = [
        Table(
            condition.capitalize(),
            ["protocol", *FIGURES, "hosts accused", "count error (%)"],
            [_row(protocol, trials[f"{protocol} {condition}"]) for protocol in PROTOCOLS],
        )
        for condition in CONDITIONS
    ]
    plot = Plot(
        "failure-detection",
        "Detection, mistakes and traffic",
        "Bars are means over the seeds.",
        [_draw(trials, title) for title in PLOTTED],
    )
    note = (
        "A crash is known to all once every sampled node counts the fleet exactly, and goes on "
        "doing so; a dash means that on some seed it never was. Every SWIM node hears of each "
        "verdict, so one mistake counts many times, and the hosts accused are given too. "
        "Overlay's traffic is that of the whole node, with its tree, store and index."
    )
    return Findings(tables, [plot], note, "Means with 95% intervals")


def _row(protocol: str, runs: Trials) -> Sequence[str | Interval | None]:
    return [
        protocol,
        *map(runs.interval, FIGURES.values()),
        Interval.of(map(_hosts_accused, runs.folders)),
        runs.interval("tree.count_error.mean", scale=100),
    ]


def _hosts_accused(folder: Path) -> int:
    with (folder / "false_failures.csv").open(encoding="utf-8", newline="") as file:
        return len({row["accused"] for row in csv.DictReader(file)})


def _draw(trials: Mapping[str, Trials], title: str) -> Chart:
    bars = []
    for rank, protocol in enumerate(PROTOCOLS):
        cells = (trials[f"{protocol} {each}"].interval(FIGURES[title]) for each in CONDITIONS)
        means = [cell.mean if cell else None for cell in cells]
        bars.append(Series(protocol, list(range(len(means))), means, "bars", color(rank)))
    return Chart(title.capitalize(), categories("", list(CONDITIONS)), Axis(title), bars)


FAILURE_DETECTION = Experiment(
    "failure-detection",
    "Overlay beside SWIM, under crashes, broken links and sick hosts",
    {
        f"{protocol} {condition}": Variant("detection", PROTOCOLS[protocol] | CONDITIONS[condition])
        for protocol, condition in product(PROTOCOLS, CONDITIONS)
    },
    _present,
    seeds=5,
)
