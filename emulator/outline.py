"""What a scenario would do, told without running it or importing any code that it names."""

from itertools import takewhile
from pathlib import Path
from typing import Any

from emulator.scenario import Scenario
from emulator.scenario.tables import Latency
from overlay.core.runtime import SECOND


def outline(scenario: Scenario) -> dict[str, Any]:
    nodes, churn, tree = scenario.nodes, scenario.churn, scenario.overlay.tree
    start, end = scenario.window
    return {
        "name": scenario.name,
        "seed": scenario.seed,
        "nodes": nodes.size,
        "duration_s": scenario.duration / SECOND,
        "join_over_s": scenario.join_over / SECOND,
        "measure": {"from_s": start / SECOND, "to_s": end / SECOND},
        "attributes": nodes.static_names,
        "metrics": list(nodes.metrics),
        "latency": _kind_of(scenario.network.latency),
        "seeds": nodes.seeds,
        "loss": scenario.network.loss,
        "churn": churn and ("a trace" if churn.trace else "drawn sessions"),
        "tree": {"shape": tree.shape, "pattern": tree.pattern, "period_s": tree.period / SECOND},
        "builtin": scenario.overlay.builtin,
        "events": [
            {
                "name": event.name,
                "do": event.do,
                "at_s": event.at / SECOND,
                "times": len(event.starts(scenario.duration)),
            }
            for event in scenario.events
        ],
        "expect": list(scenario.expect),
        "executes": list(map(str, scenario.plugins().values())),
        "warnings": list(scenario.warnings()),
    }


def _kind_of(latency: Latency) -> str:
    if latency.matrix:
        return f"a matrix of {len(latency.matrix.round_trips):,} rows"
    return "uniform" if latency.uniform else f"by {latency.by}"


def purpose(path: Path) -> str:
    """The first sentence of a scenario's opening comment."""
    lines = takewhile(lambda line: line.startswith("#"), path.read_text("utf-8").splitlines())
    return " ".join(line.lstrip("# ") for line in lines).partition(". ")[0].rstrip(".")
