"""The formulas of Disney's thesis, "Exploring patterns for scalability of network administration
with topology constraints" (2007). They see a tree and its settings, never a measurement.
"""

from collections.abc import Callable
from itertools import accumulate
from math import log
from random import Random
from statistics import fmean
from typing import NamedTuple

from overlay.tree.plan import Plan

SCHEDULES_DRAWN = 400


class EchoCosts(NamedTuple):
    """Equation 1's t_c, t_q and t_n. Its t_r is zero, as an answer costs nothing to send."""

    compute_s: float
    send_s: float
    delay_s: float


def echo_time_s(plan: Plan, host: int, costs: EchoCosts, serial: bool = False) -> float:
    """Equation 1. When children are asked in turn, its maximum becomes a sum."""
    trips_s = [
        2 * costs.delay_s + echo_time_s(plan, child, costs, serial) for child in plan.children(host)
    ]
    if serial:
        return costs.compute_s + len(trips_s) * costs.send_s + sum(trips_s)
    sent_at_s = accumulate([costs.send_s] * len(trips_s))
    return costs.compute_s + max(map(sum, zip(sent_at_s, trips_s, strict=True)), default=0)


def serial_fraction(speedup: float, processors: int) -> float:
    """Equation 8, the Karp-Flatt metric."""
    return (1 / speedup - 1 / processors) / (1 - 1 / processors)


class Schedule(NamedTuple):
    """A node wakes `sleep_s` after its children, and up to `noise_s` late (equation 5)."""

    period_s: float
    sleep_s: float
    noise_s: float


def periodic_tta_s(nodes: int, fan_out: int, schedule: Schedule, charge_wraps: bool) -> float:
    """The mean TTA of a tree that is filled level by level. A fan-out of 1 makes a chain.

    A parent that wakes before its child waits a period for it (sections 2.5 and 5.7.2). The
    thesis's program (appendix C.1) also charges a period wherever the schedule wraps round the end
    of one. Its guess at communication delay, there to make error bars, is left out.
    """
    random, period_s = Random(0), schedule.period_s
    links = [(child, (child - 1) // fan_out) for child in range(nodes - 1, 0, -1)]
    heights = [0] * nodes
    for child, parent in links:
        heights[parent] = max(heights[parent], heights[child] + 1)

    def draw_tta_s() -> float:
        wakes_s = [
            level * schedule.sleep_s + random.uniform(0, schedule.noise_s) for level in heights
        ]
        order = [wake_s % period_s for wake_s in wakes_s] if charge_wraps else wakes_s
        ages_s = [0.0] * nodes
        for child, parent in links:
            wait_s = wakes_s[parent] - wakes_s[child] + period_s * (order[parent] <= order[child])
            ages_s[parent] = max(ages_s[parent], ages_s[child] + wait_s)
        return ages_s[0]

    return fmean(draw_tta_s() for _ in range(SCHEDULES_DRAWN))


Depth = Callable[[int, int], float]
"""From the number of nodes and the fan-out."""


def thesis_depth(nodes: int, fan_out: int) -> float:
    """Equation 10's "effective depth": that of `fan_out` chains under one root."""
    return (nodes - 1) / fan_out


def balanced_depth(nodes: int, fan_out: int) -> float:
    return max(log(nodes, fan_out), 1)


def cost(alpha: float, fan_out: float, depth: float) -> float:
    """Equation 10: power grows as the square of the fan-out, and staleness as the depth."""
    return alpha * fan_out**2 + depth


def best_fan_out(nodes: int, alpha: float, depth: Depth) -> int:
    choices = range(2, max(nodes, 3))
    return min(choices, key=lambda fan_out: cost(alpha, fan_out, depth(nodes, fan_out)))
