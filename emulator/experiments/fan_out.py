"""The thesis's cost function (section 5.6) as advice on fan-out, beside a measured sweep.

Its weight, alpha, is a matter of policy: how many levels of delay the square of one child is worth.
"""

from collections.abc import Callable, Mapping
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
from emulator.report.chart import Axis, Chart, Color, Series

FAN_OUTS = (2, 4, 8, 16, 32, 64)
ALPHAS = (0.0001, 0.001, 0.01, 0.1, 1)
THESIS_ALPHA = 0.1


class _Measured(NamedTuple):
    """Equation 10's two terms, as the fleet shows them."""

    tta_s: float | None
    hops: float | None
    """The TTA in mean one-way delays."""
    busiest: float | None
    """Datagrams into one node in a period."""

    def cost(self, alpha: float) -> float | None:
        if self.hops is None or self.busiest is None:
            return None
        return models.cost(alpha, self.busiest, self.hops)


def _present(trials: Mapping[str, Trials]) -> Findings:
    sweep = {int(label): _measure(runs) for label, runs in trials.items()}
    nodes = next(iter(trials.values())).scenario.nodes.size
    measured = Table(
        f"Fan-out on {nodes:,} nodes",
        ["fan-out", "TTA (s)", "TTA (hops)", "busiest (datagrams a period)"],
        [[fan_out, *figures] for fan_out, figures in sweep.items()],
    )
    advice = Table(
        "Cheapest fan-out, by alpha",
        ["alpha", "equation 10", "with a balanced tree's depth", "measured"],
        [
            [
                alpha,
                models.best_fan_out(nodes, alpha, models.thesis_depth),
                models.best_fan_out(nodes, alpha, models.balanced_depth),
                _cheapest(sweep, alpha),
            ]
            for alpha in ALPHAS
        ],
    )
    plot = Plot(
        "fan-out",
        "Fan-out: what it buys, and what it costs",
        "The measured cost puts the busiest node's datagrams a period in place of the fan-out, and "
        "the TTA in hops in place of the depth.",
        _draw(nodes, sweep),
    )
    return Findings([measured, advice], [plot], "Nothing is fitted. The thesis takes alpha = 0.1.")


def _measure(runs: Trials) -> _Measured:
    tta_s, received = runs.median("tree.tta_s.p50"), runs.median("load.received_per_s.max")
    return _Measured(tta_s, quotient(tta_s, runs.delay_s), received and received * runs.period_s)


def _cheapest(sweep: Mapping[int, _Measured], alpha: float) -> int | None:
    costs = {fan_out: cost for fan_out, one in sweep.items() if (cost := one.cost(alpha))}
    return min(costs, key=costs.__getitem__, default=None)


def _draw(nodes: int, sweep: Mapping[int, _Measured]) -> list[Chart]:
    fan_outs = Axis("fan-out", log=True, ticks=[(each, str(each)) for each in FAN_OUTS])
    every = range(FAN_OUTS[0], FAN_OUTS[-1] + 1)

    def measured(read: Callable[[_Measured], float | None]) -> Series:
        return Series("measured", FAN_OUTS, list(map(read, sweep.values())), "line+dots", "blue")

    def modelled(name: str, depth: models.Depth, color: Color) -> Series:
        costs = [models.cost(THESIS_ALPHA, fan_out, depth(nodes, fan_out)) for fan_out in every]
        return Series(name, list(every), costs, "line", color)

    costs = [
        measured(lambda one: one.cost(THESIS_ALPHA)),
        modelled("equation 10", models.thesis_depth, "orange"),
        modelled("with a balanced tree's depth", models.balanced_depth, "grey"),
    ]
    load = measured(lambda one: one.busiest)
    return [
        Chart("TTA", fan_outs, Axis("TTA (s)"), [measured(lambda one: one.tta_s)]),
        Chart("The busiest node", fan_outs, Axis("datagrams a period"), [load]),
        Chart("Cost", fan_outs, Axis(f"cost at alpha = {THESIS_ALPHA}", log=True), costs),
    ]


FAN_OUT = Experiment(
    "fan-out",
    "The cost function as advice on fan-out, beside a measured sweep",
    {str(fan_out): Variant("fan-out", {"overlay.tree.fan_out": fan_out}) for fan_out in FAN_OUTS},
    _present,
)
