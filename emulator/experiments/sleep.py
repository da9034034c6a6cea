"""Periodic pull on a chain and on a binary tree, by sleep factor (thesis sections 4.0.8 and 4.0.9).

A factor is the seconds that a node sleeps after the common tick, for each level below it.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from emulator.experiments import models
from emulator.experiments.frame import (
    Experiment,
    Findings,
    Plot,
    Table,
    Trials,
    Variant,
    over_seeds,
    quotient,
)
from emulator.report.chart import Axis, Chart, Color, Series
from emulator.report.series import Ages
from overlay.core.runtime import SECOND

THESIS_CHAIN = dict(
    enumerate((10, 1.64, 5.76, 0.16, 4.78, 8.66, 12.41, 9.88, 11.88, 12.19, 12.96, 12.77, 13.0))
)
"""Whole periods, by factor: the table under its table 4.2, and section 5.3.1 for factor 0."""
THESIS_TREE = {3: 1.0, 6: 1.0, 9: 1.0, 12: 1.0, 15: 0.0}
"""All that section 5.4 gives in words; the rest is only drawn."""

UNTUNED: dict[str, Color] = {"auto": "green", "off": "red"}

Profile = dict[int, float | None]
"""The mean age of the partial totals at each depth, in periods. Depth 0 has the TTA."""


class _Sweep:
    def __init__(
        self, thesis: Mapping[int, float], shown: Iterable[int], trials: Mapping[str, Trials]
    ) -> None:
        self._scenario = trials["auto"].scenario
        self._thesis = thesis
        self._shown = [_label(factor) for factor in shown]
        self._profiles = {label: _profile(runs) for label, runs in trials.items()}
        self._factors = [int(label.removesuffix("s")) for label in trials if label not in UNTUNED]
        self._modelled = [self._model(factor, charge_wraps=False) for factor in self._factors]
        self._with_wraps = [self._model(factor, charge_wraps=True) for factor in self._factors]

    def findings(self) -> Findings:
        tuned = zip(self._factors, self._modelled, self._with_wraps, strict=True)
        tta = Table(
            "TTA in periods",
            ["phasing", "measured", "model", "model, charging wraps", "thesis"],
            [
                [_label(factor), self._tta(_label(factor)), *both, self._thesis.get(factor)]
                for factor, *both in tuned
            ]
            + [[label, self._tta(label), None, None, None] for label in UNTUNED],
        )
        compared = [*self._shown, *UNTUNED]
        partial_tta = Table(
            "Time to partial aggregation, in periods",
            ["depth", *compared],
            [
                [depth, *(self._profiles[label].get(depth) for label in compared)]
                for depth in sorted(self._profiles["auto"])
            ],
        )
        plot = Plot(
            self._scenario.name,
            "TTA by sleep factor, and time to partial aggregation by depth",
            "Mean ages of the oldest sample, within the measured window. The thesis counts whole "
            "periods between the starts of two runs, so its figures can be one period lower.",
            [self._draw_factors(), self._draw_depths()],
        )
        note = "Nothing is fitted. The noise is the 0.19 s that the thesis chose for its own model."
        return Findings([tta, partial_tta], [plot], note)

    def _tta(self, label: str) -> float | None:
        return self._profiles[label].get(0)

    def _model(self, factor: int, charge_wraps: bool) -> float:
        tree, nodes = self._scenario.overlay.tree, self._scenario.nodes
        schedule = models.Schedule(tree.period / SECOND, factor, nodes.noise / SECOND)
        fan_out = 1 if tree.shape == "chain" else tree.fan_out
        return (
            models.periodic_tta_s(nodes.size, fan_out, schedule, charge_wraps) / schedule.period_s
        )

    def _draw_factors(self) -> Chart:
        factors, ends = self._factors, [self._factors[0], self._factors[-1]]
        measured = [self._tta(_label(factor)) for factor in factors]
        series = [
            Series("model", factors, self._modelled, "line", "grey"),
            Series("model, charging wraps", factors, self._with_wraps, "line", "grey", dashed=True),
            *(
                Series(f"phasing {label}", ends, [self._tta(label)] * 2, "line", color, dashed=True)
                for label, color in UNTUNED.items()
            ),
            Series("thesis", list(self._thesis), list(self._thesis.values()), "dots", "orange"),
            Series("measured", factors, measured, "dots", "blue"),
        ]
        return Chart("TTA", Axis("sleep factor (s a level)"), Axis("TTA (periods)"), series)

    def _draw_depths(self) -> Chart:
        tuned: tuple[Color, ...] = "ink", "blue", "orange"
        series = []
        for label, color in (dict(zip(self._shown, tuned, strict=True)) | UNTUNED).items():
            depths = sorted(profile := self._profiles[label])
            ages = [profile[depth] for depth in depths]
            series.append(Series(label, depths, ages, "line+dots", color, dashed=label in UNTUNED))
        return Chart("Partial totals", Axis("depth (0 is the root)"), Axis("age (periods)"), series)


def _profile(runs: Trials) -> Profile:
    """The median, over the seeds, of each depth's mean."""
    start_s, end_s = (edge / SECOND for edge in runs.scenario.window)
    means = defaultdict(list)
    for folder in runs.folders:
        for depth, ages in Ages(folder, end_s, start_s, end_s).by_depth.items():
            means[depth].append(quotient(ages.mean, runs.period_s))
    return {depth: over_seeds(each_seed) for depth, each_seed in means.items()}


def _label(factor: int) -> str:
    return f"{factor}s"


def _variants(scenario: str, factors: Iterable[int]) -> dict[str, Variant]:
    phasings = [*map(_label, factors), *UNTUNED]
    return {phasing: Variant(scenario, {"overlay.tree.phasing": phasing}) for phasing in phasings}


CHAIN = Experiment(
    "chain",
    "The 20-node chain over sleep factors 0-12",
    _variants("chain", range(13)),
    lambda trials: _Sweep(THESIS_CHAIN, (0, 3, 12), trials).findings(),
)
TREE = Experiment(
    "binary-tree",
    "The 15-node binary tree over sleep factors 0-42",
    _variants("binary-tree", (0, 1, 2, *range(3, 43, 3))),
    lambda trials: _Sweep(THESIS_TREE, (0, 15, 42), trials).findings(),
)
