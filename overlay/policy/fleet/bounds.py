"""Couch and Chiarini's bounds on the probability that operators are consistent, though they have
not settled after a time t.

The slides give each of n operators a Poisson clock of its own, of rate λ. Here one such clock
starts a pass, which invokes them all. So each is still invoked at exponential intervals, but not
independently: all have run within a time u with probability 1-e^(-λu), which is at least the
slides' (1-e^(-λu))^n. The bounds therefore hold, with room to spare.
"""

from math import exp


def bound_without_precedences(operators: int, rate_times_time: float) -> float:
    """1-(1-e^(-λt))^n, for operators of which none waits for another."""
    return 1 - (1 - exp(-rate_times_time)) ** operators


def bound(operators: int, rate_times_time: float) -> float:
    """1-(1-e^(-λt/n))^(n²), whatever the precedences."""
    return bound_without_precedences(operators**2, rate_times_time / operators)
