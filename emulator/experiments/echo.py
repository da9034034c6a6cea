"""One question to 20 nodes: serial star, parallel star and echo (thesis sections 4.0.7 and 5.5)."""

from collections.abc import Mapping
from typing import NamedTuple

from emulator.experiments import models
from emulator.experiments.frame import (
    Experiment,
    Findings,
    Plot,
    Table,
    Trials,
    Variant,
    quotient,
)
from emulator.hosts.deployment import name_the_tree
from emulator.report.chart import Axis, Chart, Color, Series, categories
from overlay.core.runtime import SECOND

BASELINE = "serial star"
THESIS_NODES = 20
THESIS_TTA = {BASELINE: 10.71, "parallel star": 2.26, "echo": 5.68}
"""Figure 4.1 calls the unit minutes, and section 5.1 seconds."""
THESIS_WORKLOAD = {BASELINE: 1, "parallel star": 20, "echo": 4}


class _Pattern(NamedTuple):
    """As one source has it: our runs, equation 1 or the thesis."""

    tta: float | None
    workload: float | None = None


_Source = Mapping[str, _Pattern]


def _present(trials: Mapping[str, Trials]) -> Findings:
    measured = {
        label: _Pattern(runs.median("events.ask.latency_s.p50"), runs.median("events.ask.workload"))
        for label, runs in trials.items()
    }
    predicted = {label: _Pattern(_equation_1_s(runs)) for label, runs in trials.items()}
    thesis = {label: _Pattern(THESIS_TTA[label], THESIS_WORKLOAD[label]) for label in trials}
    nodes = trials[BASELINE].scenario.nodes.size
    times = Table(
        "Time and workload",
        ["pattern", "TTA (s)", "equation 1 (s)", "thesis TTA", "workload", "thesis workload"],
        [
            [
                label,
                ours.tta,
                predicted[label].tta,
                thesis[label].tta,
                ours.workload,
                thesis[label].workload,
            ]
            for label, ours in measured.items()
        ],
    )
    gains = Table(
        "Against the serial star",
        ["pattern", "speedup", "thesis speedup", "Karp-Flatt", "thesis Karp-Flatt"],
        [
            [
                label,
                _speedup(measured, label),
                _speedup(thesis, label),
                _karp_flatt(measured, label, nodes),
                _karp_flatt(thesis, label, THESIS_NODES),
            ]
            for label in trials
            if label != BASELINE
        ],
    )
    plot = Plot(
        "echo",
        "Serial star, parallel star and echo",
        "Workload is the most questions that one node had open at once. The thesis counts the "
        "node's own process too, except in the serial star.",
        _draw({"measured": measured, "equation 1": predicted, "thesis": thesis}),
    )
    note = (
        "The two processing costs are fitted to the thesis's two stars, so those agree by "
        "construction. The echo is a prediction."
    )
    return Findings([times, gains], [plot], note)


def _equation_1_s(runs: Trials) -> float:
    nodes = runs.scenario.nodes
    tree = name_the_tree(runs.scenario.overlay, list(map(str, range(nodes.size)))).tree
    costs = models.EchoCosts(
        nodes.processing.query / SECOND, nodes.processing.send / SECOND, runs.delay_s
    )
    return models.echo_time_s(tree.plan, tree.plan.root, costs, serial=tree.echo == "serial")


def _speedup(source: _Source, label: str) -> float | None:
    return quotient(source[BASELINE].tta, source[label].tta)


def _karp_flatt(source: _Source, label: str, nodes: int) -> float | None:
    speedup = _speedup(source, label)
    return models.serial_fraction(speedup, nodes) if speedup and nodes > 1 else None


def _draw(sources: Mapping[str, _Source]) -> list[Chart]:
    patterns, positions = categories("pattern", list(THESIS_TTA)), list(range(len(THESIS_TTA)))
    colors: tuple[Color, ...] = "blue", "grey", "orange"
    times, workloads = [], []
    for (name, source), color in zip(sources.items(), colors, strict=True):
        shares = [quotient(pattern.tta, source[BASELINE].tta) for pattern in source.values()]
        times.append(Series(name, positions, shares, "bars", color))
        if source[BASELINE].workload is not None:
            loads = [pattern.workload for pattern in source.values()]
            workloads.append(Series(name, positions, loads, "bars", color))
    return [
        Chart("TTA", patterns, Axis("share of the serial star's"), times),
        Chart("Workload", patterns, Axis("questions open at once"), workloads),
    ]


ECHO = Experiment(
    "echo",
    "Serial star, parallel star and echo on 20 nodes",
    {
        BASELINE: Variant("echo", {"overlay.tree": '{ shape = "star", echo = "serial" }'}),
        "parallel star": Variant("echo", {"overlay.tree": '{ shape = "star" }'}),
        "echo": Variant("echo"),
    },
    _present,
)
