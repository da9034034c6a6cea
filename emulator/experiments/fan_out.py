"""The thesis's cost function (section 5.6) as advice on fan-out, beside a measured sweep.

Its weight, alpha, is a matter of policy: how many levels of delay the square of one child is worth.
"""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from emulator.experiments import models
from emulator.experiments.frame import (
    Experiment,
    Findings,
    Plot,
    Table,
    Trials,
    Variant,
    plotted,
    quotient,
)
from emulator.report.drawing import BLUE, GREY, ORANGE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
        partial(_draw, nodes, sweep),
    )
    return Findings([measured, advice], [plot], "Nothing is fitted. The thesis takes alpha = 0.1.")


def _measure(runs: Trials) -> _Measured:
    tta_s, received = runs.median("tree.tta_s.p50"), runs.median("load.received_per_s.max")
    return _Measured(tta_s, quotient(tta_s, runs.delay_s), received and received * runs.period_s)


def _cheapest(sweep: Mapping[int, _Measured], alpha: float) -> int | None:
    costs = {fan_out: cost for fan_out, one in sweep.items() if (cost := one.cost(alpha))}
    return min(costs, key=costs.__getitem__, default=None)


def _draw(nodes: int, sweep: Mapping[int, _Measured], figure: "Figure") -> None:
    tta, load, costs = panels = figure.subplots(1, 3, sharex=True, width_ratios=[2, 2, 3])
    tta.plot(FAN_OUTS, plotted([one.tta_s for one in sweep.values()]), "o-", color=BLUE)
    tta.set(ylabel="TTA (s)", ylim=(0, None))
    load.plot(FAN_OUTS, plotted([one.busiest for one in sweep.values()]), "o-", color=BLUE)
    load.set(ylabel="busiest node (datagrams a period)", ylim=(0, None))
    measured = plotted([one.cost(THESIS_ALPHA) for one in sweep.values()])
    costs.plot(FAN_OUTS, measured, "o-", color=BLUE, label="measured")
    every = range(FAN_OUTS[0], FAN_OUTS[-1] + 1)
    for depth, color, label in (
        (models.thesis_depth, ORANGE, "equation 10"),
        (models.balanced_depth, GREY, "with a balanced tree's depth"),
    ):
        curve = [models.cost(THESIS_ALPHA, fan_out, depth(nodes, fan_out)) for fan_out in every]
        costs.plot(every, curve, color=color, label=label)
    costs.set(ylabel=f"cost at alpha = {THESIS_ALPHA}", yscale="log")
    costs.yaxis.set_major_formatter("{x:,g}")
    costs.yaxis.set_minor_formatter("")
    costs.legend(loc="lower right")
    for axes in panels:
        axes.set(xscale="log", xlabel="fan-out")
        axes.set_xticks(FAN_OUTS, list(map(str, FAN_OUTS)))
        axes.set_xticks([], minor=True)


FAN_OUT = Experiment(
    "fan-out",
    "The cost function as advice on fan-out, beside a measured sweep",
    {str(fan_out): Variant("fan-out", {"overlay.tree.fan_out": fan_out}) for fan_out in FAN_OUTS},
    _present,
)
