"""The experiments that `overlay experiment` runs by name.

docs/reference/emulator/experiments.md and studies.md describe them. To add one, write a module that
names its runs and presents their results as an `Experiment`, and list it here.

They import the scenario, the run and the report, and nothing in the emulator imports them.
"""

from emulator.experiments import (
    churn_cost,
    detection,
    echo,
    fan_out,
    get_latency,
    methods,
    recall,
    shapes,
    sleep,
)
from emulator.experiments.frame import Experiment

EXPERIMENTS: dict[str, Experiment] = {
    experiment.name: experiment
    for experiment in (
        echo.ECHO,
        sleep.CHAIN,
        sleep.TREE,
        fan_out.FAN_OUT,
        shapes.SHAPES,
        get_latency.GET_LATENCY,
        recall.RECALL,
        methods.RANGE_QUERIES,
        methods.INVENTORY,
        churn_cost.CHURN_COST,
        detection.FAILURE_DETECTION,
    )
}
